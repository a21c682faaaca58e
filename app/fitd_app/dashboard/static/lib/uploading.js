/** The file that is not kept yet. It waits here, so that a change of page loses neither it nor a refusal. */

import { formOf, get, nullIfGone, post, v1 } from "./api.js";
import { link } from "./router.js";
import { shared } from "./shared.js";

/**
 * Null, or {file, name, typed, options, types, preview, error, busy, dataset}. `typed` is the text of the reading
 * options' fields, `busy` is "reading" or "keeping", and `dataset` is there once the file is kept.
 */
export const upload = shared(null);
let controller = new AbortController();

const change = (changes) => upload.set({ ...upload.get(), ...changes });
const bodyOf = ({ file, options, types }, fields) =>
  formOf(file, { ...fields, options: JSON.stringify({ ...options, types }) });

/** A name that is taken stays where it is, since someone's scheduled jobs may train on it. */
export async function freeName(file) {
  const stem =
    file.name
      .replace(/(\.\w+)?(\.gz)?$/, "")
      .replace(/^(ds_(?=\w{20}$)|[.\s]+)/, "")
      .replace(/@(?=\d+$)/, " ")
      .slice(0, 150)
      .toWellFormed() || "data";
  const taken = await get(v1(["datasets", stem])).catch(nullIfGone);
  return taken ? `${stem} ${new Date().toLocaleString("sv")}` : stem; // Swedish writes 2024-01-31 12:00:00.
}

/** It takes the place of any step that is under way. `step` returns what has changed. */
async function perform(busy, step) {
  controller.abort();
  const { signal } = (controller = new AbortController());
  change({ busy });
  const changes = await step(upload.get(), signal).catch((error) => ({ error }));
  if (!signal.aborted) change({ busy: null, error: null, ...changes });
}

async function read(now, signal) {
  const preview = (types) => post(v1(["datasets", "preview"]), bodyOf({ ...now, types }), signal);
  try {
    return { preview: await preview(now.types) };
  } catch (error) {
    if (error.loc?.join() !== "options,types") throw error;
    // Another sheet or header has other columns. The types that were chosen stay with those that are still there.
    const names = new Set((await preview({})).columns.map(({ name }) => name));
    const types = Object.fromEntries(Object.entries(now.types).filter(([name]) => names.has(name)));
    return { types, preview: await preview(types) };
  }
}

export function readAgain(changes) {
  change(changes);
  perform("reading", read);
}

export async function begin(file) {
  upload.set({ file, name: await freeName(file), typed: {}, options: {}, types: {} });
  readAgain();
}

export const rename = (name) => change({ name, ...(upload.get().error?.status === 409 && { error: null }) });

export function discard() {
  controller.abort();
  upload.set(null);
}

/** With `replace`, a name that is taken gets its next version. */
export async function keep(replace) {
  if (upload.get().busy === "keeping") return;
  await perform("keeping", async (now) => ({
    dataset: await post(v1(["datasets"], { replace }), bodyOf(now, now.name.trim() && { name: now.name.trim() })),
  }));
  const dataset = upload.get()?.dataset;
  if (dataset && location.hash === link(["upload"])) location.replace(link(["datasets", dataset.id]));
}
