import { useEffect, useRef, useState } from "preact/hooks";
import uPlot from "uplot";
import { counted, measured, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { Card } from "./page.js";

/** Middle tones, which suit both themes. */
export const COLOURS = [
  "#5b6cf0",
  "#ee7d2b",
  "#17a878",
  "#d9499a",
  "#1ba3cc",
  "#9b62e6",
  "#c39a10",
  "#e0504c",
  "#6f9c24",
  "#7d8798",
];
const GRID = { stroke: "#80889a29", width: 1 };
const AXIS = { stroke: "#7d8698", font: "12px Inter, system-ui, sans-serif", grid: GRID, ticks: { show: false } };
const [HEIGHT, DIGIT_WIDTH] = [300, 8]; // pixels
const [LEAST, MOST] = [1e-20, 1e20]; // uPlot finds no ticks far beyond these.
const WHOLE_STEPS = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

const longest = (curves) => Math.max(0, ...curves.map((curve) => curve.values.length));

function columnsOf(curves, logarithmic) {
  const epochs = Array.from({ length: longest(curves) }, (_, at) => at + 1);
  const drawn = (loss) => (loss == null ? null : Math.min(Math.max(loss, logarithmic ? LEAST : 0), MOST));
  return [epochs, ...curves.map(({ values }) => epochs.map((_, at) => drawn(values[at])))];
}

/** The value cut to one digit, plus `steps` in that digit. uPlot would round out to whole powers of ten. */
function roundEnd(value, steps) {
  const [digits, power] = (value ?? 1).toExponential().split("e");
  return Number(`${Math.floor(digits) + steps}e${power}`);
}

/** Away from the cursor, the legend gives each curve's last value. */
function optionsOf(latest, logarithmic, width) {
  const label = (value, values) => (logarithmic ? number(value) : measured(value, 10 * (values[1] - values[0])));
  const ticks = (_, values) => values.map((value) => (value === null ? "" : label(value, values)));
  const fitting = (_, labels) => 16 + DIGIT_WIDTH * Math.max(5, ...(labels ?? []).map((one) => one.length));
  const series = latest.current.map(({ label, colour }, curve) => ({
    label,
    stroke: colour,
    width: 1.75,
    points: { fill: colour, size: 4, space: 30 },
    value: (_plot, _drawn, _series, at) => number(latest.current[curve]?.values.at(at ?? -1)),
  }));
  const logScale = { distr: 3, range: (_, least, most) => [roundEnd(least, 0), roundEnd(most, 1)] };
  return {
    width,
    height: HEIGHT,
    scales: { x: { time: false }, y: logarithmic ? logScale : {} },
    axes: [
      { ...AXIS, incrs: WHOLE_STEPS, values: ticks, space: 70, size: 32 },
      { ...AXIS, values: ticks, size: fitting },
    ],
    series: [{ label: "Epoch", value: (_, epoch) => number(epoch ?? longest(latest.current)) }, ...series],
    cursor: { y: false },
  };
}

function Chart({ curves, logarithmic }) {
  const [holder, plot, latest] = [useRef(), useRef(), useRef()];
  latest.current = curves;
  useEffect(() => {
    const element = holder.current;
    plot.current = new uPlot(
      optionsOf(latest, logarithmic, element.clientWidth),
      columnsOf(curves, logarithmic),
      element,
    );
    const observer = new ResizeObserver(() => plot.current.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    return () => {
      observer.disconnect();
      plot.current.destroy();
    };
  }, [logarithmic, curves.map((curve) => curve.label).join()]);
  useEffect(() => {
    const { data, scales } = plot.current;
    const zoomed = scales.x.min > 1 || (scales.x.max != null && scales.x.max < data[0].length);
    plot.current.setData(columnsOf(curves, logarithmic), !zoomed);
  }, [curves.map((curve) => curve.values.length).join()]);
  return html`
    <div class="chart" ref=${holder} role="group" aria-label=${`Loss over ${counted(longest(curves), "epoch")}`} />
  `;
}

/** A curve is {label, colour, values}, with a value for each epoch. Under one `name`, curves may only grow. */
export function LossChart({ title = "Loss", name, curves, actions }) {
  const [logarithmic, setLogarithmic] = useState(false);
  const scale = html`
    <label class="check">
      <input type="checkbox" checked=${logarithmic} onChange=${() => setLogarithmic(!logarithmic)} />
      Log scale
    </label>
  `;
  return html`
    <${Card}
      title=${title}
      note="Drag to zoom; double-click to reset."
      actions=${html`${scale}${actions}`}
    >
      <${Chart} key=${name} curves=${curves} logarithmic=${logarithmic} />
    <//>
  `;
}
