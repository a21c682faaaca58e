/** A file as fitd reads it, before it is kept. */

import { ColumnTable, TypeChoice } from "../components/column-table.js";
import { RowsCard } from "../components/first-rows.js";
import { Busy, Notices, Problem } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { inScreenWords, optionsOf, ReadingFields, typedOptions } from "../components/reading-options.js";
import { Upload } from "../components/upload.js";
import { counted } from "../lib/format.js";
import { html } from "../lib/html.js";
import { go } from "../lib/router.js";
import { discard, keep, readAgain, rename, upload } from "../lib/uploading.js";

export const TYPES = ["number", "category", "boolean", "datetime", "text"];

function AsRead({ preview, types, isStale }) {
  const chosen = new Map(Object.entries(types));
  function typeChoice(column) {
    function onChoose(type) {
      if (type) chosen.set(column.name, type);
      else chosen.delete(column.name);
      readAgain({ types: Object.fromEntries(chosen) });
    }
    const value = chosen.get(column.name);
    const choices = [["", value ? "detect" : `${column.type} (detected)`], ...TYPES.map((type) => [type, type])];
    return column.type !== "array" && html`<${TypeChoice} ...${{ column, value, choices, onChoose }} />`;
  }
  const note = isStale ? "As they were read before the last change." : "Correct a type that is wrong.";
  return html`
    <div class=${isStale ? "stack stale" : "stack"}>
      <${Notices} kind="note" notices=${preview.notes.map(inScreenWords)} />
      <${Card} title="Columns" note=${note}>
        <${ColumnTable} profile=${preview} typeChoice=${typeChoice} />
      <//>
      <${RowsCard} columns=${preview.columns} state=${{ data: { rows: preview.first_rows } }} />
    </div>
  `;
}

function Reading({ name, typed, preview, error, busy }) {
  function onChange({ currentTarget }) {
    const now = typedOptions(currentTarget);
    readAgain({ typed: now, options: optionsOf(now) });
  }
  const isTaken = error?.status === 409;
  function onDiscard() {
    discard();
    go(["datasets"]);
  }
  return html`
    <${Card} title="How to read the file" note="A change reads it again.">
      <form onChange=${onChange} onSubmit=${(event) => event.preventDefault()}>
        <${ReadingFields} typed=${typed} preview=${preview} error=${!busy && error ? error : null} />
      </form>
      <label>
        Name of the dataset
        <input value=${name} placeholder="none" autocomplete="off" onInput=${({ target }) => rename(target.value)} />
      </label>
      <div class="row">
        <button class="primary grows" aria-busy=${busy === "keeping"} onClick=${() => keep()}>Keep the dataset</button>
        ${busy !== "keeping" && html`<button onClick=${onDiscard}>Discard</button>`}
      </div>
      ${isTaken && html`<button onClick=${() => keep(true)}>Keep it as the next version</button>`}
    <//>
  `;
}

export function UploadPage() {
  const waiting = upload.use();
  if (!waiting) return html`<${Page} title="Upload"><${Upload} /><//>`;
  const { file, name, preview, types, error, busy } = waiting;
  const size = preview ? [counted(preview.rows, "row"), counted(preview.columns.length, "column")] : [];
  const isStale = busy === "reading" || error?.status === 422;
  const taken = { message: `There is a dataset “${name}” already. Change the name, or make its next version.` };
  const working = busy && html`<${Busy}>${busy === "keeping" ? "Keeping" : "Reading"} the file…<//>`;
  return html`
    <${Page} key=${file.name} title=${file.name} facts=${["not kept yet", ...size]} actions=${working}>
      <div class="with-side">
        <${Reading} ...${waiting} />
        <div class="stack">
          <${Problem} error=${error?.status === 409 ? taken : inScreenWords(error)} />
          ${preview && html`<${AsRead} preview=${preview} types=${types} isStale=${isStale} />`}
        </div>
      </div>
    <//>
  `;
}
