/** Small pieces that stand for a status, a time or another page. */

import { ago, datasetText, duration, NONE, shortId } from "../lib/format.js";
import { useFound } from "../lib/found.js";
import { html } from "../lib/html.js";
import { link } from "../lib/router.js";
import { better, doubtsOf, judgedPart, leadingMetrics, MEANINGS, metricText, score } from "../lib/scores.js";
import { isUnfinished } from "../lib/specs.js";
import { Notices } from "./messages.js";

export const Status = ({ status }) => html`<span class="status ${status}">${status}</span>`;
export const Ago = ({ time }) => html`
  <time datetime=${time} title=${new Date(time).toLocaleString()}>${ago(time)}</time>
`;
export const IdLink = ({ section, id, deleted }) =>
  deleted
    ? html`<span class="muted" title=${id}>deleted</span>`
    : html`<a class="id" href=${link([section, id])} title=${id}>${shortId(id)}</a>`;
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
  const meaning = `${MEANINGS[metric]} The ${better(metric)}, the better.`;
  const name = `${part} ${metricText(metric)}`;
  return html`${score(metric, metrics[part][metric])} <span class="muted" title=${meaning}>${name}</span>`;
}

export const Doubts = ({ job }) => doubtsOf(job).map((doubt) => html` <span class="tag doubt">${doubt}</span>`);

export function JobProgress({ job }) {
  const { share, fit, fits, stage, eta_seconds: left } = job.progress;
  if (stage) return html`<span class="muted">${stage}</span>`;
  if (share === null) return html`<progress aria-label="Progress" />`;
  return html`
    <span class="row tight">
      <progress aria-label="Progress" value=${share} />
      <span class="muted">${left === null ? `fit ${fit} of ${fits}` : `${duration(left)} left`}</span>
    </span>
  `;
}

/** What became of the alias that a job or a sweep was to point at its `model`. */
export function AliasOutcome({ work, model }) {
  const alias = useFound("aliases", work.status === "succeeded" && work.alias);
  if (isUnfinished(work)) return `alias ${work.alias}, if it succeeds`;
  if (work.status !== "succeeded") return `alias ${work.alias} was not moved`;
  if (alias === undefined) return null;
  if (alias && alias.model === model) return html`serves as <a href=${link(["models", work.alias])}>${work.alias}</a>`;
  return alias ? `alias ${work.alias} serves another model` : `there is no alias ${work.alias} now`;
}

export function Promotion({ promotion }) {
  if (!promotion) return null;
  const { moved, metric, candidate, incumbent } = promotion;
  const against = incumbent === null ? "" : `, and the aliased model's ${score(metric, incumbent)}`;
  const own = `the new model's \`${metric}\` is ${score(metric, candidate)}`;
  const message = `The alias ${moved ? "moved" : "stayed"}: ${own}${against}.`;
  return html`<${Notices} kind="note" notices=${[{ message }]} />`;
}

export function DatasetLink({ id }) {
  const dataset = useFound("datasets", id);
  if (dataset === null) return html`<span class="muted" title=${id}>deleted dataset</span>`;
  const name = dataset?.id === id ? datasetText(dataset) : (dataset?.name ?? shortId(id));
  return html`<a class="clipped" href=${link(["datasets", id])} title=${name}>${name}</a>`;
}
