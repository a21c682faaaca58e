/** The frame of a page, and the cards on it. */

import { useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import { html } from "../lib/html.js";
import { Loaded } from "./messages.js";

/** `facts` and the user's own `note` stand under the title, and `tabTitle` in the browser's tab. */
export function Page({ title, tabTitle = title, badge, facts = [], note, actions, children }) {
  const heading = useRef();
  useEffect(() => {
    document.title = `${tabTitle} · fitd`;
  }, [tabTitle]);
  // Before the page shows: later, this could take the focus from someone who has already moved on.
  useLayoutEffect(() => {
    heading.current.focus({ preventScroll: true }); // so that the keyboard and screen readers start at the new page
  }, []);
  return html`
    <header class="page-head">
      <div>
        <div class="row">
          <h1 ref=${heading} tabindex="-1">${title}</h1>
          ${badge}
        </div>
        <ul class="facts">
          ${facts.filter(Boolean).map((fact) => html`<li>${fact}</li>`)}
        </ul>
        ${note && html`<p class="own-note">${note}</p>`}
      </div>
      <div class="row">${actions}</div>
    </header>
    ${children}
  `;
}

/** The page of one thing, which `children` makes from its data. */
export function LoadedPage({ noun, state, children }) {
  const shown = html`<${Loaded} state=${state}>${children}<//>`;
  if (state.data || !state.error) return shown;
  return html`
    <${Page} title=${`This ${noun} cannot be shown`}>
      ${shown}
      <p><a href=${`#/${noun}s`}>See all ${noun}s</a></p>
    <//>
  `;
}

export function Card({ title, note, actions, children }) {
  const id = useId();
  return html`
    <section class="card" aria-labelledby=${title && id}>
      ${
        title &&
        html`
          <header>
            <div>
              <h2 id=${id}>${title}</h2>
              ${note && html`<p class="muted">${note}</p>`}
            </div>
            <div class="row">${actions}</div>
          </header>
        `
      }
      ${children}
    </section>
  `;
}

/** Each tile is [label, value, note]. */
export function Tiles({ tiles }) {
  return html`
    <dl class="tiles">
      ${tiles.map(
        ([label, value, note]) => html`
          <div>
            <dt>${label}</dt>
            <dd class="figure">${value}</dd>
            ${note && html`<dd class="muted">${note}</dd>`}
          </div>
        `,
      )}
    </dl>
  `;
}
