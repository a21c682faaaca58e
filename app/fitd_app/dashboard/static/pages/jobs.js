import { JobTable } from "../components/job-table.js";
import { Filters, Listing } from "../components/listing.js";
import { Empty } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { Hidden } from "../components/table.js";
import { html } from "../lib/html.js";
import { go, useRemembered } from "../lib/router.js";
import { MOST_COMPARED } from "./compare.js";

const STATUSES = ["queued", "running", "succeeded", "failed", "cancelled"];

export function JobsPage({ query }) {
  const filters = { status: query.get("status"), tag: query.get("tag"), dataset: query.get("dataset") };
  const [chosen, setChosen] = useRemembered("ticked", []);
  function tick({ id }) {
    const checked = chosen.includes(id);
    const onChange = () => setChosen(checked ? chosen.filter((one) => one !== id) : [...chosen, id]);
    const full = !checked && chosen.length === MOST_COMPARED;
    return html`
      <input type="checkbox" aria-label=${`Compare ${id}`} checked=${checked} disabled=${full} onChange=${onChange} />
    `;
  }
  const compare = html`
    <button class="primary" disabled=${chosen.length < 2} onClick=${() => go(["compare"], { job: chosen })}>
      ${chosen.length < 2 ? "Tick jobs to compare" : `Compare ${chosen.length} jobs`}
    </button>
  `;
  const empty = html`
    <${Empty} title="No jobs yet">
      <a href="#/datasets">Open a dataset</a> and pick the column to predict.
    <//>
  `;
  return html`
    <${Page} title="Jobs" actions=${compare}>
      <${Card}>
        <${Filters} section="jobs" filters=${filters}>
          <select
            aria-label="Status"
            value=${filters.status ?? ""}
            onChange=${({ target }) => go(["jobs"], { ...filters, status: target.value })}
          >
            <option value="">any status</option>
            ${STATUSES.map((status) => html`<option value=${status}>${status}</option>`)}
          </select>
        <//>
        <${Listing} section="jobs" query=${query} filters=${filters} empty=${empty}>
          ${(items) => html`
            <${JobTable}
              jobs=${items}
              first=${[html`<${Hidden}>Compare<//>`, tick, "narrow"]}
            />
          `}
        <//>
      <//>
    <//>
  `;
}
