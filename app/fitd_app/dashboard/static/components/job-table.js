import { duration } from "../lib/format.js";
import { html } from "../lib/html.js";
import { modelText, secondsTaken, targetText } from "../lib/specs.js";
import { Ago, Clipped, DatasetLink, Doubts, IdLink, JobProgress, JobStatus, LeadingScore, Tags } from "./labels.js";
import { byId, Table } from "./table.js";

function Outcome({ job }) {
  if (job.status === "running") return html`<${JobProgress} job=${job} />`;
  if (job.status === "queued" && job.spec.device === "cuda") return "needs a GPU";
  if (job.error) return html`<${Clipped} text=${job.error.message} />`;
  return html`<${LeadingScore} metrics=${job.metrics} /><${Doubts} job=${job} />`;
}

/** `first` is a column to put before the others. */
export function JobTable({ label = "Jobs", jobs, first }) {
  const columns = [
    first,
    ["Job", (job) => html`<${IdLink} section="jobs" id=${job.id} />`],
    ["Status", (job) => html`<${JobStatus} job=${job} />`],
    ["Target", (job) => html`<${Clipped} text=${targetText(job.spec)} />`],
    ["Dataset", (job) => html`<${DatasetLink} id=${job.spec.dataset} />`, "optional"],
    ["Model", (job) => html`<${Clipped} text=${modelText(job.spec.model)} />`, "optional"],
    ["Result", (job) => html`<${Outcome} job=${job} />`, "result"],
    ["Took", (job) => duration(secondsTaken(job)), "number optional"],
    ["Created", (job) => html`<${Ago} time=${job.created_at} />`, "muted optional"],
    jobs.some((job) => job.spec.tags) && ["Tags", (job) => html`<${Tags} section="jobs" tags=${job.spec.tags} />`],
  ];
  return html`<${Table} label=${label} rows=${jobs} columns=${columns} keyOf=${byId} />`;
}
