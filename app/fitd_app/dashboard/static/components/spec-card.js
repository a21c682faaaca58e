import { text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { flattened } from "../lib/specs.js";
import { Code } from "./code.js";
import { Card } from "./page.js";

const LONGEST_VALUE = 300;

export function optionText(value) {
  const whole = Array.isArray(value) ? value.map(text).join(", ") : text(value);
  return whole.length > LONGEST_VALUE ? `${whole.slice(0, LONGEST_VALUE)}…` : whole;
}

export function SpecCard({ spec }) {
  return html`
    <${Card} title="Spec" note="Posting it again repeats the work.">
      <dl class="options">
        ${flattened(spec).map(
          ([path, value]) => html`
            <div>
              <dt>${path}</dt>
              <dd>${optionText(value)}</dd>
            </div>
          `,
        )}
      </dl>
      <details>
        <summary>As JSON</summary>
        <${Code} label="spec.json" text=${JSON.stringify(spec, null, 2)} />
      </details>
    <//>
  `;
}
