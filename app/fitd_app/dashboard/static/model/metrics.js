import { Clipped } from "../components/labels.js";
import { Card, Tiles } from "../components/page.js";
import { Table } from "../components/table.js";
import { counted, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { judgedPart, leadingMetrics, METRICS, score } from "../lib/scores.js";

const PARTS = { train: "Train", validation: "Validation", test: "Test", baseline: "Baseline" };

export function ScoreTiles({ metrics }) {
  const part = judgedPart(metrics);
  const interval = (metric) => metrics[part].ci?.[metric]?.map((end) => score(metric, end)).join(" to ");
  const tiles = leadingMetrics(metrics).map((metric) => [
    `${METRICS[metric]}, ${part}`,
    score(metric, metrics[part][metric]),
    `baseline ${score(metric, metrics.baseline?.[metric])}${interval(metric) ? ` · 95%: ${interval(metric)}` : ""}`,
  ]);
  return html`<${Tiles} tiles=${tiles} />`;
}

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
  const rows = [...Object.keys(METRICS).filter((metric) => metric in metrics.train), "rows"];
  return html`
    <${Card} title="Metrics" note=${`The baseline is a constant guess, on the ${judged} rows.`}>
      <${Table} label="Metrics" rows=${rows} columns=${columns} />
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
