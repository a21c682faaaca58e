import { ActionButton, DeleteButton, DownloadButton } from "../components/buttons.js";
import { Ago, DatasetLink, IdLink, JobStatus, Promotion, Tags } from "../components/labels.js";
import { COLOURS, LossChart } from "../components/loss-chart.js";
import { Busy, Empty, Notices, Problem, Summary } from "../components/messages.js";
import { Card, LoadedPage, Page, Tiles } from "../components/page.js";
import { SpecCard } from "../components/spec-card.js";
import { post, v1 } from "../lib/api.js";
import { counted, duration, number, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { hasNews, hasValues, loadRun } from "../lib/runs.js";
import { isUnfinished, modelText, targetText } from "../lib/specs.js";
import { ScoreTiles } from "../model/metrics.js";
import { isTraced, Trace } from "../model/trace.js";

function Actions({ job, reload }) {
  if (isUnfinished(job)) {
    const cancel = () => post(v1(["jobs", job.id, "cancel"])).then(reload);
    return html`
      <${ActionButton} key="cancel" kind="danger" question="Cancel this job? It will make no model." perform=${cancel}>
        Cancel
      <//>
    `;
  }
  return html`
    ${job.model && html`<a class="button primary" href=${link(["models", job.model])}>Open the model</a>`}
    <a class="button" href=${link(["datasets", job.spec.dataset], { from: job.id })}>Edit and train again</a>
    <${DeleteButton}
      section="jobs"
      id=${job.id}
      question="Delete this job, its history and its plots for good? Its model stays."
    />
  `;
}

function Progress({ job: { progress }, train, validation }) {
  const tiles = [
    ["Epoch", number(progress.epoch), progress.epochs && `of ${number(progress.epochs)}`],
    ["Time left", duration(progress.eta_seconds), "if every epoch runs"],
    ["Training loss", number(train.at(-1))],
    ["Validation loss", number(validation.at(-1))],
  ];
  return html`
    <${Tiles} tiles=${tiles} />
    <progress class="long" aria-label="Progress" value=${progress.epoch} max=${progress.epochs} />
  `;
}

function Losses({ job, train, validation, withoutLosses }) {
  if (withoutLosses) return html`<${Card}><${Busy}>Loading ${counted(job.progress.epoch, "epoch")}…<//><//>`;
  if (job.status === "queued" && !train.length) {
    return html`
      <${Card}>
        <${Empty} title="Waiting for a worker">
          See the <a href="#/workers">workers and the queue</a>.
        <//>
      <//>
    `;
  }
  if (job.status === "running" && !train.length)
    return html`<${Card}><${Empty} title="Working">No loss has been reported yet.<//><//>`;
  if (!train.length || job.spec.hyperparameters.solver === "exact") return null;
  const curves = [
    { label: "Training", colour: COLOURS[0], values: train },
    { label: "Validation", colour: COLOURS[1], values: validation },
  ];
  const table = html`
    <${DownloadButton} path=${v1(["jobs", job.id, "history"], { format: "csv" })} filename="history.csv">CSV<//>
  `;
  return html`<${LossChart} curves=${curves.filter(({ values }) => hasValues(values))} actions=${table} />`;
}

function Job({ run, reload }) {
  const { job } = run;
  const { spec, progress, stopped_by: stoppedBy } = job;
  const facts = [
    html`<code>${job.id}</code>`,
    html`<${DatasetLink} id=${spec.dataset} />`,
    job.sweep && html`a trial of <${IdLink} section="sweeps" id=${job.sweep} />`,
    html`
      <${Ago} time=${job.created_at} />
      ${job.created_by && `, by ${job.created_by}`}
    `,
    job.device && `${job.engine ?? ""} on ${job.device}`,
    job.train_seconds !== null &&
      `${progress.epochs ? counted(progress.epoch, "epoch") : "fitted"} in ${duration(job.train_seconds)}`,
    stoppedBy && !["epochs", "solved", "pruned"].includes(stoppedBy) && `ended by ${words(stoppedBy)}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
    spec.tags && html`<${Tags} section="jobs" tags=${spec.tags} />`,
  ];
  const title = `${targetText(spec)} · ${modelText(spec.model)}`;
  const live = job.status === "running" && progress.epochs;
  return html`
    <${Page}
      title=${title}
      tabTitle=${`${live ? `${Math.floor((100 * progress.epoch) / progress.epochs)}%` : job.status} · ${title}`}
      badge=${html`<span role="status"><${JobStatus} job=${job} /></span>`}
      facts=${facts}
      actions=${html`<${Actions} job=${job} reload=${reload} />`}
    >
      <${Problem} error=${job.error} />
      <${Summary} text=${job.summary} />
      <${Notices} notices=${job.warnings} />
      <${Promotion} promotion=${job.promotion} />
      ${live && html`<${Progress} ...${run} />`}
      ${job.metrics && html`<${ScoreTiles} metrics=${job.metrics} />`}
      <${Losses} ...${run} />
      <${SpecCard} spec=${spec} />
      ${job.status === "failed" && isTraced(job) && html`<${Trace} job=${job} />`}
    <//>
  `;
}

export function JobPage({ id }) {
  const state = useLoaded(id, {
    load: (_, signal, previous) => loadRun(id, signal, previous, 0.5),
    every: (run) => hasNews(run) && (run.job.status === "queued" ? BUSY_MS : BUSY_MS / 4),
  });
  return html`
    <${LoadedPage} noun="job" state=${state}>
      ${(run) => html`<${Job} run=${run} reload=${state.reload} />`}
    <//>
  `;
}
