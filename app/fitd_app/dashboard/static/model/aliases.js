import { ActionButton } from "../components/buttons.js";
import { Ago, Clipped, IdLink } from "../components/labels.js";
import { Notices, Problem } from "../components/messages.js";
import { Card } from "../components/page.js";
import { Hidden, Table } from "../components/table.js";
import { get, post, put, remove, v1 } from "../lib/api.js";
import { shortId } from "../lib/format.js";
import { html } from "../lib/html.js";
import { IDLE_MS, useAction, useLoaded } from "../lib/loading.js";
import { link } from "../lib/router.js";
import { mayChange } from "../lib/session.js";
import { tell } from "../lib/shared.js";

/** The API cannot filter aliases by model. */
async function allAliases(_, signal) {
  const aliases = [];
  for (let cursor; cursor !== null;) {
    const page = await get(v1(["aliases"], { limit: 1000, cursor }), signal);
    aliases.push(...page.items);
    cursor = page.next;
  }
  return aliases;
}

export const useAliases = (wanted = true) =>
  useLoaded(wanted ? "aliases" : null, { load: allAliases, every: () => 3 * IDLE_MS });

export function AliasLinks({ aliases, model }) {
  const own = aliases.filter((alias) => alias.model === model.id);
  return own.map(({ name }) => html`<a class="tag alias" href=${link(["models", name])}>${name}</a>`);
}

/** A rollback takes away the row, or the page's model, so its warnings are told apart from both. */
export function AliasTable({ aliases, onChange }) {
  async function rollBack(name) {
    tell(...(await post(v1(["aliases", name, "rollback"]))).warnings);
    onChange();
  }
  const actions = ({ name, model, previous }) => html`
    <div class="row tight ends">
      ${
        previous &&
        html`
          <${ActionButton}
            label=${`Roll back ${name}`}
            question=${`Return “${name}” from ${shortId(model)} to ${shortId(previous)}, for all callers at once?`}
            perform=${() => rollBack(name)}
          >
            Roll back
          <//>
        `
      }
      <${ActionButton}
        kind="danger"
        label=${`Remove ${name}`}
        question=${`Remove “${name}”? Requests that use it will fail.`}
        perform=${() => remove(v1(["aliases", name])).then(onChange)}
      >
        Remove
      <//>
    </div>
  `;
  const columns = [
    ["Alias", ({ name }) => html`<a href=${link(["models", name])}><${Clipped} text=${name} /></a>`],
    ["Model", ({ model }) => html`<${IdLink} section="models" id=${model} />`],
    [
      "Moved",
      ({ history: [last] }) =>
        last &&
        html`
          <${Ago} time=${last.moved_at} />
          , by ${last.moved_by ?? `a ${last.reason}`}
        `,
      "muted optional",
    ],
    [html`<${Hidden}>Actions<//>`, (alias) => mayChange(alias) && actions(alias)],
  ];
  return (
    aliases.length > 0 &&
    html`<${Table} label="Aliases" rows=${aliases} columns=${columns} keyOf=${({ name }) => name} step=${10} />`
  );
}

export function AliasCard({ model, aliases, onChange }) {
  const point = useAction(async (form) => {
    const name = form.get("alias").trim();
    if (/^\.{0,2}$|\//.test(name)) throw new Error("An alias stands in a URL, so it needs a name with no slash.");
    const now = (await allAliases()).find((alias) => alias.name === name)?.model;
    if (now && now !== model.id && !confirm(`“${name}” serves ${shortId(now)} now. Move it to this model?`)) return;
    const moved = await put(v1(["aliases", name]), { model: model.id });
    onChange();
    return moved;
  });
  const own = aliases.filter((alias) => alias.model === model.id);
  return html`
    <${Card} title="Aliases" note="A name that callers use in place of the id, and that can move to a better model.">
      <${AliasTable} aliases=${own} onChange=${onChange} />
      <form class="row" onSubmit=${point.submit}>
        <input
          name="alias"
          class="grows"
          required
          aria-label="Alias"
          placeholder="production"
          list="aliases"
          autocomplete="off"
        />
        <datalist id="aliases">
          ${aliases.filter(mayChange).map(({ name }) => html`<option value=${name} />`)}
        </datalist>
        <button aria-busy=${point.busy}>Point it at this model</button>
      </form>
      <${Problem} error=${point.error} />
      <${Notices} notices=${point.result?.warnings} />
    <//>
  `;
}
