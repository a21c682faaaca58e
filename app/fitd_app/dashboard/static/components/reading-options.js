/** The options by which a file is read, as fields of the form that holds them. */

import { useEffect, useRef } from "preact/hooks";
import { numberOrText } from "../lib/format.js";
import { html } from "../lib/html.js";

const listOf = (typed) => (typed.trim() === "[]" ? [] : typed.split(/[,;] +|;/).map((one) => one.trim()));
const sizeOf = (typed) => (/[x×]/.test(typed) ? typed.split(/[x×]/).map(numberOrText) : numberOrText(typed));

/** `read` gives the option's value for what was typed, and `choices` are [value, label]. */
export const OPTIONS = {
  sheet: { label: "Sheet" },
  delimiter: { label: "Delimiter", read: (typed) => typed.replace("\\t", "\t") },
  encoding: { label: "Encoding" },
  header: { label: "Header", read: JSON.parse, choices: Object.entries({ true: "the first row", false: "none" }) },
  skip_rows: { label: "Lines above the table", read: numberOrText },
  last_line: { label: "Last line of the table", read: numberOrText },
  decimal: { label: "Decimal mark", choices: Object.entries({ ".": "point (1.5)", ",": "comma (1,5)" }) },
  date_format: {
    label: "Date format",
    examples: ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%Y%m%d"],
  },
  missing_values: { label: "Missing values", read: listOf, hint: "detect, or -999, ?" },
  image_size: { label: "Picture size", read: sizeOf, hint: "detect, or 64x48" },
  like: { label: "Types as in the dataset", hint: "none" },
};
const LABELS = new Map([...Object.entries(OPTIONS).map(([name, { label }]) => [name, label]), ["types", "Type"]]);
const NAMED = /(?:(?:the options? )?`|^options\.)(\w+)`?/gi; // as in "the option `sheet`" and "options.sheet: …"

/** A note or a refusal that calls each option what its field is called. */
export function inScreenWords(notice) {
  const labelled = (whole, name) => (LABELS.has(name) ? `“${LABELS.get(name)}”` : whole);
  return notice && { code: notice.code, message: notice.message.replace(NAMED, labelled) };
}

/** The option that would settle a refusal, if there is one. */
function optionAtFault(error) {
  if (error?.loc?.[0] === "options") return error.loc[1];
  return [...(error?.message.matchAll(NAMED) ?? [])]
    .map(([, name]) => name)
    .find((name) => Object.hasOwn(OPTIONS, name));
}

/** What stands in the fields that are not blank. */
export function typedOptions(form) {
  const fields = Object.keys(OPTIONS).map((name) => [name, form.elements[name]?.value]);
  return Object.fromEntries(fields.filter(([, typed]) => typed));
}

export const optionsOf = (typed) =>
  Object.fromEntries(Object.entries(typed).map(([name, one]) => [name, (OPTIONS[name].read ?? String)(one)]));

/** The `options` field of an upload. */
export const readingOptions = (form) => JSON.stringify(optionsOf(typedOptions(form)));

function OptionField({ name, label, choices, examples, hint = "detect", typed, isAtFault }) {
  const field = useRef();
  useEffect(() => {
    if (!isAtFault) return;
    field.current.closest("details")?.setAttribute("open", "");
    field.current.focus();
  }, [isAtFault]);
  const own = { name, ref: field, "aria-invalid": isAtFault };
  const option = ([value, shown]) => html`<option value=${value} selected=${value === typed}>${shown}</option>`;
  const list = examples && `${name}-examples`;
  return html`
    <div>
      <label>
        ${label}
        ${
          choices
            ? html`<select ...${own}>${[["", hint], ...choices].map(option)}</select>`
            : html`<input ...${own} list=${list} defaultValue=${typed} placeholder=${hint} autocomplete="off" />`
        }
      </label>
      ${list && html`<datalist id=${list}>${examples.map((one) => html`<option value=${one} />`)}</datalist>`}
    </div>
  `;
}

/** `preview` is the last reading, which tells what applies to the file. An `error` opens the field that settles it. */
export function ReadingFields({ typed = {}, preview, error, unused = preview?.unused_options ?? [] }) {
  const atFault = optionAtFault(error);
  const sheets = preview?.sheets.length > 0 && {
    choices: preview.sheets.map((title) => [title, title]),
    hint: typed.sheet ? "detect" : `${preview.sheet} (detected)`,
  };
  const shown = Object.entries(OPTIONS).filter(([name]) => typed[name] || !unused.includes(name));
  return html`
    <div class="fields">
      ${shown.map(
        ([name, option]) => html`
          <${OptionField}
            key=${name}
            name=${name}
            ...${{ ...option, ...(name === "sheet" && sheets) }}
            typed=${typed[name]}
            isAtFault=${name === atFault}
          />
        `,
      )}
    </div>
  `;
}

/** For a file whose columns a model or a dataset has already fixed. */
export const ReadingOptions = ({ error }) => html`
  <details>
    <summary>How to read the file</summary>
    <${ReadingFields} error=${error} unused=${["like", "image_size"]} />
  </details>
`;
