import { Code } from "../components/code.js";
import { Problem } from "../components/messages.js";
import { Card, Page } from "../components/page.js";
import { Brand } from "../components/sidebar.js";
import { request, v1 } from "../lib/api.js";
import { html } from "../lib/html.js";
import { useAction } from "../lib/loading.js";
import { keepToken, token } from "../lib/session.js";

/** `refusal` is the 401 that led here. The URL stays, so signing in opens the page that was asked for. */
export function SignInPage({ refusal, onSignedIn }) {
  const signIn = useAction(async (form) => {
    const secret = form.get("token").trim();
    if (!/^[ -~]+$/.test(secret))
      throw new Error("That is not a token: it holds other than plain letters, digits and signs.");
    await request(v1(["me"]), { secret });
    keepToken(secret, form.has("remember"));
    onSignedIn();
  });
  const unexpected = token() || refusal.code === "local_only";
  return html`
    <main class="sign-in">
      <${Brand} />
      <${Card}>
        <${Page} title="Sign in">
          <form class="stack" onSubmit=${signIn.submit}>
            <label>
              Token
              <input name="token" type="password" required autocomplete="current-password" />
            </label>
            <label class="check">
              <input name="remember" type="checkbox" />
              Remember it in this browser
            </label>
            <${Problem} error=${signIn.error ?? (unexpected && refusal)} />
            <button class="primary" aria-busy=${signIn.busy}>Sign in</button>
          </form>
        <//>
      <//>
      <${Code} label="To make a token, run this on the server" text="fitd token create --role admin" />
    </main>
  `;
}
