/** The plots of where a model errs and of what it has learned. Only those that it has are offered. */

import { useState } from "preact/hooks";
import { html } from "../lib/html.js";
import { targetsOf } from "../lib/specs.js";
import { Select } from "../training/fields.js";
import { Plot } from "./plot.js";

function plotsOf({ classes, features, metrics, threshold, type }, targets, hasDataset) {
  const count = (...types) => (hasDataset ? features.filter((one) => types.includes(one.type)).length : 0);
  const numbers = count("number", "datetime");
  const hasMeans = classes || (targets === 1 && !("pinball" in metrics.train));
  return [
    numbers + count("category", "boolean") > 0 && ["effects", "Each feature's effect"],
    hasMeans && (metrics.test || metrics.validation) && ["calibration", "Calibration"],
    !classes && ["residuals", "Residuals"],
    numbers > 0 && (!classes || threshold !== null) && ["fitted_line", "Fitted line"],
    numbers > 1 && classes && ["decision_boundary", "Decision boundary"],
    /mlp|cnn|regression/.test(type) && ["weights", "First-layer weights"],
  ].filter(Boolean);
}

export function ReviewPlots({ model, job, dataset }) {
  const plots = plotsOf(model, targetsOf(model).length, dataset !== null);
  const [chosen, choose] = useState();
  const [name, label] = plots.find(([one]) => one === chosen) ?? plots[0] ?? [];
  if (!name) return null;
  return html`
    <div class="halves"><${Select} label="Plot" value=${name} choices=${plots} onChoose=${choose} /></div>
    <div class="large-plots"><${Plot} job=${job.id} name=${name} label=${label} /></div>
  `;
}
