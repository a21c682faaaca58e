/** A reply of `/predict`. */

import { Clipped } from "../components/labels.js";
import { Notices } from "../components/messages.js";
import { Tiles } from "../components/page.js";
import { Bar, Hidden, Table } from "../components/table.js";
import { measured, number, percent, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { judgedPart } from "../lib/scores.js";
import { targetsOf } from "../lib/specs.js";
import { Reasons } from "./reasons.js";

/** A number gets as many digits as the model's usual error leaves meaningful. */
function shown({ classes, metrics }, target, value) {
  const scores = metrics[judgedPart(metrics)];
  return classes ? text(value) : measured(value, (scores.targets?.[target] ?? scores).mae);
}

const ofTarget = (values, row, target) => [values[row]].flat()[target];

function OneRow({ model, answer: { predictions, classes, probabilities, lower, upper } }) {
  const tiles = targetsOf(model).map((name, at) => {
    const first = (values) => shown(model, name, ofTarget(values, 0, at));
    return [name, first(predictions), lower && `between ${first(lower)} and ${first(upper)}`];
  });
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

function ManyRows({ model, answer: { predictions, classes, probabilities, files } }) {
  const columns = [
    files ? ["File", (_, row) => files[row], "wraps"] : ["Row", (_, row) => number(row + 1), "muted"],
    ...targetsOf(model).map((name, at) => [
      name,
      (_, row) => shown(model, name, ofTarget(predictions, row, at)),
      classes ? null : "number",
    ]),
    classes && ["Probability", (label, row) => percent(probabilities[row][classes.indexOf(label)]), "number"],
  ];
  return html`<${Table} label="Predictions" rows=${predictions} columns=${columns} step=${10} />`;
}

export function Answer({ model, answer }) {
  return html`
    <div class="stack answer">
      <${answer.predictions.length === 1 && !answer.files ? OneRow : ManyRows} model=${model} answer=${answer} />
      <${Reasons} model=${model} answer=${answer} />
      <${Notices} notices=${answer.warnings} />
    </div>
  `;
}
