import { useRef } from "preact/hooks";
import { Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { post, v1 } from "../lib/api.js";
import { words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { go } from "../lib/router.js";
import { targetText, valueAt, withValue, withValues } from "../lib/specs.js";
import { CHOICES } from "./choices.js";
import { canBeTarget, withModelType, withTarget } from "./draft.js";
import { Layers } from "./layers.js";
import { Hyperparameters, MoreOptions } from "./options.js";

function parsed(json) {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new Error(`The spec is not JSON. ${error.message}.`);
  }
}

function Controls({ dataset, spec, setSpec }) {
  const draft = { spec, change: (values) => setSpec((latest) => withValues(latest, values)) };
  const names = dataset.columns.filter(canBeTarget).map((column) => column.name);
  const target = targetText(spec);
  const type = spec.model?.type ?? "";
  return html`
    <label>
      Target
      <select required value=${target} onChange=${(event) => setSpec(withTarget(spec, event.target.value))}>
        ${
          !names.includes(target) &&
          html`<option value=${target} disabled=${!target}>${target || "Choose a column"}</option>`
        }
        ${names.map((name) => html`<option value=${name}>${name}</option>`)}
      </select>
    </label>
    <label>
      Model
      <select value=${type} onChange=${(event) => setSpec(withModelType(spec, event.target.value || undefined))}>
        <option value="">automatic</option>
        ${CHOICES["ModelSpec.type"].map(
          (one) => html`<option value=${one}>${one === "mlp" ? "neural network (MLP)" : words(one)}</option>`,
        )}
      </select>
    </label>
    ${
      !type &&
      html`
        <p class="muted">
          fitd chooses the model and its training to suit the data. Choose a model to set them yourself.
        </p>
      `
    }
    ${type === "mlp" && html`<${Layers} draft=${draft} />`}
    ${type && html`<${Hyperparameters} draft=${draft} />`}
    <${MoreOptions} draft=${draft} />
  `;
}

/** The option at fault may come from an earlier job's spec, and have no control here. */
function LeaveOut({ error, spec, setSpec }) {
  const path = error?.loc?.join(".");
  if (!path || /^(dataset|target)$|\.\d/.test(path) || valueAt(spec, path) === undefined) return null;
  const leaveOut = () => setSpec(withValue(spec, path, undefined));
  return html`<button type="button" onClick=${leaveOut}>Leave out ${path}</button>`;
}

/** While `json` is not null, that text is the spec, and the controls are put away. */
export function TrainingForm({ dataset, spec, setSpec, json, setJson }) {
  const form = useRef();
  const train = useAction(async () => {
    const job = await post(v1(["jobs"]), json === null ? spec : parsed(json));
    if (form.current) go(["jobs", job.id]);
  });
  const written = JSON.stringify(spec, null, 2);
  function switchEditor() {
    if (json === null) setJson(written);
    else if (json === written || confirm("Drop your changes to the JSON?")) setJson(null);
  }
  const other = html`
    <button type="button" class="quiet" onClick=${switchEditor}>
      ${json === null ? "Edit as JSON" : "Back to the form"}
    </button>
  `;
  return html`
    <${Card} title="Train a model" actions=${other}>
      <form ref=${form} class="stack" onSubmit=${train.submit}>
        ${
          json === null
            ? html`<${Controls} dataset=${dataset} spec=${spec} setSpec=${setSpec} />`
            : html`
                <textarea
                  aria-label="Job spec"
                  rows="20"
                  spellcheck=${false}
                  value=${json}
                  onInput=${(event) => setJson(event.target.value)}
                />
                <p class="muted">
                  The <a href="docs#/jobs/create_job" target="_blank">API reference</a> describes every field.
                </p>
              `
        }
        <${Problem} error=${train.error} />
        ${json === null && html`<${LeaveOut} error=${train.error} spec=${spec} setSpec=${setSpec} />`}
        <button class="primary" aria-busy=${train.busy}>Train</button>
      </form>
    <//>
  `;
}
