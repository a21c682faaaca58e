import { useState } from "preact/hooks";
import { html } from "../lib/html.js";
import { Icon } from "./icon.js";
import { Busy, Problem } from "./messages.js";
import { inScreenWords } from "./reading-options.js";

/** Takes one file, dropped or chosen, and runs `action` (see `useAction`) on it. */
export function DropZone({ title, hint, action }) {
  const [over, setOver] = useState(false);
  const [refusal, setRefusal] = useState(null);
  function take(files, isFolder) {
    const one = files.length === 1 && !isFolder;
    setRefusal(one ? null : { message: "Drop one file. A folder of pictures goes in as a .zip." });
    if (one) action.run(files[0]);
  }
  function onDrop(event) {
    event.preventDefault();
    setOver(false);
    take(event.dataTransfer.files, event.dataTransfer.items[0]?.webkitGetAsEntry()?.isDirectory);
  }
  function onChange(event) {
    const { target } = event;
    event.stopPropagation(); // The form around it takes a change for one of its options.
    if (target.files.length) take(target.files);
    target.value = ""; // so that the same file can be chosen again
  }
  return html`
    <label
      class=${over ? "drop over" : "drop"}
      onDragOver=${() => setOver(true)}
      onDragLeave=${() => setOver(false)}
      onDrop=${onDrop}
    >
      <input class="unseen" type="file" onChange=${onChange} />
      <${Icon} name="upload" />
      <strong>${title}</strong>
      ${action.busy ? html`<${Busy}>Sending and reading the file…<//>` : html`<p class="muted">${hint}</p>`}
    </label>
    <${Problem} error=${refusal ?? inScreenWords(action.error)} />
  `;
}
