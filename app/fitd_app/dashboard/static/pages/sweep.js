import { ActionButton, DeleteButton } from "../components/buttons.js";
import { Ago, DatasetLink, IdLink, Promotion, Status } from "../components/labels.js";
import { Empty, Notices, Problem } from "../components/messages.js";
import { Card, LoadedPage, Page, Tiles } from "../components/page.js";
import { optionText, SpecCard } from "../components/spec-card.js";
import { Table } from "../components/table.js";
import { post, v1 } from "../lib/api.js";
import { NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { METRICS, score, shortfall } from "../lib/scores.js";
import { isUnfinished, targetText } from "../lib/specs.js";

const OVERLAID = 5;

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
    ["Job", ({ job }) => html`<${IdLink} section="jobs" id=${job} />`],
    ["Status", ({ status }) => html`<${Status} status=${status} />`],
    [METRICS[metric], ({ value }) => score(metric, value), "number strong"],
    ...Object.keys(spec.space).map((path) => [
      path.replace("hyperparameters.", ""),
      ({ params }) => shown(params[path]),
      "number",
    ]),
    ["Model", ({ model }) => (model ? html`<${IdLink} section="models" id=${model} />` : NONE)],
  ];
  const first = trials.slice(0, OVERLAID).map(({ job }) => job);
  const overlay =
    first.length > 1 &&
    html`<a class="button" href=${link(["compare"], { job: first })}>Compare the first ${first.length}</a>`;
  const rows = spec.base.split?.folds ? "cross-validation" : "the validation rows";
  return html`
    <${Card} title="Ranking" note=${`By ${rows}, never the test rows.`} actions=${overlay}>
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

function Sweep({ sweep, reload }) {
  const { id, spec, best, metric, trials } = sweep;
  const cancel = () => post(v1(["sweeps", id, "cancel"])).then(reload);
  const actions = html`
    ${best?.model && html`<a class="button primary" href=${link(["models", best.model])}>Open the best model</a>`}
    ${
      isUnfinished(sweep)
        ? html`
            <${ActionButton} kind="danger" question="Cancel this sweep? The best so far stays." perform=${cancel}>
              Cancel
            <//>
          `
        : html`
            <${DeleteButton}
              section="sweeps"
              id=${id}
              question="Delete this sweep and its jobs for good? Their models stay."
            />
          `
    }
  `;
  const facts = [
    html`<code>${id}</code>`,
    html`<${DatasetLink} id=${spec.base.dataset} />`,
    html`<${Ago} time=${sweep.created_at} />`,
    sweep.alias && `alias ${sweep.alias}`,
  ];
  const count = (status) => number(trials.filter((trial) => trial.status === status).length);
  const tiles = [
    [`${METRICS[metric]}, best`, score(metric, best?.value), best && `trial ${best.number}`],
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
