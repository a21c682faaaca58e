/** Controls bound to a path of the draft, which is {spec, change(values by path)}. A blank one is left out. */

import { useState } from "preact/hooks";
import { numberOrText } from "../lib/format.js";
import { html } from "../lib/html.js";
import { valueAt } from "../lib/specs.js";

export function Field({ draft, path, label, hint = "default", read = numberOrText }) {
  const [typed, setTyped] = useState("");
  const value = valueAt(draft.spec, path);
  const valueOf = (text) => (text.trim() ? read(text.trim()) : undefined);
  function onInput({ target }) {
    setTyped(target.value);
    draft.change({ [path]: valueOf(target.value) });
  }
  // "0.0" on the way to "0.01" must not be rewritten as "0".
  const shown = valueOf(typed) === value ? typed : (value ?? "");
  return html`
    <label>
      ${label}
      <input value=${shown} placeholder=${hint} autocomplete="off" onInput=${onInput} />
    </label>
  `;
}

/** `resets` are the paths whose options depend on this one. */
export function Choice({ draft, path, label, choices, hint = "default", resets = [] }) {
  const cleared = Object.fromEntries(resets.map((one) => [one, undefined]));
  const onChange = ({ target }) => draft.change({ ...cleared, [path]: target.value || undefined });
  return html`
    <label>
      ${label}
      <select value=${valueAt(draft.spec, path) ?? ""} onChange=${onChange}>
        <option value="">${hint}</option>
        ${choices.map((choice) => html`<option value=${choice}>${choice}</option>`)}
      </select>
    </label>
  `;
}
