/** A page is `#/section/id?query`, so that each can be linked to and the server needs one route. */

import { useEffect, useState } from "preact/hooks";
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

export function useLocation() {
  const [place, setPlace] = useState(current);
  useEffect(() => {
    onhashchange = () => setPlace(current());
    onhashchange();
  }, []);
  return place;
}
