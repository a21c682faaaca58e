import { useId, useState } from "preact/hooks";
import { Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { useGradual } from "../components/table.js";
import { post, v1 } from "../lib/api.js";
import { numberOrText, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction, useLoaded } from "../lib/loading.js";
import { Answer } from "./answer.js";
import { REASONS } from "./reasons.js";

const INTERVAL = 0.9;
const LONGEST_MENU = 50;

/** A number goes as one, since as text "1.234" would be read by the training file's decimal mark. */
function valueOf({ name, type }, typed, category) {
  if (!typed.trim()) return null;
  if (category) return category.values.find((one) => text(one) === typed) ?? typed;
  if (type !== "array") return type === "number" ? numberOrText(typed) : typed;
  try {
    return JSON.parse(typed);
  } catch {
    throw new Error(`Write \`${name}\` as a JSON list of numbers.`);
  }
}

/** `category` lists the values that the model knows, where the token may read them. */
function Input({ feature: { name, type, shape }, value, category, onInput }) {
  const list = useId();
  const shared = { value, autocomplete: "off", onInput: (event) => onInput(event.target.value) };
  if (type === "array" || type === "text") {
    return html`
      <label class="whole">
        ${shape ? `${name} (${shape.join(" × ")})` : name}
        <textarea rows="4" ...${shared} />
      </label>
    `;
  }
  const listed = category?.values.map(text);
  const known = type === "boolean" ? ["false", "true"] : listed;
  const options = [...new Set([...(known ?? []), value])]
    .filter(Boolean)
    .map((one) => html`<option value=${one}>${one}</option>`);
  const caption = html`<span class="clipped" title=${`${name}: ${type}`}>${name}</span>`;
  if (type === "boolean" || (category?.complete && listed.length <= LONGEST_MENU)) {
    return html`
      <label>
        ${caption}
        <select ...${shared}>
          ${options}
          <option value="">missing</option>
        </select>
      </label>
    `;
  }
  return html`
    <div>
      <label>
        ${caption}
        <input list=${known && list} placeholder="missing" ...${shared} />
      </label>
      ${known && html`<datalist id=${list}>${options}</datalist>`}
    </div>
  `;
}

export function RowForm({ model, mayRead }) {
  const [typical] = model.example.rows;
  const [edits, setEdits] = useState(new Map());
  const [withInterval, setWithInterval] = useState(false);
  const [features, more] = useGradual(model.features, 48);
  const suggests = mayRead && model.features.some(({ type }) => type === "category");
  const { data: categories } = useLoaded(suggests ? v1(["models", model.id, "categories"]) : null);
  const categoryOf = (feature) => categories?.features.find(({ name }) => name === feature.name);
  const predict = useAction(async () => {
    const cell = (feature) =>
      edits.has(feature.name) ? valueOf(feature, edits.get(feature.name), categoryOf(feature)) : typical[feature.name];
    const row = Object.fromEntries(model.features.map((feature) => [feature.name, cell(feature)]));
    const explain = model.features.length > 1 ? REASONS : null;
    const path = v1(["models", model.id, "predict"], { interval: withInterval ? INTERVAL : null, explain });
    return { edits, withInterval, answer: await post(path, { rows: [row] }) };
  });
  const isCurrent = predict.result?.edits === edits && predict.result.withInterval === withInterval;
  return html`
    <${Card} title="Try a row" note="It starts from typical values. A blank is a missing value.">
      <form class="stack" onSubmit=${predict.submit}>
        <div class="fields">
          ${features.map(
            (feature) => html`
              <${Input}
                feature=${feature}
                value=${edits.get(feature.name) ?? text(typical[feature.name] ?? "")}
                category=${categoryOf(feature)}
                onInput=${(typed) => setEdits((latest) => new Map(latest).set(feature.name, typed))}
              />
            `,
          )}
        </div>
        ${more}
        <div class="row">
          <button class="primary" aria-busy=${predict.busy}>Predict</button>
          ${
            !model.classes &&
            html`
              <label class="check">
                <input type="checkbox" checked=${withInterval} onChange=${() => setWithInterval(!withInterval)} />
                With a ${100 * INTERVAL}% interval
              </label>
            `
          }
        </div>
      </form>
      <${Problem} error=${predict.error} />
      <div role="status">
        ${isCurrent && html`<${Answer} model=${model} answer=${predict.result.answer} />`}
      </div>
    <//>
  `;
}
