/** Small pieces that stand for a status, a time or another page. */

import { get, nullIfGone, v1 } from "../lib/api.js";
import { ago, duration, NONE, number, shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { judgedPart, leadingMetrics, METRICS, score } from "../lib/scores.js";
import { Notices } from "./messages.js";

export const Status = ({ status }) => html`<span class="status ${status}">${status}</span>`;
export const Ago = ({ time }) => html`
  <time datetime=${time} title=${new Date(time).toLocaleString()}>${ago(time)}</time>
`;
export const IdLink = ({ section, id }) => html`
  <a class="id" href=${link([section, id])} title=${id}>${shortId(id)}</a>
`;
export const Clipped = ({ text }) => html`<span class="clipped" title=${text}>${text}</span>`;

export function JobStatus({ job }) {
  return html`<${Status} status=${job.stopped_by === "pruned" ? "pruned" : job.status} />`;
}

export function Tags({ tags, section }) {
  const labels = Object.entries(tags ?? {}).map(([key, value]) => `${key}=${value}`);
  return labels.map((tag) => html`<a class="tag" href=${link([section], { tag })}>${tag}</a>`);
}

export function LeadingScore({ metrics }) {
  if (!metrics) return NONE;
  const [part, [metric]] = [judgedPart(metrics), leadingMetrics(metrics)];
  const name = metric === "rmse" ? METRICS.rmse : metric;
  return html`${score(metric, metrics[part][metric])} <span class="muted">${part} ${name}</span>`;
}

export function JobProgress({ job: { progress } }) {
  if (!progress.epochs) return html`<progress aria-label="Progress" />`;
  return html`
    <span class="row tight">
      <progress aria-label="Progress" value=${progress.epoch} max=${progress.epochs} />
      <span class="muted">
        ${progress.eta_seconds == null ? `${number(progress.epochs)} epochs` : `${duration(progress.eta_seconds)} left`}
      </span>
    </span>
  `;
}

export function Promotion({ promotion }) {
  if (!promotion) return null;
  const { moved, metric, candidate, incumbent } = promotion;
  const against = incumbent === null ? "" : `, and the aliased model's ${score(metric, incumbent)}`;
  const own = `the new model's \`${metric}\` is ${score(metric, candidate)}`;
  const message = `The alias ${moved ? "moved" : "stayed"}: ${own}${against}.`;
  return html`<${Notices} kind="note" notices=${[{ message }]} />`;
}

/** Promises, by path. A list of jobs names the same few datasets again and again. */
const datasetNames = new Map();

function datasetName(path) {
  if (!datasetNames.has(path)) {
    const named = get(path).then(({ name, id }) => name ?? shortId(id), nullIfGone);
    named.catch(() => datasetNames.delete(path));
    datasetNames.set(path, named);
  }
  return datasetNames.get(path);
}

export const forgetDatasetNames = () => datasetNames.clear();

export function DatasetLink({ id }) {
  const { data: name = shortId(id) } = useLoaded(v1(["datasets", id]), { load: datasetName });
  if (name === null) return html`<span class="muted" title=${id}>deleted dataset</span>`;
  return html`<a class="clipped" href=${link(["datasets", id])} title=${name}>${name}</a>`;
}
