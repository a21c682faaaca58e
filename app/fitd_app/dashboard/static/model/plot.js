import { Loaded } from "../components/messages.js";
import { Card } from "../components/page.js";
import { dataUrl, request, v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";

const load = async (path, signal) => dataUrl(await (await request(path, { signal })).blob());

/** One of a job's plots. As an image, an SVG can run nothing. */
export function Plot({ job, name, label }) {
  const state = useLoaded(v1(["jobs", job, "plots", `${name}.svg`]), { load });
  return html`
    <${Card}>
      <${Loaded} state=${state} busy="Drawing…">
        ${(source) => html`<img class="plot" src=${source} alt=${label} />`}
      <//>
    <//>
  `;
}
