import { useRef, useState } from "preact/hooks";
import { html } from "../lib/html.js";

export function Code({ label, text }) {
  const block = useRef();
  const [copied, setCopied] = useState(null);
  async function copy() {
    getSelection().selectAllChildren(block.current);
    // Browsers give no clipboard to a plain-HTTP page from another machine; the selection is then the way to copy.
    await navigator.clipboard?.writeText(text);
    setCopied(text);
  }
  const done = navigator.clipboard ? "Copied" : "Selected";
  return html`
    <figure class="code" aria-label=${label}>
      <figcaption>
        ${label}
        <button type="button" onClick=${copy}>${copied === text ? done : "Copy"}</button>
      </figcaption>
      <pre ref=${block} tabindex="0">${text}</pre>
    </figure>
  `;
}
