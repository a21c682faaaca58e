/** A page is `#/section/id?query`, so that each can be linked to and the server needs one route. */

import { useLayoutEffect, useState } from "preact/hooks";
import { pathOf } from "./api.js";

export const link = (parts, query) => `#/${pathOf(parts, query)}`;
export const go = (parts, query) => location.assign(link(parts, query));

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function current() {
  const [, path, search] = location.hash.match(/^#?\/?([^?]*)(.*)/);
  const [section, id] = path.split("/").map(decoded);
  return { section, id, query: new URLSearchParams(search) };
}

/** For each entry of the browser's history, by the key in its state: what Back and Forward bring back. */
const visits = new Map();
let visit = currentVisit();

function currentVisit() {
  if (!visits.has(history.state?.key)) {
    history.replaceState({ key: Math.random() }, "");
    visits.set(history.state.key, { scroll: 0, values: new Map() });
  }
  return visits.get(history.state.key);
}

/** As `useState`, and the value is there again when Back or Forward returns to this page. */
export function useRemembered(name, initial) {
  const [value, setValue] = useState(visit.values.has(name) ? visit.values.get(name) : initial);
  visit.values.set(name, value);
  return [value, setValue];
}

/** A page grows as its data arrives, so this goes on until the place is reached or the user takes over. */
function scrollOnceTall(top) {
  const controller = new AbortController();
  const stop = () => controller.abort();
  const observer = new ResizeObserver(attempt);
  function attempt() {
    scrollTo(0, top);
    if (Math.abs(scrollY - top) < 1) stop();
  }
  controller.signal.onabort = () => observer.disconnect();
  observer.observe(document.body);
  for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, stop, { signal: controller.signal });
  attempt();
  return stop;
}

export function useLocation() {
  const [place, setPlace] = useState(current);
  useLayoutEffect(() => {
    history.scrollRestoration = "manual";
    onhashchange = () => {
      visit.scroll = scrollY;
      visit = currentVisit();
      setPlace(current());
    };
  }, []);
  useLayoutEffect(() => scrollOnceTall(visit.scroll), [place]);
  return place;
}
