import { useRef } from "preact/hooks";
import { DownloadButton } from "../components/buttons.js";
import { DropZone } from "../components/drop-zone.js";
import { Card } from "../components/page.js";
import { ReadingOptions, readingOptions } from "../components/reading-options.js";
import { dataUrl, formOf, post, v1 } from "../lib/api.js";
import { counted } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { Answer } from "./answer.js";

const MOST_PREVIEWED_BYTES = 20e6; // A larger file's JSON answer could stall the tab.

export const takesArrays = (model) => model.features.some(({ type }) => type === "array");
export const takesPictures = ({ features }) => features.length === 1 && features[0].shape?.length > 1;

function Scored({ model, scored: { file, body, answer, picture } }) {
  const keep = takesArrays(model) ? null : "*";
  const size = answer ? counted(answer.predictions.length, answer.files ? "picture" : "row") : "too large to preview";
  const table = (format, label) => html`
    <${DownloadButton}
      path=${v1(["models", model.id, "predict"], { format, keep })}
      filename=${`predictions.${format}`}
      options=${{ method: "POST", body }}
    >
      ${label}
    <//>
  `;
  return html`
    <div class="stack">
      <div class="row">
        ${picture && html`<img class="thumbnail large" src=${picture} alt="The picture that was given" />`}
        <p class="grows">
          <strong>${file.name}</strong>
          ${
            !picture &&
            html`
              <span class="muted">
                ${" · "}${size}
              </span>
            `
          }
        </p>
        ${!picture && [table("csv", "CSV"), table("xlsx", "Excel")]}
      </div>
      ${answer && html`<${Answer} model=${model} answer=${answer} />`}
    </div>
  `;
}

export function FileForm({ model }) {
  const [form, dropped] = [useRef(), useRef()];
  const predict = useAction(async (file) => {
    dropped.current = file;
    const body = formOf(file, { options: readingOptions(form.current) });
    const picture = file.type.startsWith("image/") && (await dataUrl(file));
    const previewed = picture || file.size <= MOST_PREVIEWED_BYTES;
    return { file, body, picture, answer: previewed && (await post(v1(["models", model.id, "predict"]), body)) };
  });
  const [title, hint] = takesPictures(model)
    ? ["Drop a picture here, or choose one", "Or a .zip or .npz that holds many"]
    : ["Drop a file here, or choose one", "Any dataset format, with the model's columns"];
  return html`
    <${Card} title="Predict for a file" note="The file is not stored.">
      <form ref=${form} class="stack" onChange=${() => dropped.current && predict.run(dropped.current)}>
        <${DropZone} title=${title} hint=${hint} action=${predict} />
        <${ReadingOptions} error=${predict.error} />
      </form>
      <div role="status">
        ${predict.result && !predict.busy && html`<${Scored} model=${model} scored=${predict.result} />`}
      </div>
    <//>
  `;
}
