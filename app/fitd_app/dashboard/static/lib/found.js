/** Whether what a link or a button leads to is still there. */

import { get, nullIfGone, v1 } from "./api.js";
import { useLoaded } from "./loading.js";

/** Promises, by path, until the next page. A list of jobs names the same few datasets again and again. */
const asked = new Map();
addEventListener("hashchange", () => asked.clear());

function load(path) {
  if (!asked.has(path)) {
    asked.set(path, get(path).catch(nullIfGone));
    asked.get(path).catch(() => asked.delete(path));
  }
  return asked.get(path);
}

/** The thing itself; null if it was deleted; undefined until that is known, and without a `ref`. */
export const useFound = (section, ref) => useLoaded(ref ? v1([section, ref]) : null, { load }).data;
