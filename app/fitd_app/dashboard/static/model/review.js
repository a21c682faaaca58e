/** A model on its held-out rows or on a dataset: by segment, by cost, its worst rows, and its plots. */

import { useState } from "preact/hooks";
import { DownloadButton } from "../components/buttons.js";
import { Cell } from "../components/first-rows.js";
import { Clipped } from "../components/labels.js";
import { Loaded, Notices } from "../components/messages.js";
import { Card } from "../components/page.js";
import { optionText } from "../components/spec-card.js";
import { Table } from "../components/table.js";
import { post, v1 } from "../lib/api.js";
import { counted, datasetText, number, percent, text } from "../lib/format.js";
import { useFound } from "../lib/found.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { leadingMetrics, METRICS, score } from "../lib/scores.js";
import { targetsOf } from "../lib/specs.js";
import { Select } from "../training/fields.js";
import { takesPictures } from "./file-form.js";
import { ReviewPlots } from "./review-plots.js";
import { Threshold } from "./threshold.js";

const WORST_ROWS = 10;
const KEPT_COLUMNS = 12;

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

/** `dataset` is null if it was deleted. */
function WorstRows({ model, job, dataset }) {
  const single = model.features.filter(({ shape }) => !shape).slice(0, dataset ? KEPT_COLUMNS : 0);
  const picture = takesPictures(model) && dataset?.columns.find(({ name }) => name === model.features[0].name);
  const keep = single.map(({ name }) => `"${name.replaceAll('"', '""')}"`).join(",");
  const path = (query) => v1(["jobs", job.id, "predictions"], { sort: "error", ...query });
  const state = useLoaded(path({ limit: WORST_ROWS, keep }));
  const worded = (value) => (model.classes ? text(value) : [value].flat().map(number).join(", "));
  const shown = (value) => html`<${Clipped} text=${worded(value)} />`;
  const columns = [
    ["Row", ({ row }) => number(row + 1), "muted"],
    picture && ["Picture", ({ row }) => html`<${Cell} dataset=${dataset} column=${picture} row=${row} />`],
    ["Actual", ({ actual }) => shown(actual)],
    ["Predicted", ({ prediction }) => shown(prediction)],
    model.classes && [
      "Probability of the actual",
      ({ actual, probabilities }) => percent(probabilities[model.classes.indexOf(actual)]),
      "number",
    ],
    ...single.map(({ name, type }) => [
      html`<${Clipped} text=${name} />`,
      ({ kept }) => (type === "text" ? optionText(kept[name]) : html`<${Clipped} text=${text(kept[name])} />`),
      type === "text" ? "muted prose" : "muted",
    ]),
  ];
  const all = html`
    <${DownloadButton} path=${path({ format: "csv", keep: dataset && "*" })} filename="held-out.csv">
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
  const trained = useFound("datasets", model.dataset);
  const source = dataset ? datasets.items.find(({ id }) => id === dataset) : trained;
  const asked = { dataset, by: by ? [by] : [] };
  const hasRows = Boolean(heldOut || dataset);
  const state = useLoaded(hasRows ? JSON.stringify(asked) : null, {
    load: () => post(v1(["models", model.id, "evaluate"]), asked),
  });
  const holds = ({ columns }, wanted) => columns.some(({ name }) => name.toLowerCase() === wanted.toLowerCase());
  const labelled = datasets?.items.filter((one) => targetsOf(model).every((name) => holds(one, name))) ?? [];
  const isOwn = dataset && (dataset === model.dataset || (source.name && source.name === model.data?.name));
  const flattered = isOwn && [{ message: "The model learned from a version of this dataset, which flatters it." }];
  const segments = (scores) => html`<${Segments} scores=${scores} by=${by} />`;
  const ofJob = job && trained !== undefined && { model, job, dataset: trained };
  return html`
    <${Card} title="By segment" note="A model that is good on the whole can be poor for one group.">
      <div class="halves">
        <${Select}
          label="Rows"
          value=${dataset}
          hint=${heldOut || "Choose a dataset"}
          choices=${labelled.map((one) => [one.id, `${datasetText(one)} (${counted(one.rows, "row")})`])}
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
