/** Why one row got its prediction. */

import { Clipped } from "../components/labels.js";
import { Hidden, Table } from "../components/table.js";
import { measured, number, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";

/** How many to ask for. */
export const REASONS = 8;

/** A bar from the middle of its track, to the right for a `share` above 0. */
function Push({ share }) {
  const style = { width: `${50 * Math.abs(share || 0)}%`, marginLeft: `${50 + 50 * Math.min(share || 0, 0)}%` };
  return html`<span class="bar" aria-hidden="true"><span class=${share < 0 ? "lowers" : null} style=${style} /></span>`;
}

function OfTarget({ model, explanation: { class: label, target, base, contributions, rest } }) {
  const isShare = label !== undefined;
  const others = model.features.length - contributions.length;
  const rows = [...contributions, ...(others > 0 && rest ? [{ contribution: rest }] : [])];
  const largest = Math.max(...rows.map(({ contribution }) => Math.abs(contribution)));
  const total = rows.reduce((sum, { contribution }) => sum + contribution, base);
  const level = (value) => (isShare ? percent(value) : measured(value, largest / 100));
  const size = (value) => (isShare ? `${(100 * value).toFixed(1)} points` : number(value));
  const subject = isShare ? `The probability of ${text(label)}` : (target ?? model.target);
  const columns = [
    ["Because", ({ feature }) => (feature ? html`<${Clipped} text=${feature} />` : "All the others")],
    ["Is", ({ feature, value }) => feature && html`<${Clipped} text=${text(value)} />`, "muted"],
    [html`<${Hidden}>Size<//>`, ({ contribution }) => html`<${Push} share=${contribution / largest} />`, "fills"],
    ["Moves it by", ({ contribution }) => `${contribution < 0 ? "−" : "+"}${size(Math.abs(contribution))}`, "number"],
  ];
  return html`
    <p class="muted">${subject} is ${level(base)} for an average row, and ${level(total)} for this one.</p>
    <${Table} label=${target ? `Reasons for ${target}` : "Reasons"} rows=${rows} columns=${columns} />
  `;
}

export function Reasons({ model, answer: { explanations } }) {
  const known = [explanations?.[0] ?? []].flat().filter(({ rest }) => rest !== null);
  return known.slice(0, 6).map((explanation) => html`<${OfTarget} model=${model} explanation=${explanation} />`);
}
