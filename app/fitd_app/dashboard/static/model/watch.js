/** A model in use: the drift of its traffic and, for an alias, its log and its accuracy on outcomes. */

import { useState } from "preact/hooks";
import { ActionButton } from "../components/buttons.js";
import { DropZone } from "../components/drop-zone.js";
import { Clipped, IdLink } from "../components/labels.js";
import { Empty, Loaded, Notices, Problem } from "../components/messages.js";
import { Card, Tiles } from "../components/page.js";
import { Table } from "../components/table.js";
import { formOf, get, nullIfGone, post, put, remove, v1 } from "../lib/api.js";
import { counted, NONE, number } from "../lib/format.js";
import { html } from "../lib/html.js";
import { IDLE_MS, useAction, useLoaded } from "../lib/loading.js";
import { go, link } from "../lib/router.js";
import { leadingMetrics, METRICS, score } from "../lib/scores.js";
import { mayChange } from "../lib/session.js";

const FEWEST_ROWS = 20;
const WINDOWS = { 1: "Last 24 hours", 7: "Last 7 days", 30: "Last 30 days" };
const PERIODS = ["day", "week", "month"];

function verdict({ rows, features, prediction }) {
  const drifted = features.filter((one) => one.drifted).length;
  if (rows < FEWEST_ROWS) return `${counted(rows, "row")} so far; drift is judged from ${FEWEST_ROWS}.`;
  const inputs = drifted && `${drifted} of ${counted(features.length, "feature")}`;
  const moved = [inputs, prediction.drifted && "the predictions"].filter(Boolean);
  return `In ${counted(rows, "row")}, ${moved.join(" and ") || "nothing"} drifted.`;
}

function DriftReport(report) {
  if (!report.rows) return html`<${Empty} title="No predictions in this time">Drift shows once it is called.<//>`;
  const columns = [
    ["Column", (one) => (one === report.prediction ? html`<em>Predictions</em>` : html`<${Clipped} text=${one.name} />`)],
    ["Status", ({ drifted }) => (drifted ? html`<span class="status failed">drifted</span>` : "steady")],
    ["Distance", ({ distance }) => distance?.toFixed(2) ?? NONE, "number"],
    ["Clearest change", ({ change }) => change, "muted"],
  ];
  return html`
    <p class="lead">${verdict(report)}</p>
    <${Table} label="Drift" rows=${[report.prediction, ...report.features]} columns=${columns} step=${12} />
  `;
}

function Drift({ model }) {
  const [days, setDays] = useState("7");
  const since = () => new Date(Date.now() - days * 86_400_000).toISOString();
  const load = (_, signal) => get(v1(["models", model.id, "drift"], { since: since() }), signal);
  const state = useLoaded(`drift ${model.id} ${days}`, { load, every: () => IDLE_MS });
  const choice = html`
    <select aria-label="Time" value=${days} onChange=${(event) => setDays(event.target.value)}>
      ${Object.entries(WINDOWS).map(([value, label]) => html`<option value=${value}>${label}</option>`)}
    </select>
  `;
  return html`
    <${Card} title="Drift" note="What this model is asked, against what it was trained on." actions=${choice}>
      <${Loaded} state=${state}>${DriftReport}<//>
    <//>
  `;
}

function Scores({ metrics, promised, periods, models, unmatched_outcomes: unmatched }) {
  const message = `${counted(unmatched, "outcome")} found no earlier prediction with the same key.`;
  const notes = html`<${Notices} notices=${unmatched ? [{ message }] : []} />`;
  if (!metrics) return html`${notes}<${Empty} title="No outcomes yet">Add them below once they are known.<//>`;
  const names = leadingMetrics({ train: metrics });
  const interval = (name) => metrics.ci?.[name]?.map((end) => score(name, end)).join(" to ");
  const tiles = names.map((name) => [
    `${METRICS[name]}, live`,
    score(name, metrics[name]),
    html`
      ${interval(name) && html`<p>95% interval: ${interval(name)}.</p>`}
      ${promised?.[name] != null && html`<p>Training promised ${score(name, promised[name])}.</p>`}
    `,
  ]);
  const figures = [
    ["Rows", ({ rows }) => number(rows), "number"],
    ...names.map((name) => [METRICS[name], (one) => score(name, one.metrics[name]), "number"]),
  ];
  const byPeriod = [["From (UTC)", ({ start }) => start.slice(0, 10)], ...figures];
  const byModel = [["Model", ({ model }) => html`<${IdLink} section="models" id=${model} />`], ...figures];
  return html`
    ${notes}
    <${Tiles} tiles=${tiles} />
    <${Table} label="By period" rows=${[...periods].reverse()} columns=${byPeriod} step=${12} />
    ${models.length > 1 && html`<${Table} label="By model" rows=${[...models].reverse()} columns=${byModel} />`}
  `;
}

