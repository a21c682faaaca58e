import { Clipped } from "../components/labels.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { NONE, number, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { targetsOf } from "../lib/specs.js";
import { isFeature, withFeature } from "./draft.js";

function summary({ type, shape, min, max, median, values }, rows) {
  if (type === "array") return `${shape.join(" × ")}, from ${number(min)} to ${number(max)}`;
  if (type === "datetime") return `${text(min)} to ${text(max)}`;
  if (type === "number") return `${number(min)} to ${number(max)}, median ${number(median)}`;
  return (
    values
      ?.slice(0, 3)
      .map(({ value, count }) => `${text(value)} (${percent(count / rows)})`)
      .join(", ") || NONE
  );
}

/** `locked`: the spec is being written as JSON, which the ticks do not change. */
export function Columns({ dataset, spec, setSpec, locked }) {
  function use(column) {
    if (targetsOf(spec).includes(column.name)) return html`<span class="status target">target</span>`;
    const onChange = (event) => setSpec(withFeature(spec, dataset.columns, column, event.target.checked));
    return html`
      <input
        type="checkbox"
        aria-label=${`Use ${column.name}`}
        checked=${isFeature(spec, column)}
        onChange=${onChange}
      />
    `;
  }
  const columns = [
    !locked && ["Use", use, "narrow"],
    ["Column", ({ name }) => html`<strong><${Clipped} text=${name} /></strong>`],
    ["Type", (column) => html`<span class="tag">${column.type}</span> <span class="muted">${column.role}</span>`],
    ["Missing", ({ missing }) => (missing ? number(missing) : NONE), "number"],
    ["Distinct", ({ distinct }) => number(distinct), "number"],
    ["Values", (column) => summary(column, dataset.rows), "muted summary"],
  ];
  return html`<${Card} title="Columns"><${Table} label="Columns" rows=${dataset.columns} columns=${columns} /><//>`;
}
