import { Clipped } from "../components/labels.js";
import { Card } from "../components/page.js";
import { number, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { judgedPart } from "../lib/scores.js";
import { Plot } from "./plot.js";

const MOST_CLASSES_IN_A_TABLE = 12;

function Row({ label, counts, own }) {
  const total = counts.reduce((sum, count) => sum + count, 0) || 1;
  return html`
    <tr>
      <th scope="row"><${Clipped} text=${text(label)} /></th>
      ${counts.map(
        (count, at) => html`
          <td class=${at === own ? "right" : count ? "wrong" : "muted"} style=${{ "--share": count / total }}>
            ${number(count)}
          </td>
        `,
      )}
    </tr>
  `;
}

/** Beyond a few classes, the job's plot picks out the most confused. */
export function Confusion({ model: { classes, metrics }, job }) {
  const part = judgedPart(metrics);
  const matrix = metrics[part].confusion_matrix;
  if (!matrix) return null;
  if (classes.length > MOST_CLASSES_IN_A_TABLE)
    return job && html`<${Plot} job=${job.id} name="confusion_matrix" label="Confusion matrix" />`;
  return html`
    <${Card} title="Confusion matrix" note=${`The ${part} rows: actual class down, predicted class across.`}>
      <div class="scrolls" tabindex="0">
        <table class="confusion" style=${{ "--classes": classes.length }} aria-label="Confusion matrix">
          <thead>
            <tr>
              <td />
              ${classes.map((label) => html`<th scope="col"><${Clipped} text=${text(label)} /></th>`)}
            </tr>
          </thead>
          <tbody>
            ${matrix.map((counts, at) => html`<${Row} label=${classes[at]} counts=${counts} own=${at} />`)}
          </tbody>
        </table>
      </div>
    <//>
  `;
}
