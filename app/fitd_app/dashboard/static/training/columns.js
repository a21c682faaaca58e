import { ColumnTable, TypeChoice } from "../components/column-table.js";
import { Card } from "../components/page.js";
import { html } from "../lib/html.js";
import { targetsOf } from "../lib/specs.js";
import { isFeature, ofColumn, withFeature, withOfColumn } from "./draft.js";

const NUMBER_OR_CATEGORY = Object.entries({ "": "number", category: "category" });

/** `locked`: the spec is being written as JSON, which the ticks do not change. */
export function Columns({ dataset, spec, setSpec, locked }) {
  const isTarget = ({ name }) => targetsOf(spec).includes(name);
  function use(column) {
    if (isTarget(column)) return html`<span class="status target">target</span>`;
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
  /** A job can take whole numbers, such as postcodes, as categories without another upload. */
  function typeChoice(column) {
    if (locked || column.type !== "number" || !column.whole || isTarget(column)) return null;
    const onChoose = (type) => setSpec(withOfColumn(spec, "types", column.name, type || undefined));
    const value = ofColumn(spec, "types", column.name);
    return html`<${TypeChoice} column=${column} value=${value} choices=${NUMBER_OR_CATEGORY} onChoose=${onChoose} />`;
  }
  return html`
    <${Card} title="Columns">
      <${ColumnTable} profile=${dataset} first=${!locked && ["Use", use, "narrow"]} typeChoice=${typeChoice} />
    <//>
  `;
}
