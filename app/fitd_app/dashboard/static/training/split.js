/** Which rows are held out. The fields say what fitd will do, since one share changes the default of the other. */

import { html } from "../lib/html.js";
import { cleared, targetsOf } from "../lib/specs.js";
import { holdsTheSplit, namesParts, namesValidation } from "./draft.js";
import { Choice, Field, Select } from "./fields.js";

const DEFAULT_SHARE = 0.1;
/** By the option of `split` that chooses it. `takes` tells the columns that it can go by. */
const WAYS = {
  random: { label: "rows at random" },
  group_copies: { label: "rows at random, copies together" },
  order_by: { label: "the latest rows", by: "Latest by", takes: ({ type }) => ["datetime", "number"].includes(type) },
  key: { label: "whole groups of rows", by: "Groups of", takes: ({ type }) => type !== "array" },
  column: { label: "the rows that a column marks", by: "Marked in", takes: namesParts },
};
const YES_OR_NO = [
  [true, "yes"],
  [false, "no"],
];

/** Dates and identifiers come first, as the likeliest to order or to group the rows. */
function candidates(way, columns, spec) {
  const isLikely = ({ type, role }) => (way === "key" ? role === "identifier" : type === "datetime");
  const taken = columns.filter((column) => WAYS[way].takes(column) && !targetsOf(spec).includes(column.name));
  return [...taken.filter(isLikely), ...taken.filter((column) => !isLikely(column))].map(({ name }) => name);
}

function Shares({ draft, marks }) {
  const { validation, test } = draft.spec.split ?? {};
  const isOpen = validation === undefined && test === undefined && !marks;
  const testHint = isOpen ? DEFAULT_SHARE : "none";
  // Alone, a validation share would leave no test rows.
  const withTest = (share) => ({ "split.validation": share, ...(isOpen && { "split.test": DEFAULT_SHARE }) });
  return html`
    ${
      !marks?.values.some(namesValidation) &&
      html`
        <${Field}
          draft=${draft}
          path="split.validation"
          label="Validation share"
          hint=${isOpen ? DEFAULT_SHARE : `${DEFAULT_SHARE} if needed`}
          changes=${withTest}
        />
      `
    }
    ${!marks && html`<${Field} draft=${draft} path="split.test" label="Test share" hint=${testHint} />`}
  `;
}

export function Split({ draft, dataset: { columns } }) {
  const { spec } = draft;
  const own = columns.find(holdsTheSplit);
  const named = Object.keys(WAYS).find((name) => spec.split?.[name]);
  // A test share sets the file's own split aside, as fitd takes it.
  const way = named ?? (own && spec.split?.test === undefined ? "column" : undefined);
  const by = WAYS[way]?.by && (spec.split?.[way] ?? own.name);
  const isOffered = ([name, { takes }]) => !takes || name === way || candidates(name, columns, spec).length > 0;
  function onChoose(chosen) {
    const shares = chosen === "column" ? ["validation", "test"] : [];
    const paths = [...Object.keys(WAYS), "validation_rows", ...shares].map((name) => `split.${name}`);
    const value = WAYS[chosen]?.takes ? candidates(chosen, columns, spec)[0] : true;
    draft.change({ ...cleared([...paths, "refit"]), ...(chosen && { [`split.${chosen}`]: value }) });
  }
  return html`
    <fieldset>
      <legend>Rows that judge the model</legend>
      <div class="fields">
        <div class="whole">
          <${Select}
            label="Hold out"
            value=${way}
            choices=${Object.entries(WAYS)
              .filter(isOffered)
              .map(([name, { label }]) => [name, label])}
            hint=${(!own || !way) && "what suits the data"}
            onChoose=${onChoose}
          />
        </div>
        ${
          by &&
          html`
            <div class="whole">
              <${Select}
                label=${WAYS[way].by}
                value=${by}
                choices=${[...new Set([...candidates(way, columns, spec), by])].map((name) => [name, name])}
                onChoose=${(name) => draft.change({ [`split.${way}`]: name })}
              />
            </div>
          `
        }
        <${Shares} draft=${draft} marks=${columns.find(({ name }) => way === "column" && name === by)} />
        <${Field} draft=${draft} path="split.folds" label="Cross-validation folds" hint="none" />
        <${Choice} draft=${draft} path="refit" label="Refit on all rows" hint="automatic" choices=${YES_OR_NO} />
      </div>
    </fieldset>
  `;
}
