import { html } from "../lib/html.js";
import { link } from "../lib/router.js";
import { forgetToken, mayRead, me, token } from "../lib/session.js";
import { Icon } from "./icon.js";

const SECTIONS = {
  "": "Overview",
  datasets: "Datasets",
  jobs: "Jobs",
  sweeps: "Sweeps",
  models: "Models",
  workers: "Workers",
};
const THEME = "fitd-theme";
const root = document.documentElement;
root.dataset.theme = localStorage.getItem(THEME) ?? "";

/** A choice that agrees with the system is not kept, so the page follows the system again. */
function switchTheme() {
  const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
  root.dataset.theme = root.dataset.theme === other ? "" : other;
  localStorage.setItem(THEME, root.dataset.theme);
}

function signOut() {
  forgetToken();
  location.reload();
}

export const Brand = () => html`
  <a class="brand" href="#/">
    <img src="dashboard/icon.svg" alt="" />
    fitd
  </a>
`;

export function Sidebar({ section }) {
  const sections = Object.entries(SECTIONS).filter(([name]) => mayRead() || name === "models");
  return html`
    <header class="sidebar">
      <${Brand} />
      <nav aria-label="Sections">
        ${sections.map(
          ([name, label]) => html`
            <a href=${link([name])} aria-current=${name === section ? "page" : null}>
              <${Icon} name=${name || "overview"} />
              <span>${label}</span>
            </a>
          `,
        )}
      </nav>
      <div class="tools">
        <a href=${link(["tokens"])} aria-current=${section === "tokens" ? "page" : null}>
          <${Icon} name="token" />
          <span class="clipped">${me.name === null ? "Tokens" : `${me.name} (${me.role})`}</span>
        </a>
        <a href="docs">
          <${Icon} name="docs" />
          <span>API reference</span>
        </a>
        <button onClick=${switchTheme}>
          <${Icon} name="theme" />
          <span>Light or dark</span>
        </button>
        ${
          token() &&
          html`
            <button onClick=${signOut}>
              <${Icon} name="leave" />
              <span>Sign out</span>
            </button>
          `
        }
      </div>
    </header>
  `;
}
