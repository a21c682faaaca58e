import { Clipped } from "../components/labels.js";
import { Card, Tiles } from "../components/page.js";
import { Bar, Hidden, Table } from "../components/table.js";
import { counted, number, percent, text, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { better, judgedPart, leadingMetrics, MEANINGS, METRICS, score } from "../lib/scores.js";

const PARTS = { train: "Train", validation: "Validation", test: "Test", baseline: "Baseline" };

/** With two classes, recall and precision as counts of rows, which need no explaining. */
function inRows(metric, { confusion_matrix: matrix, per_class: classes, positive_class: positive }) {
  if (positive == null || !matrix) return null;
  const at = classes.findIndex(({ label }) => label === positive);
  const [right, missed, mistaken] = [matrix[at][at], matrix[at][1 - at], matrix[1 - at][at]];
  const rows = (others) => `${number(right)} of the ${counted(right + others, "row")}`;
  const named = right + mistaken ? `is right for ${rows(mistaken)} that it calls` : "never predicts";
  return {
    recall: `It finds ${rows(missed)} of “${text(positive)}”, and misses ${number(missed)}.`,
    precision: `It ${named} “${text(positive)}”.`,
  }[metric];
}

export function ScoreTiles({ metrics }) {
  const part = judgedPart(metrics);
  const scores = metrics[part];
  function note(metric) {
    const interval = scores.ci?.[metric]?.map((end) => score(metric, end)).join(" to ");
    const guess = metrics.baseline?.[metric];
    return html`
      <p>${inRows(metric, scores) ?? MEANINGS[metric]} The ${better(metric)}, the better.</p>
      ${guess != null && html`<p>A constant guess gets ${score(metric, guess)}.</p>`}
      ${interval && html`<p>95% interval: ${interval}.</p>`}
    `;
  }
  const tile = (metric) => [`${METRICS[metric]}, ${part}`, score(metric, scores[metric]), note(metric)];
  return html`<${Tiles} tiles=${leadingMetrics(metrics).map(tile)} />`;
}

const Meanings = ({ metrics }) => html`
  <details>
    <summary>What they mean</summary>
    <dl class="options">
      ${metrics.map(
        (metric) => html`
          <div>
            <dt>${METRICS[metric]}</dt>
            <dd>${MEANINGS[metric]} The ${better(metric)}, the better.</dd>
          </div>
        `,
      )}
    </dl>
  </details>
`;

export function MetricsCard({ metrics }) {
  const judged = judgedPart(metrics);
  const folds = metrics.cross_validation;
  const overFolds = (metric) =>
    folds[metric] && `${score(metric, folds[metric].mean)} ± ${score(metric, folds[metric].std)}`;
  const columns = [
    ["Metric", (metric) => METRICS[metric] ?? "Rows", "yields"],
    ...Object.entries(PARTS).map(
      ([part, heading]) =>
        metrics[part] && [
          heading,
          (metric) => score(metric, metrics[part][metric]),
          part === judged ? "number strong" : "number",
        ],
    ),
    folds && ["Folds", overFolds, "number"],
  ];
  const shown = Object.keys(METRICS).filter((metric) => metric in metrics.train);
  return html`
    <${Card} title="Metrics" note=${`The baseline is a constant guess, on the ${judged} rows.`}>
      <${Table} label="Metrics" rows=${[...shown, "rows"]} columns=${columns} />
      <${Meanings} metrics=${shown} />
    <//>
  `;
}

/** The figures of each class, or of each of several targets. */
export function BreakdownCard({ metrics }) {
  const part = judgedPart(metrics);
  const { per_class: classes, targets, rows: count } = metrics[part];
  const rows = classes ?? Object.entries(targets ?? {}).map(([label, scores]) => ({ ...scores, label }));
  if (!rows.length) return null;
  const [noun, names] = classes ? ["Class", ["rows", "precision", "recall", "f1"]] : ["Target", ["rmse", "mae", "r2"]];
  const columns = [
    [noun, ({ label }) => html`<${Clipped} text=${text(label)} />`],
    ...names.map((name) => [METRICS[name] ?? "Rows", (row) => score(name, row[name]), "number"]),
  ];
  const title = `By ${noun.toLowerCase()}`;
  return html`
    <${Card} title=${title} note=${`On ${counted(count, `${part} row`)}.`}>
      <${Table} label=${title} rows=${rows} columns=${columns} step=${20} />
    <//>
  `;
}

export function MembersCard({ metrics: { members } }) {
  if (!members?.length) return null;
  const columns = [
    ["Member", ({ name }) => words(name)],
    ["Loss alone", ({ loss }) => number(loss), "number"],
    [html`<${Hidden}>Share as a bar<//>`, ({ share }) => html`<${Bar} share=${share} />`, "fills"],
    ["Share", ({ share }) => percent(share), "number"],
  ];
  return html`
    <${Card} title="Members of the blend" note="Each one's loss on the folds it left out, and its share of the answer.">
      <${Table} label="Members" rows=${members} columns=${columns} />
    <//>
  `;
}
