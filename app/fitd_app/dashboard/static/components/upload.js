import { useRef } from "preact/hooks";
import { formOf, post, v1 } from "../lib/api.js";
import { EXAMPLES, exampleFile } from "../lib/examples.js";
import { counted } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { go } from "../lib/router.js";
import { begin, freeName } from "../lib/uploading.js";
import { DropZone } from "./drop-zone.js";
import { Problem } from "./messages.js";
import { Card } from "./page.js";

export function Upload() {
  const holder = useRef(); // It is empty once the user has gone to another page.
  const read = useAction(async (file) => {
    await begin(file);
    if (holder.current) go(["upload"]);
  });
  const generate = useAction(async (file) => {
    const dataset = await post(v1(["datasets"]), formOf(file, { name: await freeName(file) }));
    if (holder.current) go(["datasets", dataset.id]);
  });
  return html`
    <${Card} title="Train on a file">
      <div ref=${holder} class="upload">
        <div class="stack">
          <${DropZone}
            title="Drop a file here, or choose one"
            hint="CSV, Excel, Parquet, JSON, .npz, or a .zip of pictures in class folders"
            action=${read}
          />
        </div>
        <div class="examples">
          <p class="muted">Or take a generated example</p>
          ${EXAMPLES.map(
            (example) => html`
              <button type="button" aria-busy=${generate.busy} onClick=${() => generate.run(exampleFile(example))}>
                ${example.title}
                <span class="muted">${example.kind}, ${counted(example.rows, "row")}</span>
              </button>
            `,
          )}
          <${Problem} error=${generate.error} />
        </div>
      </div>
    <//>
  `;
}
