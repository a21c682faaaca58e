/** Buttons that call the API, and show its refusal beside themselves. */

import { download, post, remove, v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { mayChange } from "../lib/session.js";
import { Icon } from "./icon.js";
import { Problem } from "./messages.js";

/** With `question`, it asks first. It is never disabled, which would drop the keyboard's focus. */
export function ActionButton({ perform, question, kind, label, children }) {
  const { run, busy, error } = useAction(perform);
  const onClick = () => (!question || confirm(question)) && run();
  return html`
    <button type="button" class=${kind} aria-label=${label} aria-busy=${busy} onClick=${onClick}>${children}</button>
    <${Problem} error=${error} />
  `;
}

export function DownloadButton({ path, filename, options, children }) {
  return html`
    <${ActionButton} perform=${() => download(path, filename, options)}>
      <${Icon} name="download" />
      ${children}
    <//>
  `;
}

/** `thing` is a dataset, job, sweep or model. */
export function DeleteButton({ section, thing, question }) {
  if (!mayChange(thing)) return null;
  async function perform() {
    try {
      await remove(v1([section, thing.id]));
    } catch (error) {
      if (error.code !== "needed_for_rollback") throw error;
      if (!confirm(`${error.message.replace(/; [^;]*$/, ".")} Delete it all the same?`)) return;
      await remove(v1([section, thing.id], { force: true }));
    }
    location.replace(link([section]));
  }
  return html`<${ActionButton} kind="danger" question=${question} perform=${perform}>Delete<//>`;
}

/** `thing` is a job or a sweep. */
export function CancelButton({ section, thing, question, onCancelled }) {
  const cancel = () => post(v1([section, thing.id, "cancel"])).then(onCancelled);
  return mayChange(thing) && html`<${ActionButton} kind="danger" question=${question} perform=${cancel}>Cancel<//>`;
}
