import { CancelButton, DeleteButton, DownloadButton } from "../components/buttons.js";
import { Ago, AliasOutcome, DatasetLink, IdLink, JobStatus, Promotion, Tags } from "../components/labels.js";
import { COLOURS, LossChart } from "../components/loss-chart.js";
import { Busy, Empty, Notices, Problem, Summary } from "../components/messages.js";
import { Card, LoadedPage, Page, Tiles } from "../components/page.js";
import { SpecCard } from "../components/spec-card.js";
import { v1 } from "../lib/api.js";
import { counted, duration, number, words } from "../lib/format.js";
import { useFound } from "../lib/found.js";
import { html } from "../lib/html.js";
import { BUSY_MS, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { hasNews, hasValues, loadRun } from "../lib/runs.js";
import { isUnfinished, modelText, secondsTaken, targetText } from "../lib/specs.js";
import { MembersCard, ScoreTiles } from "../model/metrics.js";
import { isTraced, Trace } from "../model/trace.js";

function Actions({ job, reload }) {
  const [model, dataset] = [useFound("models", job.model), useFound("datasets", job.spec.dataset)];
  if (isUnfinished(job)) {
    const question = "Cancel this job? It will make no model.";
    return html`<${CancelButton} section="jobs" thing=${job} question=${question} onCancelled=${reload} />`;
  }
  const again = link(["datasets", job.spec.dataset], { from: job.id });
  return html`
    ${model && html`<a class="button primary" href=${link(["models", model.id])}>Open the model</a>`}
    ${model === null && html`<span class="muted">Its model was deleted.</span>`}
    ${dataset && html`<a class="button" href=${again}>Edit and train again</a>`}
    <${DeleteButton}
      section="jobs"
      thing=${job}
      question="Delete this job, its history and its plots for good? Its model stays."
    />
  `;
}

/** Never 100 while it runs, as the last fit still has to be scored and stored. */
const percentDone = ({ share }) => `${Math.min(Math.floor(100 * share), 99)}%`;

function fitText({ spec, progress: { fit } }) {
  const folds = spec.split.folds ?? 0;
  return fit === 1 ? "the one that is scored" : fit <= 1 + folds ? `fold ${fit - 1} of ${folds}` : "again, on all rows";
}

function Progress({ job, train, validation }) {
  const { progress } = job;
  const ofFirstFit = [
    ["Epoch", number(progress.epoch), `of ${number(progress.epochs)}`],
    ["Training loss", number(train.at(-1))],
    ["Validation loss", number(validation.at(-1))],
  ];
  const tiles = [
    ["Done", percentDone(progress), progress.stage],
    // The estimate knows only of epochs.
    progress.epochs && !progress.stage && ["Time left", duration(progress.eta_seconds), "if every epoch runs"],
    progress.fits > 1 && ["Fit", `${progress.fit} of ${progress.fits}`, fitText(job)],
    ...(progress.epochs && progress.fit === 1 ? ofFirstFit : []),
  ];
  return html`
    <${Tiles} tiles=${tiles.filter(Boolean)} />
    <progress class="long" aria-label="Progress" value=${progress.share} />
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
  const doing = job.progress.stage ? `It is ${job.progress.stage}.` : "No loss has been reported yet.";
  if (job.status === "running" && !train.length) return html`<${Card}><${Empty} title="Working">${doing}<//><//>`;
  if (!train.length || job.engine === "exact") return null;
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
    job.metrics && progress.epochs && counted(progress.epoch, job.engine === "trees" ? "round" : "epoch"),
    secondsTaken(job) !== null && `took ${duration(secondsTaken(job))}`,
    stoppedBy && !["epochs", "solved", "pruned"].includes(stoppedBy) && `ended by ${words(stoppedBy)}`,
    job.attempt > 1 && `attempt ${job.attempt}`,
    job.alias && html`<${AliasOutcome} work=${job} model=${job.model} />`,
    spec.tags && html`<${Tags} section="jobs" tags=${spec.tags} />`,
  ];
  const title = `${targetText(spec)} · ${modelText(spec.model)}`;
  const live = progress.share !== null;
  return html`
    <${Page}
      title=${title}
      tabTitle=${`${live ? percentDone(progress) : job.status} · ${title}`}
      badge=${html`<span role="status"><${JobStatus} job=${job} /></span>`}
      facts=${facts}
      note=${job.note}
      actions=${html`<${Actions} job=${job} reload=${reload} />`}
    >
      <${Problem} error=${job.error} />
      <${Summary} text=${job.summary} />
      <${Notices} notices=${job.warnings} />
      <${Promotion} promotion=${job.promotion} />
      ${live && html`<${Progress} ...${run} />`}
      ${job.metrics && html`<${ScoreTiles} metrics=${job.metrics} />`}
      <${Losses} ...${run} />
      ${job.metrics && html`<${MembersCard} metrics=${job.metrics} />`}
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
