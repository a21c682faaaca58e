/** The threshold at which a classifier's mistakes cost least, and a copy of the model that uses it. */

import { useState } from "preact/hooks";
import { ActionButton } from "../components/buttons.js";
import { Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Table } from "../components/table.js";
import { post, v1 } from "../lib/api.js";
import { number, numberOrText, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { go } from "../lib/router.js";

function Comparison({ model, now, best, chosenOn }) {
  const positive = model.classes.indexOf(model.positive_class);
  const rows = [
    ["Threshold", ({ threshold }) => number(threshold)],
    ["Cost for each row", ({ cost }) => number(cost)],
    ["Missed", ({ confusion_matrix }) => number(confusion_matrix?.[positive][1 - positive])],
    ["False alarms", ({ confusion_matrix }) => number(confusion_matrix?.[1 - positive][positive])],
    ["Recall", ({ per_class }) => percent(per_class[positive].recall)],
    ["Precision", ({ per_class }) => percent(per_class[positive].precision)],
  ];
  const columns = [
    ["Figure", ([name]) => name],
    ["Now", ([, figure]) => figure(now), "number"],
    ["Proposed", ([, figure]) => figure(best), "number strong"],
  ];
  async function copy() {
    const { id } = await post(v1(["models", model.id, "copy"]), { threshold: best.threshold });
    go(["models", id]);
  }
  return html`
    <${Table} label="Thresholds" rows=${rows} columns=${columns} />
    <p class="muted">
      ${
        chosenOn
          ? "It is the cheapest on the validation rows, and the figures are those of the test rows."
          : "It is the cheapest on these very rows, so its cost is a little too good."
      }
    </p>
    ${
      best.cost < now.cost
        ? html`<div class="row"><${ActionButton} perform=${copy}>Copy the model with this threshold<//></div>`
        : html`<p class="muted">It is no cheaper here than the model's own.</p>`
    }
  `;
}

/** Without `dataset`, on the held-out rows. */
export function Threshold({ model, dataset }) {
  const [typed, setTyped] = useState({ false_negative: "1", false_positive: "1" });
  const find = useAction(async () => {
    const costs = Object.fromEntries(Object.entries(typed).map(([name, cost]) => [name, numberOrText(cost)]));
    const evaluate = (asked) => post(v1(["models", model.id, "evaluate"]), { dataset, costs, ...asked });
    // A threshold that was fitted to the test rows would flatter the copy's scores.
    const chosenOn = !dataset && model.metrics.test && model.metrics.validation && "validation";
    const now = await evaluate();
    const { best_threshold: threshold } = chosenOn ? await evaluate({ part: chosenOn }) : now;
    return { typed, now, chosenOn, best: await evaluate({ threshold }) };
  });
  const cost = (name, label) => html`
    <label>
      ${label}
      <input
        inputmode="decimal"
        required
        value=${typed[name]}
        onInput=${({ target }) => setTyped((latest) => ({ ...latest, [name]: target.value }))}
      />
    </label>
  `;
  const note = `It predicts ${text(model.positive_class)} from a probability of ${number(model.threshold)} up.`;
  return html`
    <${Card} title="Threshold by cost" note=${note}>
      <div class="halves">
        <form class="stack" onSubmit=${find.submit}>
          <div class="fields">
            ${cost("false_negative", "Cost of missing one")} ${cost("false_positive", "Cost of a false alarm")}
          </div>
          <div class="row"><button class="primary" aria-busy=${find.busy}>Find the cheapest</button></div>
          <${Problem} error=${find.error} />
        </form>
        <div class="stack" role="status">
          ${find.result?.typed === typed && html`<${Comparison} model=${model} ...${find.result} />`}
        </div>
      </div>
    <//>
  `;
}
