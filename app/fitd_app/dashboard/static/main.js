import { render } from "preact";
import { useEffect, useErrorBoundary, useState } from "preact/hooks";
import { Empty, Loaded, Problem } from "./components/messages.js";
import { News } from "./components/news.js";
import { Page } from "./components/page.js";
import { Sidebar } from "./components/sidebar.js";
import { get, v1 } from "./lib/api.js";
import { html } from "./lib/html.js";
import { useLoaded } from "./lib/loading.js";
import { useLocation } from "./lib/router.js";
import { mayRead, me, onRefusal } from "./lib/session.js";
import { ComparePage } from "./pages/compare.js";
import { DatasetPage } from "./pages/dataset.js";
import { DatasetsPage } from "./pages/datasets.js";
import { HomePage } from "./pages/home.js";
import { JobPage } from "./pages/job.js";
import { JobsPage } from "./pages/jobs.js";
import { ModelPage } from "./pages/model.js";
import { ModelsPage } from "./pages/models.js";
import { SignInPage } from "./pages/sign-in.js";
import { SweepPage } from "./pages/sweep.js";
import { SweepsPage } from "./pages/sweeps.js";
import { TokensPage } from "./pages/tokens.js";
import { UploadPage } from "./pages/upload.js";
import { WorkersPage } from "./pages/workers.js";

/** For each first part of a path: its page without an id, and with one. */
const PAGES = new Map([
  ["", [HomePage]],
  ["upload", [UploadPage]],
  ["datasets", [DatasetsPage, DatasetPage]],
  ["jobs", [JobsPage, JobPage]],
  ["compare", [ComparePage]],
  ["sweeps", [SweepsPage, SweepPage]],
  ["models", [ModelsPage, ModelPage]],
  ["workers", [WorkersPage]],
  ["tokens", [TokensPage]],
]);

function NoPage() {
  return html`
    <${Page} title="Not found">
      <${Empty} title="There is no such page"><a href="#/">Go to the overview</a><//>
    <//>
  `;
}

function Routed({ section, id, query }) {
  const [error] = useErrorBoundary(reportError);
  if (error) return html`<${Page} title="This page failed"><${Problem} error=${error} /><//>`;
  if (!mayRead() && !["models", "tokens"].includes(section)) return html`<${ModelsPage} query=${query} />`;
  return html`<${PAGES.get(section)?.[id ? 1 : 0] ?? NoPage} id=${id} query=${query} />`;
}

function App() {
  const { section, id, query } = useLocation();
  const [refusal, setRefusal] = useState(null);
  useEffect(() => onRefusal(setRefusal), []);
  const identity = useLoaded(refusal ? null : v1(["me"]), {
    load: async (path, signal) => Object.assign(me, await get(path, signal)),
  });
  if (refusal) return html`<${SignInPage} refusal=${refusal} onSignedIn=${() => setRefusal(null)} />`;
  if (!identity.data) return html`<main class="sign-in"><${Loaded} state=${identity} /></main>`;
  return html`
    <div class="shell">
      <button class="skip" onClick=${() => document.querySelector("h1")?.focus()}>Skip to the page</button>
      <${Sidebar} section=${{ compare: "jobs", upload: "datasets" }[section] ?? section} />
      <main>
        <${News} section=${section} id=${id} />
        <${Routed} key=${`${section}/${id}`} section=${section} id=${id} query=${query} />
      </main>
    </div>
  `;
}

// A file that misses the drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(type, (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
}
render(html`<${App} />`, document.getElementById("app"));
