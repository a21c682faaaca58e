import { CancelButton, DeleteButton } from "../components/buttons.js";
import { Ago, AliasOutcome, DatasetLink, IdLink, Promotion, Status } from "../components/labels.js";
import { Empty, Notices, Problem, Summary } from "../components/messages.js";
import { Card, LoadedPage, Page, Tiles } from "../components/page.js";
import { optionText, SpecCard } from "../components/spec-card.js";
import { Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { NONE, number } from "../lib/format.js";
import { useFound } from "../lib/found.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { better, METRICS, metricText, score, shortfall } from "../lib/scores.js";
import { isUnfinished, targetText } from "../lib/specs.js";

const OVERLAID = 5;
const CANCEL = "Cancel this sweep? The best so far stays, and no alias moves.";
const DELETE = "Delete this sweep and its jobs for good? Their models stay.";

const rankedOn = ({ spec }) => (spec.base.split?.folds ? "folds" : "validation");

function ranked({ trials, metric }) {
  const betterFirst = (one, other) => shortfall(metric, one.value) - shortfall(metric, other.value);
  const scored = trials.filter(({ value }) => value !== null).sort(betterFirst);
  return [...scored, ...trials.filter(({ value }) => value === null)];
}

function Ranking({ sweep }) {
  const { spec, metric } = sweep;
  const trials = ranked(sweep);
  const shown = (value) => (typeof value === "number" ? number(value) : optionText(value));
  const columns = [
    ["Rank", ({ value }, at) => (value === null ? NONE : at + 1), "narrow"],
    ["Job", ({ job, job_deleted }) => html`<${IdLink} section="jobs" id=${job} deleted=${job_deleted} />`],
    ["Status", ({ status }) => html`<${Status} status=${status} />`],
    [`${METRICS[metric]}, ${rankedOn(sweep)}`, ({ value }) => score(metric, value), "number strong"],
    ...Object.keys(spec.space).map((path) => [
      path.replace("hyperparameters.", ""),
      ({ params }) => shown(params[path]),
      "number",
    ]),
    [
      "Model",
      ({ model, model_deleted }) =>
        model ? html`<${IdLink} section="models" id=${model} deleted=${model_deleted} />` : NONE,
    ],
  ];
  const first = trials
    .filter((trial) => !trial.job_deleted)
    .slice(0, OVERLAID)
    .map(({ job }) => job);
  const overlay =
    first.length > 1 &&
    html`<a class="button" href=${link(["compare"], { job: first })}>Compare the first ${first.length}</a>`;
  const rows = rankedOn(sweep) === "folds" ? "the mean over the folds" : "the validation rows";
  const note = `By ${metricText(metric)} on ${rows}, never the test rows. The ${better(metric)}, the better.`;
  return html`
    <${Card} title="Ranking" note=${note} actions=${overlay}>
      ${
        trials.length
          ? html`<${Table} label="Ranking" rows=${trials} columns=${columns} keyOf=${({ job }) => job} />`
          : html`
              <${Empty} title="No trials">
                Each is made when a <a href="#/workers">worker</a> is free.
              <//>
            `
      }
    <//>
  `;
}

/** Its model outlives its job, and still has the summary with the gravest warning. */
function BestTrial({ trial }) {
  const job = useFound("jobs", trial.job);
  const model = useFound("models", job === null && trial.model);
  const { summary, warnings } = job ?? model ?? {};
  return html`
    <${Summary} text=${summary && `The best is trial ${trial.number}. ${summary}`} />
    <${Notices} notices=${warnings} />
  `;
}

function Sweep({ sweep, reload }) {
  const { id, spec, best, metric, trials } = sweep;
  const bestModel = !best?.model_deleted && best?.model;
  const actions = html`
    ${bestModel && html`<a class="button primary" href=${link(["models", bestModel])}>Open the best model</a>`}
    ${
      isUnfinished(sweep)
        ? html`<${CancelButton} section="sweeps" thing=${sweep} question=${CANCEL} onCancelled=${reload} />`
        : html`<${DeleteButton} section="sweeps" thing=${sweep} question=${DELETE} />`
    }
  `;
  const facts = [
    html`<code>${id}</code>`,
    html`<${DatasetLink} id=${spec.base.dataset} />`,
    html`<${Ago} time=${sweep.created_at} />`,
    sweep.alias && html`<${AliasOutcome} work=${sweep} model=${best?.model} />`,
  ];
  const count = (status) => number(trials.filter((trial) => trial.status === status).length);
  const tiles = [
    [`Best ${metricText(metric)}, ${rankedOn(sweep)}`, score(metric, best?.value), best && `trial ${best.number}`],
    ["Trials ended", number(sweep.trials_ended), `of ${number(sweep.trials_planned)}`],
    ["Pruned", count("pruned")],
    ["Failed", count("failed")],
  ];
  const badge = html`<span role="status"><${Status} status=${sweep.status} /></span>`;
  return html`
    <${Page}
      title=${`${targetText(spec.base)} · ${spec.search} search`}
      badge=${badge}
      facts=${facts}
      actions=${actions}
    >
      <${Problem} error=${sweep.error} />
      <${Notices} notices=${sweep.warnings} />
      <${Promotion} promotion=${sweep.promotion} />
      ${best && html`<${BestTrial} trial=${best} />`}
      <${Tiles} tiles=${tiles} />
      <${Ranking} sweep=${sweep} />
      <${SpecCard} spec=${spec} />
    <//>
  `;
}

export function SweepPage({ id }) {
  const state = useLoaded(v1(["sweeps", id]), { every: (sweep) => isUnfinished(sweep) && BUSY_MS });
  return html`
    <${LoadedPage} noun="sweep" state=${state}>
      ${(sweep) => html`<${Sweep} sweep=${sweep} reload=${state.reload} />`}
    <//>
  `;
}
