/** A run is a job with its losses by epoch. They are polled, since a stream for each would use up a browser's six connections. */

import { get, v1 } from "./api.js";
import { isUnfinished } from "./specs.js";

/** Reads only the epochs that `previous` lacks. With `wait`, an unfinished job answers after that long, or as it ends. */
export async function loadRun(id, signal, previous, wait) {
  if (previous && !isUnfinished(previous.job)) return previous;
  const job = await get(v1(["jobs", id], { wait: previous && wait }), signal);
  // A new attempt goes back to its checkpoint, and the epochs after that are run again.
  const known = previous?.job.attempt === job.attempt ? previous : { train: [], validation: [] };
  const { epochs } = await get(v1(["jobs", id, "history"], { after: known.train.length }), signal);
  const extended = (losses, name) => losses.concat(epochs.map((epoch) => epoch[name]));
  return { job, train: extended(known.train, "train_loss"), validation: extended(known.validation, "validation_loss") };
}

export const hasValues = (losses) => losses.some((loss) => loss !== null);
