import { measured, NONE, number, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { Clipped } from "./labels.js";
import { Table } from "./table.js";

function summary({ type, shape, min, max, median, values }, rows) {
  const [low, high, middle] = [min, max, median].map((one) => type === "number" && measured(one, max - min));
  if (type === "array") return `${shape.join(" × ")}, from ${number(min)} to ${number(max)}`;
  if (type === "datetime") return `${text(min)} to ${text(max)}`;
  if (type === "number") return `${low} to ${high}, median ${middle}`;
  return (
    values
      ?.slice(0, 3)
      .map(({ value, count }) => `${text(value)} (${percent(count / rows)})`)
      .join(", ") || NONE
  );
}

/** `choices` are [value, label]. */
export const TypeChoice = ({ column, value, choices, onChoose }) => html`
  <select
    aria-label=${`Type of ${column.name}`}
    value=${value ?? ""}
    onChange=${({ target }) => onChoose(target.value)}
  >
    ${choices.map(([one, label]) => html`<option value=${one}>${label}</option>`)}
  </select>
`;

/** `first` is a column to put before the others, and `typeChoice(column)` a control where the type can change. */
export function ColumnTable({ profile, first, typeChoice }) {
  const type = (column) => html`
    ${typeChoice(column) || html`<span class="tag">${column.type}</span>`}
    <p class="muted">${column.role}</p>
  `;
  const columns = [
    first,
    ["Column", ({ name }) => html`<strong><${Clipped} text=${name} /></strong>`],
    ["Type", type],
    ["Missing", ({ missing }) => (missing ? number(missing) : NONE), "number"],
    ["Distinct", ({ distinct }) => number(distinct), "number"],
    ["Values", (column) => summary(column, profile.rows), "muted summary"],
  ];
  return html`<${Table} label="Columns" rows=${profile.columns} columns=${columns} step=${100} />`;
}
