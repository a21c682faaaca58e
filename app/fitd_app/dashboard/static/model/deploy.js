import { DownloadButton } from "../components/buttons.js";
import { Code } from "../components/code.js";
import { Card } from "../components/page.js";
import { v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { token } from "../lib/session.js";
import { snippets } from "../lib/snippets.js";
import { isLinear } from "../lib/specs.js";
import { AliasCard } from "./aliases.js";
import { takesArrays, takesPictures } from "./file-form.js";

const FORMATS = {
  onnx: "The model with all its encoding, for ONNX Runtime.",
  fitd: "The whole model, to import into another fitd.",
  safetensors: "One plain network, as a PyTorch state dict.",
  keras: "One plain network, for Keras.",
  npz: "One plain network, as NumPy arrays.",
};

/** What reads text, or photos through a pretrained network, runs only in fitd. */
function hasFormat({ type, features, spec }, format) {
  const readsText = (spec?.preprocessing.text ?? "none") !== "none" && features.some((one) => one.type === "text");
  if (format === "fitd") return true;
  if (readsText || type === "picture" || spec?.preprocessing.pictures === "pretrained") return false;
  return format === "onnx" || type === "mlp" || isLinear(type);
}

function Exports({ model }) {
  const formats = Object.entries(FORMATS).filter(([format]) => hasFormat(model, format));
  return html`
    <${Card} title="Export">
      ${formats.map(
        ([format, use]) => html`
          <div class="row export">
            <${DownloadButton}
              path=${v1(["models", model.id, "export"], { format })}
              filename=${`${model.id}.${format}`}
            >
              ${format}
            <//>
            <p class="muted grows">${use}</p>
          </div>
        `,
      )}
    <//>
  `;
}

/** `name` is the id or alias by which the page was opened. */
export function Deploy({ model, name, mayRead, aliases, onChange }) {
  const ref = name === model.id ? (aliases.find((alias) => alias.model === model.id)?.name ?? name) : name;
  const filename = takesPictures(model) ? "picture.png" : takesArrays(model) ? "rows.npz" : "rows.csv";
  const rows = takesPictures(model) ? null : model.example.rows;
  const { curl, python } = snippets({ ref, rows, filename, needsToken: token() !== null });
  return html`
    <${Card} title="Call it" note=${token() && "Set FITD_TOKEN to a token first; the role predict is enough."}>
      <${Code} label="curl" text=${curl} />
      <${Code} label="Python" text=${python} />
    <//>
    ${
      mayRead &&
      html`
        <div class="halves">
          <${AliasCard} model=${model} aliases=${aliases} onChange=${onChange} />
          <${Exports} model=${model} />
        </div>
      `
    }
  `;
}
