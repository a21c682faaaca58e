import { useRef } from "preact/hooks";
import { formOf, get, nullIfGone, post, v1 } from "../lib/api.js";
import { EXAMPLES, exampleFile } from "../lib/examples.js";
import { counted } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { go } from "../lib/router.js";
import { DropZone } from "./drop-zone.js";
import { Card } from "./page.js";
import { ReadingOptions, readingOptions } from "./reading-options.js";

/** A name that is taken stays where it is, since someone's scheduled jobs may train on it. */
async function freeName(file) {
  const stem =
    file.name
      .replace(/(\.\w+)?(\.gz)?$/, "")
      .replace(/^(ds_(?=\w{20}$)|[.\s]+)/, "")
      .slice(0, 150)
      .toWellFormed() || "data";
  const taken = await get(v1(["datasets", stem])).catch(nullIfGone);
  return taken ? `${stem} ${new Date().toLocaleString("sv")}` : stem; // Swedish writes 2024-01-31 12:00:00.
}

export function Upload() {
  const form = useRef();
  const upload = useAction(async (file, options = readingOptions(form.current)) => {
    const dataset = await post(v1(["datasets"]), formOf(file, { name: await freeName(file), options }));
    if (form.current) go(["datasets", dataset.id]); // unless the user has gone to another page meanwhile
  });
  return html`
    <${Card} title="Train on a file">
      <form ref=${form} class="upload">
        <div class="stack">
          <${DropZone}
            title="Drop a file here, or choose one"
            hint="CSV, Excel, Parquet, JSON, .npz, or a .zip of pictures in class folders"
            action=${upload}
          />
          <${ReadingOptions} />
        </div>
        <div class="examples">
          <p class="muted">Or take a generated example</p>
          ${EXAMPLES.map(
            (example) => html`
              <button type="button" onClick=${() => upload.run(exampleFile(example), "{}")}>
                ${example.title}
                <span class="muted">${example.kind}, ${counted(example.rows, "row")}</span>
              </button>
            `,
          )}
        </div>
      </form>
    <//>
  `;
}
