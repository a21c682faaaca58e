import { useState } from "preact/hooks";
import { number } from "../lib/format.js";
import { html } from "../lib/html.js";

/** A long list, `step` items at a time: those to show, and a button for more. */
export function useGradual(items, step) {
  const [count, setCount] = useState(step);
  const more =
    items.length > count &&
    html`
      <p class="row">
        <button type="button" onClick=${() => setCount(count + step)}>Show more</button>
        <span class="muted">${number(count)} of ${number(items.length)}</span>
      </p>
    `;
  return [items.slice(0, count), more];
}

/** A column is [heading, cell(row, position), class]; a false one is left out. */
export function Table({ label, rows, columns, keyOf = (_, at) => at, step = 50 }) {
  const [shown, more] = useGradual(rows, step);
  const present = columns.filter(Boolean);
  return html`
    <div class="scrolls" tabindex="0">
      <table aria-label=${label}>
        <thead>
          <tr>
            ${present.map(([heading, , kind]) => html`<th scope="col" class=${kind}>${heading}</th>`)}
          </tr>
        </thead>
        <tbody>
          ${shown.map(
            (row, at) => html`
              <tr key=${keyOf(row, at)}>
                ${present.map(([, cell, kind]) => html`<td class=${kind}>${cell(row, at)}</td>`)}
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
    ${more}
  `;
}

export const byId = (row) => row.id;
export const Hidden = ({ children }) => html`<span class="unseen">${children}</span>`;

/** A bar that fills `share` of its track, from 0 to 1. */
export function Bar({ share }) {
  return html`
    <span class="bar" aria-hidden="true"><span style=${{ width: `${100 * Math.max(0, share || 0)}%` }} /></span>
  `;
}