function Accuracy({ alias, log }) {
  const [period, setPeriod] = useState("week");
  // It reads the whole log, so it is asked again only when the outcomes have changed.
  const load = (_, signal) => get(v1(["aliases", alias.name, "performance"], { period }), signal);
  const state = useLoaded(`performance ${alias.name} ${period} ${log.outcomes}`, { load });
  const choice = html`
    <select aria-label="Period" value=${period} onChange=${(event) => setPeriod(event.target.value)}>
      ${PERIODS.map((one) => html`<option value=${one}>By ${one}</option>`)}
    </select>
  `;
  return html`
    <${Card} title="Live accuracy" note="Its answers, against what really happened." actions=${choice}>
      <${Loaded} state=${state}>${Scores}<//>
    <//>
  `;
}

function Log({ alias, model, log, onChange }) {
  const path = (...parts) => v1(["aliases", alias.name, ...parts]);
  const adding = useAction(async (file) => {
    const added = await post(path("outcomes"), formOf(file));
    onChange();
    return added;
  });
  async function makeDataset() {
    go(["datasets", (await post(path("log", "dataset"), {})).id]);
  }
  const erase = html`
    <${ActionButton}
      kind="danger"
      question=${`Stop the log of “${alias.name}”, and erase its requests and outcomes for good?`}
      perform=${() => remove(path("log")).then(onChange)}
    >
      Erase the log
    <//>
  `;
  const actions = html`
    ${log.outcomes > 0 && html`<${ActionButton} perform=${makeDataset}>Make a dataset<//>`} ${mayChange(alias) && erase}
  `;
  const troubles = [
    log.rows_without_key && `${counted(log.rows_without_key, "row")} came without “${log.key}”, so no outcome can join.`,
    log.rows_dropped && `${counted(log.rows_dropped, "row")} could not be kept.`,
  ];
  const note = `${counted(log.rows, "row")} and ${counted(log.outcomes, "outcome")}, kept for ${counted(log.days, "day")}.`;
  const hint = `A table with the columns ${[log.key, model.target].flat().join(", ")}`;
  return html`
    <${Card} title="Log" note=${note} actions=${actions}>
      <${Notices} notices=${troubles.filter(Boolean).map((message) => ({ message }))} />
      ${mayChange(alias) && html`<${DropZone} title="Add outcomes" hint=${hint} action=${adding} />`}
      <${Notices} notices=${adding.result?.warnings} />
    <//>
  `;
}

function StartLog({ alias, onChange }) {
  const start = useAction(async (form) => {
    await put(v1(["aliases", alias.name, "log"]), { key: form.get("key").trim(), days: Number(form.get("days")) });
    onChange();
  });
  const form = html`
    <form class="fields" onSubmit=${start.submit}>
      <label>Key column <input name="key" required placeholder="customer_id" autocomplete="off" /></label>
      <label>Days to keep <input name="days" type="number" required min="1" max="3650" defaultValue="30" /></label>
      <div class="at-foot"><button aria-busy=${start.busy}>Start the log</button></div>
    </form>
    <${Problem} error=${start.error} />
  `;
  const note = "To be scored on what really happens, the alias must keep its requests, each with a column that names it.";
  return html`
    <${Card} title="Live accuracy" note=${note}>
      ${mayChange(alias) ? form : html`<p class="muted">Its owner or an admin can start the log.</p>`}
    <//>
  `;
}

function Outcomes({ alias, model }) {
  const load = async (path, signal) => ({ log: await get(path, signal).catch(nullIfGone) });
  const state = useLoaded(v1(["aliases", alias.name, "log"]), { load, every: () => 3 * IDLE_MS });
  const shown = ({ log }) =>
    log
      ? html`<${Accuracy} alias=${alias} log=${log} /><${Log} ...${{ alias, model, log }} onChange=${state.reload} />`
      : html`<${StartLog} alias=${alias} onChange=${state.reload} />`;
  return html`<${Loaded} state=${state}>${shown}<//>`;
}

/** `name` is the id or alias by which the page was opened. */
export function Watch({ model, name, aliases }) {
  const alias = aliases.find((one) => one.name === name);
  const own = aliases.filter((one) => one.model === model.id);
  const links = own.map((one) => html` <a href=${link(["models", one.name], { tab: "watch" })}>${one.name}</a>`);
  const elsewhere = html`
    <${Card} title="Live accuracy">
      <p class="muted">${own.length ? html`It is kept for each alias:${links}` : "It needs an alias; see Deploy."}</p>
    <//>
  `;
  return html`
    <${Drift} model=${model} />
    ${alias ? html`<${Outcomes} key=${alias.name} alias=${alias} model=${model} />` : name === model.id && elsewhere}
  `;
}
