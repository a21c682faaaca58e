/** One page of a list at a time. The cursor and the filters are in the URL. */

import { useLayoutEffect, useRef } from "preact/hooks";
import { v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { BUSY_MS, IDLE_MS, useLoaded } from "../lib/loading.js";
import { go, link } from "../lib/router.js";
import { isUnfinished } from "../lib/specs.js";
import { DatasetLink } from "./labels.js";
import { Empty, Loaded } from "./messages.js";

const PAGE_ITEMS = 50;

export const whileListed = (page) => (page.items.some(isUnfinished) ? 2 * BUSY_MS : IDLE_MS);

/** `children` is a function of the page's items. */
export function Listing({ section, query, filters = {}, every = whileListed, empty, children }) {
  const cursor = query.get("cursor");
  const state = useLoaded(v1([section], { ...filters, cursor, limit: PAGE_ITEMS }), { every });
  const narrowed = cursor || Object.values(filters).some(Boolean);
  const nothing = html`<${Empty} title=${`No ${section} match`}><a href=${link([section])}>Show all ${section}</a><//>`;
  return html`
    <${Loaded} state=${state}>
      ${({ items, next }) => html`
        ${items.length ? children(items) : narrowed ? nothing : empty}
        ${
          (cursor || next) &&
          html`
            <nav class="row" aria-label="Pages">
              ${cursor && html`<a class="button" href=${link([section], filters)}>Newest</a>`}
              ${next && html`<a class="button" href=${link([section], { ...filters, cursor: next })}>Older</a>`}
            </nav>
          `
        }
      `}
    <//>
  `;
}

/** The tag box applies its text when it is left or emptied, so it never shows a filter that the list lacks. */
export function Filters({ section, filters, children }) {
  const [box, tag] = [useRef(), filters.tag ?? ""];
  useLayoutEffect(() => {
    box.current.value = tag;
  }, [tag]);
  function apply(event) {
    event.preventDefault();
    if (box.current.value.trim() !== tag) go([section], { ...filters, tag: box.current.value.trim() });
  }
  return html`
    <form class="row" role="search" onSubmit=${apply}>
      ${children}
      <input
        ref=${box}
        type="search"
        aria-label="Filter by tag"
        placeholder="Filter by tag: key=value"
        onChange=${apply}
        onInput=${(event) => event.target.value || apply(event)}
      />
      ${
        filters.dataset &&
        html`
          <span class="row tight">
            <span class="muted">Dataset</span>
            <${DatasetLink} id=${filters.dataset} />
            <a class="tag" href=${link([section], { ...filters, dataset: null })}>show all</a>
          </span>
        `
      }
    </form>
  `;
}
