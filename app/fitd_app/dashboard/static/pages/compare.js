import { useState } from "preact/hooks";
import { IdLink, JobStatus } from "../components/labels.js";
import { COLOURS, LossChart } from "../components/loss-chart.js";
import { Empty, Loaded, Notices } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { optionText } from "../components/spec-card.js";
import { Table } from "../components/table.js";
import { nullIfGone } from "../lib/api.js";
import { counted, duration, number, shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { hasNews, hasValues, loadRun } from "../lib/runs.js";
import { judgedPart, METRICS, score } from "../lib/scores.js";
import { differences } from "../lib/specs.js";

export const MOST_COMPARED = COLOURS.length;

const breakingAtDots = (path) => path.split(/(?<=\.)/).map((part) => html`${part}<wbr />`);

/** A row is [label, a cell for each job]. */
function SideBySide({ label, heading, jobs, rows }) {
  const names = [heading, ([name]) => breakingAtDots(name), "muted first yields"];
  const columns = jobs.map(({ id }, at) => [
    html`
      <span class="swatch" style=${{ background: COLOURS[at] }} />
      <${IdLink} section="jobs" id=${id} />
    `,
    ([, cells]) => cells[at],
    "wraps",
  ]);
  return html`
    <${Table} label=${label} rows=${rows} columns=${[names, ...columns]} />
  `;
}

function results(jobs) {
  const parts = jobs.map(({ metrics }) => metrics && judgedPart(metrics));
  const scores = jobs.map(({ metrics }, at) => metrics?.[parts[at]] ?? {});
  const metrics = Object.entries(METRICS).filter(([metric]) => scores.some((one) => metric in one));
  return [
    ["Status", jobs.map((job) => html`<${JobStatus} job=${job} />`)],
    ["Epochs", jobs.map(({ progress }) => number(progress.epoch))],
    ["Fit", jobs.map((job) => duration(job.train_seconds))],
    ["Scored on", scores.map(({ rows }, at) => parts[at] && counted(rows, `${parts[at]} row`))],
    ...metrics.map(([metric, label]) => [label, scores.map((one) => score(metric, one[metric]))]),
    ["Model", jobs.map(({ model }) => model && html`<${IdLink} section="models" id=${model} />`)],
  ];
}

function Comparison({ runs }) {
  const [chosen, setChosen] = useState(null);
  const part =
    chosen ?? (runs.every(({ train, validation }) => !train.length || hasValues(validation)) ? "validation" : "train");
  const jobs = runs.map(({ job }) => job);
  const curves = runs.map((run, at) => ({ label: shortId(run.job.id), colour: COLOURS[at], values: run[part] }));
  const differing = differences(jobs.map(({ spec }) => spec)).map(([path, values]) => [path, values.map(optionText)]);
  const choice = html`
    <select aria-label="Which loss" value=${part} onChange=${({ target }) => setChosen(target.value)}>
      <option value="validation">validation</option>
      <option value="train">training</option>
    </select>
  `;
  return html`
    <${LossChart} name=${part} curves=${curves} actions=${choice} />
    <${Card} title="Differences between their specs">
      ${
        differing.length
          ? html`<${SideBySide} label="Differences" heading="Option" jobs=${jobs} rows=${differing} />`
          : html`<p class="muted">There are none.</p>`
      }
    <//>
    <${Card} title="Results"><${SideBySide} label="Results" heading="Figure" jobs=${jobs} rows=${results(jobs)} /><//>
  `;
}

export function ComparePage({ query }) {
  const ids = [...new Set(query.getAll("job"))].slice(0, MOST_COMPARED);
  const state = useLoaded(ids.join(), {
    load: (_, signal, previous) =>
      Promise.all(ids.map((id, at) => loadRun(id, signal, previous?.[at]).catch(nullIfGone))),
    every: (runs) => runs.some((run) => run && hasNews(run)) && BUSY_MS,
  });
  const none = html`
    <${Card}>
      <${Empty} title="Nothing to compare">
        Tick two or more in the <a href="#/jobs">list of jobs</a>.
      <//>
    <//>
  `;
  return html`
    <${Page} title="Compare jobs">
      <${Loaded} state=${state}>
        ${(runs) => html`
          <${Notices}
            notices=${ids.filter((_, at) => !runs[at]).map((id) => ({ message: `There is no job ${id}.` }))}
          />
          ${runs.some(Boolean) ? html`<${Comparison} runs=${runs.filter(Boolean)} />` : none}
        `}
      <//>
    <//>
  `;
}
