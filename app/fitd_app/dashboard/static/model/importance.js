import { Clipped } from "../components/labels.js";
import { Loaded } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Bar, Hidden, Table } from "../components/table.js";
import { v1 } from "../lib/api.js";
import { counted, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { METRICS } from "../lib/scores.js";

function Ranking({ features, metric, rows, held_out }) {
  const columns = [
    ["Feature", ({ name }) => html`<${Clipped} text=${name} />`],
    [
      html`<${Hidden}>Share of the largest<//>`,
      ({ importance }) => html`<${Bar} share=${importance / features[0].importance} />`,
      "fills",
    ],
    [`${METRICS[metric]} rises by`, ({ importance }) => number(importance), "number"],
    ["±", ({ std }) => number(std), "number muted"],
  ];
  return html`
    <${Table} label="Importance" rows=${features} columns=${columns} step=${15} />
    <p class="muted">On ${counted(rows, "row")} that the model ${held_out ? "did not train on" : "was fitted on"}.</p>
  `;
}

export function Importance({ model }) {
  const state = useLoaded(v1(["models", model.id, "importance"]));
  if (state.error?.status === 409) return null; // Its dataset went before anyone asked.
  return html`
    <${Card} title="Importance" note="How much worse the model gets when one column is shuffled.">
      <${Loaded} state=${state} busy="Shuffling each column…">${Ranking}<//>
    <//>
  `;
}
