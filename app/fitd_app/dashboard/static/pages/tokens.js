import { useState } from "preact/hooks";
import { ActionButton } from "../components/buttons.js";
import { Code } from "../components/code.js";
import { Ago, Clipped } from "../components/labels.js";
import { Listing } from "../components/listing.js";
import { Empty, Problem } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { byId, Hidden, Table } from "../components/table.js";
import { post, remove, v1 } from "../lib/api.js";
import { NONE } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { keepToken, me } from "../lib/session.js";

const ROLES = {
  predict: "may predict and read a model's description",
  train: "may also read and create everything, and change what it created",
  admin: "may do everything, and make and revoke tokens",
};
const FIRST = "From the first token on, every request needs one, for good. This tab will sign in with it. Go on?";

/** The first token closes the service, so it is an admin's, and this tab takes it. */
function NewToken({ onMade }) {
  const isFirst = me.name === null;
  const make = useAction(async (form) => {
    if (isFirst && !confirm(FIRST)) return null;
    const made = await post(v1(["tokens"]), { role: form.get("role"), name: form.get("name").trim() || null });
    if (isFirst) {
      keepToken(made.secret, false);
      me.name = made.name;
      dispatchEvent(new HashChangeEvent("hashchange")); // which draws the sidebar again
    }
    onMade();
    return made;
  });
  const roles = isFirst ? ["admin"] : Object.keys(ROLES);
  return html`
    <${Card} title="Make a token">
      <form class="row" onSubmit=${make.submit}>
        <input name="name" aria-label="Name" placeholder="Name, such as web-shop" maxlength="200" autocomplete="off" />
        <select name="role" aria-label="Role">
          ${roles.map((role) => html`<option key=${role} value=${role}>${role}: ${ROLES[role]}</option>`)}
        </select>
        <button class="primary" aria-busy=${make.busy}>Make token</button>
      </form>
      <${Problem} error=${make.error} />
      ${
        make.result &&
        html`<${Code} label=${`The secret of “${make.result.name}”, shown only now`} text=${make.result.secret} />`
      }
    <//>
  `;
}

function TokenTable({ tokens, onRevoked }) {
  const revoke = ({ id, name }) => html`
    <${ActionButton}
      kind="danger"
      label=${`Revoke ${name}`}
      question=${`Revoke “${name}”? ${name === me.name ? "You will be signed out." : "Its requests fail at once."}`}
      perform=${() => remove(v1(["tokens", id])).then(onRevoked)}
    >
      Revoke
    <//>
  `;
  const columns = [
    ["Name", ({ name }) => html`<${Clipped} text=${name} /> ${name === me.name && html`<span class="tag">you</span>`}`],
    ["Role", ({ role }) => role],
    ["Made", ({ created_at }) => html`<${Ago} time=${created_at} />`, "muted"],
    ["By", ({ created_by }) => created_by ?? NONE, "muted optional"],
    [html`<${Hidden}>Actions<//>`, revoke],
  ];
  return html`<${Table} label="Tokens" rows=${tokens} columns=${columns} keyOf=${byId} />`;
}

export function TokensPage({ query }) {
  const [changes, setChanges] = useState(0);
  const changed = () => setChanges((count) => count + 1);
  const who =
    me.name === null
      ? "fitd has no token yet. It answers only this machine, and everyone on it is an admin."
      : `You are signed in as “${me.name}”, with the role ${me.role}: it ${ROLES[me.role]}.`;
  const empty = html`<${Empty} title="No tokens yet">Make one for each person and each program.<//>`;
  return html`
    <${Page} title="Tokens">
      <p class="lead">${who}</p>
      ${
        me.role === "admin" &&
        html`
          <${NewToken} onMade=${changed} />
          <${Card}>
            <${Listing} key=${changes} section="tokens" query=${query} every=${() => null} empty=${empty}>
              ${(items) => html`<${TokenTable} tokens=${items} onRevoked=${changed} />`}
            <//>
          <//>
        `
      }
    <//>
  `;
}
