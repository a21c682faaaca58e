import { useEffect, useRef } from "preact/hooks";
import { v1 } from "../lib/api.js";
import { number, text } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useLoaded } from "../lib/loading.js";
import { Clipped } from "./labels.js";
import { Loaded } from "./messages.js";
import { Card } from "./page.js";
import { Table } from "./table.js";

const ROWS = 10;
const MOST_COLUMNS = 60;

/** `pixels` is [height][width], with or without channels. */
function Thumbnail({ pixels, white }) {
  const canvas = useRef();
  const [height, width] = [pixels.length, pixels[0].length];
  useEffect(() => {
    const rgba = pixels.flat().flatMap((pixel) => {
      const [red, green = red, blue = red] = [pixel].flat().map((value) => (255 * value) / white);
      return [red, green, blue, 255];
    });
    canvas.current.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(rgba), width), 0, 0);
  }, [pixels]);
  return html`
    <canvas class="thumbnail" ref=${canvas} width=${width} height=${height} role="img" aria-label="A picture" />
  `;
}

function cell({ type, shape, reading }, value) {
  if (value === null) return html`<span class="muted">missing</span>`;
  if (type !== "array") return html`<${Clipped} text=${text(value)} />`;
  if (reading.white && shape.length > 1 && (shape[2] ?? 1) <= 4)
    return html`<${Thumbnail} pixels=${value} white=${reading.white} />`;
  const elements = value.flat(Infinity);
  return `[${elements.slice(0, 4).map(number).join(", ")}${elements.length > 4 ? ", …" : ""}]`;
}

/** One row's value of a column. */
export function Cell({ dataset, column, row }) {
  const state = useLoaded(v1(["datasets", dataset.id, "rows"], { offset: row, limit: 1 }));
  return html`<${Loaded} state=${state}>${({ rows }) => cell(column, rows[0][column.name])}<//>`;
}

/** `state` holds {rows}, as `useLoaded` gives it. */
export function RowsCard({ columns, state }) {
  const shown = columns.slice(0, MOST_COLUMNS).map((column) => {
    return [
      html`<${Clipped} text=${column.name} />`,
      (row) => cell(column, row[column.name]),
      column.type === "number" ? "number" : null,
    ];
  });
  const cut = columns.length > MOST_COLUMNS ? `, in the first ${MOST_COLUMNS} columns` : "";
  return html`
    <${Card} title="First rows" note=${`As fitd read them${cut}.`}>
      <${Loaded} state=${state}>
        ${({ rows }) => html`<${Table} label="First rows" rows=${rows} columns=${shown} />`}
      <//>
    <//>
  `;
}

export function FirstRows({ dataset }) {
  const state = useLoaded(v1(["datasets", dataset.id, "rows"], { limit: ROWS }));
  return html`<${RowsCard} columns=${dataset.columns} state=${state} />`;
}
