import { numberOrText } from "../lib/format.js";
import { html } from "../lib/html.js";

/** [name, label, the option's value for what was typed] */
const OPTIONS = [
  ["delimiter", "Delimiter", (typed) => typed.replace("\\t", "\t")],
  ["decimal", "Decimal mark", String],
  ["encoding", "Encoding", String],
  ["skip_rows", "Lines above the table", numberOrText],
  ["last_line", "Last line of the table", numberOrText],
  ["date_format", "Date format", String],
  ["sheet", "Sheet name", String],
];

/** The `options` field of an upload, from the form that holds a `ReadingOptions`. */
export function readingOptions(form) {
  const given = OPTIONS.filter(([name]) => form.elements[name].value);
  return JSON.stringify(Object.fromEntries(given.map(([name, , read]) => [name, read(form.elements[name].value)])));
}

export function ReadingOptions() {
  return html`
    <details>
      <summary>How to read the file</summary>
      <div class="fields">
        ${OPTIONS.map(
          ([name, label]) => html`
            <label>
              ${label}
              <input name=${name} placeholder="detect" autocomplete="off" />
            </label>
          `,
        )}
      </div>
    </details>
  `;
}
