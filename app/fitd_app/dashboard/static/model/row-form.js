import { useId, useState } from "preact/hooks";
import { Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { useGradual } from "../components/table.js";
import { post, v1 } from "../lib/api.js";
import { numberOrText, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction, useLoaded } from "../lib/loading.js";
import { Answer } from "./answer.js";

const INTERVAL = 0.9;

/** A number goes as one, since as text "1.234" would be read by the training file's decimal mark. */
function valueOf({ name, type }, typed) {
  if (!typed.trim()) return null;
  if (type !== "array") return type === "number" ? numberOrText(typed) : typed;
  try {
    return JSON.parse(typed);
  } catch {
    throw new Error(`Write \`${name}\` as a JSON list of numbers.`);
  }
}

function Input({ feature: { name, type, shape }, value, known = [], onInput }) {
  const list = useId();
  const shared = {
    value,
    placeholder: "missing",
    autocomplete: "off",
    onInput: (event) => onInput(event.target.value),
  };
  if (type === "array")
    return html`<label class="whole">${name} (${shape.join(" × ")})<textarea rows="4" ...${shared} /></label>`;
  return html`<div>
    <label><span class="clipped" title=${`${name}: ${type}`}>${name}</span><input list=${list} ...${shared} /></label>
    <datalist id=${list}>${type !== "number" && known?.map((one) => html`<option value=${text(one.value)} />`)}</datalist>
  </div>`;
}

export function RowForm({ model, mayRead }) {
  const [typical] = model.example.rows;
  const [edits, setEdits] = useState(new Map());
  const [withInterval, setWithInterval] = useState(false);
  const [features, more] = useGradual(model.features, 48);
  const suggests =
    mayRead && model.dataset && model.features.some(({ type }) => type === "category" || type === "boolean");
  const { data: dataset } = useLoaded(suggests ? v1(["datasets", model.dataset]) : null);
  const predict = useAction(() => {
    const cell = (feature) =>
      edits.has(feature.name) ? valueOf(feature, edits.get(feature.name)) : typical[feature.name];
    const row = Object.fromEntries(model.features.map((feature) => [feature.name, cell(feature)]));
    return post(v1(["models", model.id, "predict"], { interval: withInterval ? INTERVAL : null }), { rows: [row] });
  });
  return html`<${Card} title="Try a row" note="It starts from typical values. A blank is a missing value.">
    <form class="stack" onSubmit=${predict.submit}>
      <div class="fields">
        ${features.map(
          (feature) => html`<${Input}
            feature=${feature}
            value=${edits.get(feature.name) ?? text(typical[feature.name] ?? "")}
            known=${dataset?.columns.find((column) => column.name === feature.name)?.values}
            onInput=${(typed) => setEdits((latest) => new Map(latest).set(feature.name, typed))}
          />`,
        )}
      </div>
      ${more}
      <div class="row">
        <button class="primary" aria-busy=${predict.busy}>Predict</button>
        ${
          !model.classes &&
          html`<label class="check">
          <input type="checkbox" checked=${withInterval} onChange=${() => setWithInterval(!withInterval)} />With a ${100 * INTERVAL}% interval
        </label>`
        }
      </div>
    </form>
    <${Problem} error=${predict.error} />
    <div role="status">${predict.result && html`<${Answer} model=${model} answer=${predict.result} />`}</div>
  <//>`;
}
