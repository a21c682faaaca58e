/** A run is a job with its losses. It is polled, as a stream for each would use up a browser's six connections. */

import { get, v1 } from "./api.js";
import { isUnfinished } from "./specs.js";

const MANY_EPOCHS = 10_000;

export const hasNews = (run) => run.withoutLosses || isUnfinished(run.job);

/** Reads only the epochs that `previous` lacks. `wait` holds the answer that many seconds, or until the job ends. */
export async function loadRun(id, signal, previous, wait) {
  if (previous && !hasNews(previous)) return previous;
  const job = await get(v1(["jobs", id], { wait: previous && wait }), signal);
  // A long history takes a moment, so the rest of the page comes first.
  if (!previous && job.progress.epoch > MANY_EPOCHS) return { job, train: [], validation: [], withoutLosses: true };
  // A new attempt goes back to its checkpoint, and the epochs after that are run again.
  const known = previous?.job.attempt === job.attempt ? previous : { train: [], validation: [] };
  const { epochs } = await get(v1(["jobs", id, "history"], { after: known.train.length }), signal);
  const extended = (losses, name) => losses.concat(epochs.map((epoch) => epoch[name]));
  return { job, train: extended(known.train, "train_loss"), validation: extended(known.validation, "validation_loss") };
}

export const hasValues = (losses) => losses.some((loss) => loss !== null);
