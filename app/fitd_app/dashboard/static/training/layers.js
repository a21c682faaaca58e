import { Icon } from "../components/icon.js";
import { html } from "../lib/html.js";
import { CHOICES } from "./choices.js";
import { Choice, Field } from "./fields.js";

export function Layers({ draft }) {
  const layers = draft.spec.model.layers ?? [];
  const setLayers = (changed) => draft.change({ "model.layers": changed });
  return html`
    <fieldset class="stack">
      <legend>Hidden layers</legend>
      ${layers.map(
        (_, at) => html`
          <div class="layer" role="group" aria-label=${`Layer ${at + 1}`}>
            <${Field} draft=${draft} path=${`model.layers.${at}.units`} label="Units" hint="needed" />
            <${Choice}
              draft=${draft}
              path=${`model.layers.${at}.activation`}
              label="Activation"
              hint="default: relu"
              choices=${CHOICES["HiddenLayer.activation"]}
            />
            <${Field} draft=${draft} path=${`model.layers.${at}.dropout`} label="Dropout" hint="0" />
            <button
              type="button"
              class="quiet"
              aria-label=${`Remove layer ${at + 1}`}
              onClick=${() => setLayers(layers.toSpliced(at, 1))}
            >
              <${Icon} name="close" />
            </button>
          </div>
        `,
      )}
      <div>
        <button type="button" onClick=${() => setLayers([...layers, layers.at(-1) ?? { units: 64 }])}>
          Add a layer
        </button>
      </div>
    </fieldset>
  `;
}
