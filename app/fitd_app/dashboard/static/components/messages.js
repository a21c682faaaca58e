/** What is shown in place of data, or beside it. */

import { html } from "../lib/html.js";

/** fitd's sentences put names of fields between backticks. */
const sentence = (message) =>
  message.split(/`([^`]+)`/).map((part, at) => (at % 2 ? html`<code>${part}</code>` : part));

export const Problem = ({ error }) =>
  error && html`<p class="message problem" role="alert">${sentence(error.message)}</p>`;
export const Busy = ({ children = "Loading…" }) => html`<p class="busy" role="status">${children}</p>`;
export const Empty = ({ title, children }) => html`
  <div class="empty">
    <strong>${title}</strong>
    <div>${children}</div>
  </div>
`;

const noticeList = (notices, kind) =>
  notices.length > 0 &&
  html`
    <ul class="message ${kind}" aria-label=${`${kind}s`}>
      ${notices.map((notice) => html`<li title=${notice.code}>${sentence(notice.message)}</li>`)}
    </ul>
  `;

/** Routine notices stand apart from warnings, as notes. */
export function Notices({ notices, kind = "warning" }) {
  const having = (routine) => (notices ?? []).filter((notice) => Boolean(notice.routine) === routine);
  return html`${noticeList(having(false), kind)}${noticeList(having(true), "note")}`;
}

export const Summary = ({ text }) => text && html`<p class="card lead">${text}</p>`;

/** `children` is a function of the data that `useLoaded` gave. */
export function Loaded({ state: { data, error }, busy, children }) {
  const told = error?.passing ? { message: `${error.message} Trying again…` } : error;
  return html`
    <${Problem} error=${told} />
    ${data === undefined ? !error && html`<${Busy}>${busy}<//>` : children(data)}
  `;
}
