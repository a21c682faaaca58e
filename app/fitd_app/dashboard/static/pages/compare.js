import { useState } from "preact/hooks";
import { DatasetLink, Doubts, IdLink, JobStatus } from "../components/labels.js";
import { COLOURS, LossChart } from "../components/loss-chart.js";
import { Empty, Loaded, Notices, Summary } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { optionText } from "../components/spec-card.js";
import { Table } from "../components/table.js";
import { nullIfGone } from "../lib/api.js";
import { bestOf, caveats, figure, listChange, lossKey, PARTS, yardstick } from "../lib/comparing.js";
import { counted, duration, number, shortId, words } from "../lib/format.js";
import { useFound } from "../lib/found.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { hasNews, hasValues, loadRun } from "../lib/runs.js";
import { better, doubtsOf, judgedPart, MEANINGS, METRICS, metricText, score } from "../lib/scores.js";
import { differences, modelText, secondsTaken } from "../lib/specs.js";

export const MOST_COMPARED = COLOURS.length;

const breakingAtDots = (path) => path.split(/(?<=\.)/).map((part) => html`${part}<wbr />`);
const ModelLink = ({ id }) => html`<${IdLink} section="models" id=${id} deleted=${useFound("models", id) === null} />`;

/** A row is [label, a cell for each job]. */
function SideBySide({ label, heading, jobs, rows }) {
  const columns = jobs.map(({ id }, at) => [
    html`
      <span class="swatch" style=${{ background: COLOURS[at] }} />
      <${IdLink} section="jobs" id=${id} />
    `,
    ([, cells]) => cells[at],
    "wraps",
  ]);
  const names = [heading, ([name]) => name, "muted first yields"];
  return html`
    <div class="even" style=${{ "--columns": jobs.length }}>
      <${Table} label=${label} rows=${rows} columns=${[names, ...columns]} />
    </div>
  `;
}

function Verdict({ jobs }) {
  const scored = jobs.filter(({ metrics }) => metrics);
  const sweep = useFound("sweeps", jobs.every((job) => job.sweep === jobs[0].sweep) && jobs[0].sweep);
  if (scored.length < 2) return null;
  const [part, metric] = yardstick(scored, sweep) ?? [];
  const best = metric ? bestOf(scored, part, metric) : [];
  const by = metric && `${metricText(metric)} on the ${PARTS[part]}${sweep ? ", which ranked these trials" : ""}`;
  const doubts = [...new Set(best.flatMap(doubtsOf))];
  const sentences = best.length
    ? [
        `By ${by}, the best is ${best.map(({ id }) => shortId(id)).join(" and ")},`,
        `with ${score(metric, figure(best[0], part, metric))}. The ${better(metric)}, the better.`,
        doubts.length ? `Do not trust it, as it is marked “${doubts.join("” and “")}”.` : "",
      ]
    : [metric ? `They are level by ${by}.` : ""];
  return html`
    <${Summary} text=${sentences.join(" ").trim()} />
    <${Notices} notices=${caveats(scored, part).map((message) => ({ message }))} />
  `;
}

/** Each once, with the jobs that have it. */
function warningsOf(jobs) {
  const all = jobs.flatMap(({ id, warnings }) => warnings.filter((one) => !one.routine).map((one) => ({ ...one, id })));
  return [...Map.groupBy(all, ({ message }) => message)].map(([message, same]) => ({
    code: same[0].code,
    message: `${same.length === jobs.length ? "All" : same.map(({ id }) => shortId(id)).join(", ")}: ${message}`,
  }));
}

function differenceCells(path, values) {
  if (path === "dataset") return values.map((id) => html`<${DatasetLink} id=${id} />`);
  if (path !== "features") return values.map(optionText);
  return values.map((names, at) => (at ? listChange(values[0], names) : counted(names.length, "column")));
}

function Differences({ jobs }) {
  const rows = differences(jobs.map(({ spec }) => spec)).map(([path, values]) => [
    breakingAtDots(path),
    differenceCells(path, values),
  ]);
  return html`
    <${Card} title="Differences between their specs">
      ${
        rows.length
          ? html`<${SideBySide} label="Differences" heading="Option" jobs=${jobs} rows=${rows} />`
          : html`<p class="muted">There are none.</p>`
      }
    <//>
  `;
}

function Figures({ jobs, part }) {
  function row(metric) {
    const best = bestOf(jobs, part, metric);
    const cell = (job) => {
      const shown = score(metric, figure(job, part, metric));
      return best.includes(job) ? html`<strong>${shown}</strong> <span class="tag best">best</span>` : shown;
    };
    return [
      html`<span title=${MEANINGS[metric]}>${METRICS[metric]} (${better(metric)} is better)</span>`,
      jobs.map(cell),
    ];
  }
  const metrics = Object.keys(METRICS).filter((metric) => jobs.some((job) => figure(job, part, metric) != null));
  const counts = part === "cross_validation" ? [] : [["Rows", jobs.map((job) => number(figure(job, part, "rows")))]];
  const title = `On the ${PARTS[part]}`;
  return html`
    <${Card} title=${title}>
      <${SideBySide} label=${title} heading="Metric" jobs=${jobs} rows=${[...metrics.map(row), ...counts]} />
    <//>
  `;
}

/** `runs` have losses that mean the same, and each its `colour`. */
function Losses({ runs, isNamed }) {
  const [chosen, setChosen] = useState(null);
  const part =
    chosen ?? (runs.every(({ train, validation }) => !train.length || hasValues(validation)) ? "validation" : "train");
  const curves = runs.map((run) => ({ label: shortId(run.job.id), colour: run.colour, values: run[part] }));
  const choice = html`
    <select aria-label="Which loss" value=${part} onChange=${({ target }) => setChosen(target.value)}>
      <option value="validation">validation</option>
      <option value="train">training</option>
    </select>
  `;
  const title = isNamed ? `Loss: ${words(runs[0].job.spec.hyperparameters.loss)}` : "Loss";
  return html`<${LossChart} title=${title} name=${part} curves=${curves} actions=${choice} />`;
}

function Comparison({ runs }) {
  const jobs = runs.map(({ job }) => job);
  const drawn = runs.map((run, at) => ({ ...run, colour: COLOURS[at] })).filter(({ job }) => job.engine !== "exact");
  const charts = [...Map.groupBy(drawn, ({ job }) => lossKey(job))];
  const isUsed = (part) => (job) =>
    part === "train" ? job.metrics && judgedPart(job.metrics) === part : job.metrics?.[part];
  const facts = [
    ["Status", jobs.map((job) => html`<${JobStatus} job=${job} /><${Doubts} job=${job} />`)],
    ["Type", jobs.map(({ spec }) => modelText(spec.model))],
    ["Took", jobs.map((job) => duration(secondsTaken(job)))],
    ["Model", jobs.map(({ model }) => model && html`<${ModelLink} id=${model} />`)],
  ];
  return html`
    <${Verdict} jobs=${jobs} />
    <${Notices} notices=${warningsOf(jobs)} />
    <${Card}><${SideBySide} label="Jobs" heading="Job" jobs=${jobs} rows=${facts} /><//>
    ${Object.keys(PARTS).map((part) => jobs.some(isUsed(part)) && html`<${Figures} jobs=${jobs} part=${part} />`)}
    <${Differences} jobs=${jobs} />
    ${charts.map(([key, alike]) => html`<${Losses} key=${key} runs=${alike} isNamed=${charts.length > 1} />`)}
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
