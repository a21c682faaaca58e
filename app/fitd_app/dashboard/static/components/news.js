/** What the user must not miss, on whichever page they are by now. */

import { useEffect } from "preact/hooks";
import { html } from "../lib/html.js";
import { link } from "../lib/router.js";
import { news } from "../lib/shared.js";
import { discard, upload } from "../lib/uploading.js";
import { Icon } from "./icon.js";
import { Notices, Problem } from "./messages.js";
import { inScreenWords } from "./reading-options.js";

const Dismissible = ({ label, onDismiss, children }) => html`
  <div class="row">
    ${children}
    <button class="quiet" aria-label=${label} onClick=${onDismiss}><${Icon} name="close" /></button>
  </div>
`;

function WaitingFile({ file, busy, error, dataset }) {
  const state = busy ? "is being read." : dataset ? "is kept." : "has been read, and is not kept yet.";
  return html`
    <${Dismissible} label=${`Dismiss ${file.name}`} onDismiss=${discard}>
      ${
        error && !busy
          ? html`<${Problem} error=${{ message: `${file.name} was refused. ${inScreenWords(error).message}` }} />`
          : html`<p class="message" role="status">${file.name} ${state}</p>`
      }
      <a class="button" href=${link(dataset ? ["datasets", dataset.id] : ["upload"])}>Open it</a>
    <//>
  `;
}

export function News({ section, id }) {
  const [notices, waiting] = [news.use(), upload.use()];
  const hasArrived = waiting?.dataset && waiting.dataset.id === id;
  useEffect(() => {
    if (hasArrived) discard();
  }, [hasArrived]);
  return html`
    <div class="stack news">
      ${waiting && !hasArrived && section !== "upload" && html`<${WaitingFile} ...${waiting} />`}
      ${
        notices.length > 0 &&
        html`<${Dismissible} label="Dismiss" onDismiss=${() => news.set([])}><${Notices} notices=${notices} /><//>`
      }
    </div>
  `;
}
