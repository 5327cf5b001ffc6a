import { markup } from "../../page/elements/markup.ts";
import { type Page, plainPage } from "../../page/page.ts";
import { banner } from "../../page/view.ts";
import { LOGIN_PATH } from "../http/access.ts";

/** `next` is the address to return to, which the form posts along with the token. */
export function loginPage(wasWrong: boolean, next: string): Page {
  const sentence = wasWrong ? "That is not the token." : "This dashboard needs its token.";
  const extra = markup`<form method="post" action="${LOGIN_PATH}">
<input name="next" type="hidden" value="${next}">
<input name="user" value="tokenfleet" autocomplete="username" hidden><label>TOKENFLEET_WEB_TOKEN
<input name="token" type="password" autocomplete="current-password" required autofocus></label> <button>Sign in</button></form>`;
  const body = banner({ word: "locked", tone: wasWrong ? "bad" : "plain", sentence, extra });
  return plainPage("Sign in · tokenfleet", String(body), { allow: ["form-action"] });
}

/** What a browser gets where a program would get `{error}`. */
export function errorPage(status: number, sentence: string): Page {
  const body = banner({ word: String(status), tone: "bad", sentence });
  return plainPage(`${status} · tokenfleet`, String(body));
}
