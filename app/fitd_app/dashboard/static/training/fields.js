/** Controls bound to a path of the draft, which is {spec, change(values by path)}. A blank one is left out. */

import { useState } from "preact/hooks";
import { numberOrText } from "../lib/format.js";
import { html } from "../lib/html.js";
import { cleared, valueAt } from "../lib/specs.js";

/** `changes` gives the values by path for the field's new value. */
export function Field({
  draft,
  path,
  label,
  hint = "default",
  read = numberOrText,
  changes = (one) => ({ [path]: one }),
}) {
  const [typed, setTyped] = useState("");
  const value = valueAt(draft.spec, path);
  const valueOf = (text) => (text.trim() ? read(text.trim()) : undefined);
  function onInput({ target }) {
    setTyped(target.value);
    draft.change(changes(valueOf(target.value)));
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

/** `choices` are [value, label]. `hint` stands for no value; without one, there is no such choice. */
export function Select({ label, value, choices, hint, onChoose }) {
  const all = hint ? [[undefined, hint], ...choices] : choices;
  const onChange = ({ target }) => onChoose(all[target.selectedIndex][0]);
  return html`
    <label>
      ${label}
      <select value=${String(value ?? "")} onChange=${onChange}>
        ${all.map(([one, shown]) => html`<option value=${String(one ?? "")}>${shown}</option>`)}
      </select>
    </label>
  `;
}

/** A choice is a value, or [value, label]. `resets` are the paths whose options depend on this one. */
export function Choice({ draft, path, label, choices, hint = "default", resets = [], changes }) {
  const onChoose = (value) => draft.change(changes?.(value) ?? { ...cleared(resets), [path]: value });
  const labelled = choices.map((one) => (Array.isArray(one) ? one : [one, one]));
  return html`<${Select} ...${{ label, hint, onChoose }} value=${valueAt(draft.spec, path)} choices=${labelled} />`;
}
