import { useRef } from "preact/hooks";
import { IdLink } from "../components/labels.js";
import { Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { post, v1 } from "../lib/api.js";
import { words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { go, useRemembered } from "../lib/router.js";
import { targetText, valueAt, withValue, withValues } from "../lib/specs.js";
import { CHOICES } from "./choices.js";
import { canBeTarget, finished, hasHyperparameters, takesMonotone, withModelType, withTarget } from "./draft.js";
import { Choice, Select } from "./fields.js";
import { Layers } from "./layers.js";
import { Alias, Augmentation, Hyperparameters, Monotone, MoreOptions, Trees } from "./options.js";
import { Split } from "./split.js";
import { SweepFields, sweepSpec } from "./sweep.js";

const MODEL_NAMES = {
  trees: "boosted trees",
  mlp: "neural network (MLP)",
  cnn: "convolutional network (CNN)",
  text: "text alone",
  picture: "head on a pretrained network",
  blend: "blend of networks, trees and a line",
};
/** The kind of column without which a model is not offered. */
const isPicture = ({ shape }) => shape?.length > 1;
const NEEDS = { cnn: isPicture, picture: isPicture, text: ({ type }) => type === "text" };
const EFFORTS = { quick: "quick: a first look", standard: "standard", best: "best: takes longest" };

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
  const type = spec.model?.type;
  const types = CHOICES["ModelSpec.type"].filter((one) => !NEEDS[one] || dataset.columns.some(NEEDS[one]));
  // Effort decides the rounds and the epochs, which an earlier job's spec has fixed.
  const takesEffort = !type || (type === "blend" && !spec.model.trees?.rounds);
  const efforts = CHOICES["JobSpec.effort"].map((one) => [one, EFFORTS[one]]);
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
    <${Select}
      label="Model"
      value=${type}
      choices=${types.map((one) => [one, MODEL_NAMES[one] ?? words(one)])}
      hint="automatic"
      onChoose=${(chosen) => setSpec(withModelType(spec, chosen))}
    />
    ${
      !type &&
      html`
        <p class="muted">
          fitd chooses the model and its training to suit the data. Choose a model to set them yourself.
        </p>
      `
    }
    ${
      takesEffort &&
      html`<${Choice} draft=${draft} path="effort" label="Effort" hint="default: standard" choices=${efforts} />`
    }
    ${["mlp", "blend"].includes(type) && html`<${Layers} draft=${draft} />`}
    ${["trees", "blend"].includes(type) && html`<${Trees} draft=${draft} />`}
    ${type === "cnn" && html`<${Augmentation} draft=${draft} />`}
    ${hasHyperparameters(type) && html`<${Hyperparameters} draft=${draft} />`}
    <${Split} draft=${draft} dataset=${dataset} />
    <${Alias} draft=${draft} />
    ${takesMonotone(type) && html`<${Monotone} spec=${spec} setSpec=${setSpec} dataset=${dataset} />`}
    <${MoreOptions} draft=${draft} />
  `;
}

/** The option at fault may come from an earlier job's spec, and have no control here. */
function LeaveOut({ error, spec, setSpec }) {
  const path = error?.loc?.join(".").replace(/^base\./, "");
  if (!path || /^(dataset|target)$|\.\d/.test(path) || valueAt(spec, path) === undefined) return null;
  const leaveOut = () => setSpec(withValue(spec, path, undefined));
  return html`<button type="button" onClick=${leaveOut}>Leave out ${path}</button>`;
}

/** While `json` is not null, that text is the spec, and the controls are put away. `from` is the job that it copies. */
export function TrainingForm({ dataset, spec, setSpec, json, setJson, from, sweeps }) {
  const form = useRef();
  const [sweep, setSweep] = useRemembered("sweep", sweeps ? {} : null);
  const request = sweep ? sweepSpec(finished(spec, dataset), sweep) : finished(spec, dataset);
  const train = useAction(async () => {
    const body = json === null ? request : parsed(json);
    const section = body?.space ? "sweeps" : "jobs";
    const { id } = await post(v1([section]), body);
    if (form.current) go([section, id]);
  });
  const written = JSON.stringify(request, null, 2);
  function switchEditor() {
    if (json === null) setJson(written);
    else if (json === written || confirm("Drop your changes to the JSON?")) setJson(null);
  }
  const other = html`
    <button type="button" class="quiet" onClick=${switchEditor}>
      ${json === null ? "Edit as JSON" : "Back to the form"}
    </button>
  `;
  const note = from && html`It starts from <${IdLink} section="jobs" id=${from} />. The JSON shows all its options.`;
  const controls = html`
    <${Controls} dataset=${dataset} spec=${spec} setSpec=${setSpec} />
    <label class="check">
      <input type="checkbox" checked=${sweep !== null} onChange=${() => setSweep(sweep ? null : {})} />
      Try several values, as a sweep
    </label>
    ${sweep && html`<${SweepFields} spec=${spec} sweep=${sweep} setSweep=${setSweep} />`}
  `;
  return html`
    <${Card} title="Train a model" note=${note} actions=${other}>
      <form ref=${form} class="stack" onSubmit=${train.submit}>
        ${
          json === null
            ? controls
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
        <button class=${sweep ? "primary" : "primary submits"} aria-busy=${train.busy}>
          ${sweep ? "Start the sweep" : "Train"}
        </button>
      </form>
    <//>
  `;
}
