/** A reply of `/predict`. */

import { Clipped } from "../components/labels.js";
import { Notices } from "../components/messages.js";
import { Tiles } from "../components/page.js";
import { Bar, Hidden, Table } from "../components/table.js";
import { number, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { targetsOf } from "../lib/specs.js";

const shown = (model, value) => (model.classes ? text(value) : number(value));
const ofTarget = (values, row, target) => [values[row]].flat()[target];

function OneRow({ model, answer: { predictions, classes, probabilities, lower, upper } }) {
  const tiles = targetsOf(model).map((name, at) => [
    name,
    shown(model, ofTarget(predictions, 0, at)),
    lower && `between ${number(ofTarget(lower, 0, at))} and ${number(ofTarget(upper, 0, at))}`,
  ]);
  const likeliest = classes
    ?.map((label, at) => [label, probabilities[0][at]])
    .sort(([, one], [, other]) => other - one);
  const columns = [
    ["Class", ([label]) => html`<${Clipped} text=${text(label)} />`],
    [html`<${Hidden}>Share<//>`, ([, share]) => html`<${Bar} share=${share} />`, "fills"],
    ["Probability", ([, share]) => percent(share), "number"],
  ];
  return html`
    <${Tiles} tiles=${tiles} />
    ${likeliest && html`<${Table} label="Probabilities" rows=${likeliest} columns=${columns} step=${10} />`}
  `;
}

function ManyRows({ model, answer: { predictions, classes, probabilities } }) {
  const columns = [
    ["Row", (_, row) => number(row + 1), "muted"],
    ...targetsOf(model).map((name, at) => [
      name,
      (_, row) => shown(model, ofTarget(predictions, row, at)),
      classes ? null : "number",
    ]),
    classes && ["Probability", (label, row) => percent(probabilities[row][classes.indexOf(label)]), "number"],
  ];
  return html`<${Table} label="Predictions" rows=${predictions} columns=${columns} step=${10} />`;
}

export function Answer({ model, answer }) {
  return html`
    <div class="stack answer">
      <${answer.predictions.length === 1 ? OneRow : ManyRows} model=${model} answer=${answer} />
      <${Notices} notices=${answer.warnings} />
    </div>
  `;
}
