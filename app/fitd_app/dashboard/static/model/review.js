/** A model on its held-out rows or on a dataset: by segment, by cost, its worst rows, and its plots. */

import { useState } from "preact/hooks";
import { DownloadButton } from "../components/buttons.js";
import { Clipped } from "../components/labels.js";
import { Loaded, Notices } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { get, nullIfGone, post, v1 } from "../lib/api.js";
import { counted, number, percent, shortId, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { leadingMetrics, METRICS, score } from "../lib/scores.js";
import { targetsOf } from "../lib/specs.js";
import { Select } from "../training/fields.js";
import { ReviewPlots } from "./review-plots.js";
import { Threshold } from "./threshold.js";

const WORST_ROWS = 10;
const KEPT_COLUMNS = 12;

const loadIfThere = (path, signal) => get(path, signal).catch(nullIfGone);

function Segments({ scores, by }) {
  const rows = [{ name: "All rows", metrics: scores }];
  for (const { value, metrics } of scores.segments ?? []) rows.push({ name: text(value ?? "(missing)"), metrics });
  const leading = leadingMetrics({ train: scores });
  const ranged = ["roc_auc", ...leading].find((metric) => scores.ci?.[metric]);
  const interval = ({ metrics }) => metrics.ci?.[ranged]?.map((end) => score(ranged, end)).join(" to ");
  const columns = [
    [html`<${Clipped} text=${by ?? "Segment"} />`, ({ name }) => html`<${Clipped} text=${name} />`],
    ["Rows", ({ metrics }) => number(metrics.rows), "number"],
    ...leading.map((metric) => [METRICS[metric], ({ metrics }) => score(metric, metrics[metric]), "number"]),
    ranged && [`${METRICS[ranged]}, 95% interval`, interval, "number muted"],
  ];
  return html`
    <${Table} label="Segments" rows=${rows} columns=${columns} step=${21} />
    <${Notices} notices=${scores.warnings} />
  `;
}

function WorstRows({ model, job, hasDataset }) {
  const single = model.features.filter(({ shape }) => !shape).slice(0, hasDataset ? KEPT_COLUMNS : 0);
  const keep = single.map(({ name }) => `"${name.replaceAll('"', '""')}"`).join(",");
  const path = (query) => v1(["jobs", job.id, "predictions"], { sort: "error", ...query });
  const state = useLoaded(path({ limit: WORST_ROWS, keep }));
  const worded = (value) => (model.classes ? text(value) : [value].flat().map(number).join(", "));
  const shown = (value) => html`<${Clipped} text=${worded(value)} />`;
  const columns = [
    ["Row", ({ row }) => number(row + 1), "muted"],
    ["Actual", ({ actual }) => shown(actual)],
    ["Predicted", ({ prediction }) => shown(prediction)],
    model.classes && [
      "Probability of the actual",
      ({ actual, probabilities }) => percent(probabilities[model.classes.indexOf(actual)]),
      "number",
    ],
    ...single.map(({ name }) => [
      html`<${Clipped} text=${name} />`,
      ({ kept }) => html`<${Clipped} text=${text(kept[name])} />`,
      "muted",
    ]),
  ];
  const all = html`
    <${DownloadButton} path=${path({ format: "csv", keep: hasDataset ? "*" : null })} filename="held-out.csv">
      All as CSV
    <//>
  `;
  return html`
    <${Card} title="Worst held-out rows" note="A wrong label or a missing column often shows here." actions=${all}>
      <${Loaded} state=${state}>
        ${({ rows }) => html`<${Table} label="Worst held-out rows" rows=${rows} columns=${columns} />`}
      <//>
    <//>
  `;
}

export function Review({ model, job }) {
  const part = ["test", "validation"].find((one) => model.metrics[one]);
  const heldOut = part && (job || model.copied_from) && `The held-out ${part} rows`;
  const [{ dataset, by }, setChoice] = useState({});
  const { data: datasets } = useLoaded(v1(["datasets"], { limit: 50 }));
  const { data: trained } = useLoaded(model.dataset && v1(["datasets", model.dataset]), { load: loadIfThere });
  const source = dataset ? datasets.items.find(({ id }) => id === dataset) : trained;
  const asked = { dataset, by: by ? [by] : [] };
  const hasRows = Boolean(heldOut || dataset);
  const state = useLoaded(hasRows ? JSON.stringify(asked) : null, {
    load: () => post(v1(["models", model.id, "evaluate"]), asked),
  });
  const holds = ({ columns }, wanted) => columns.some(({ name }) => name.toLowerCase() === wanted.toLowerCase());
  const labelled = datasets?.items.filter((one) => targetsOf(model).every((name) => holds(one, name))) ?? [];
  const flattered = dataset === model.dataset && [{ message: "The model learned from these, which flatters it." }];
  const segments = (scores) => html`<${Segments} scores=${scores} by=${by} />`;
  const ofJob = job && trained !== undefined && { model, job, hasDataset: trained !== null };
  return html`
    <${Card} title="By segment" note="A model that is good on the whole can be poor for one group.">
      <div class="halves">
        <${Select}
          label="Rows"
          value=${dataset}
          hint=${heldOut || "Choose a dataset"}
          choices=${labelled.map(({ id, name, rows }) => [id, `${name ?? shortId(id)} (${counted(rows, "row")})`])}
          onChoose=${(chosen) => setChoice({ dataset: chosen })}
        />
        <${Select}
          label="Segment by"
          value=${by}
          hint="nothing"
          choices=${source?.columns.filter(({ shape }) => !shape).map(({ name }) => [name, name]) ?? []}
          onChoose=${(chosen) => setChoice({ dataset, by: chosen })}
        />
      </div>
      <${Notices} notices=${flattered || []} />
      ${hasRows && html`<${Loaded} state=${state} busy="Scoring…">${segments}<//>`}
    <//>
    ${hasRows && model.threshold !== null && html`<${Threshold} key=${dataset} model=${model} dataset=${dataset} />`}
    ${ofJob && html`<${ReviewPlots} ...${ofJob} />`} ${ofJob && part && html`<${WorstRows} ...${ofJob} />`}
  `;
}
