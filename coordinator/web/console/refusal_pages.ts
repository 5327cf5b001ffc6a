import { type Content, markup } from "../../page/elements/markup.ts";
import { type Page, plainPage } from "../../page/page.ts";
import { LOGIN_PATH } from "../http/access.ts";
import { CONSOLE_STYLE } from "./frame.ts";
import { navigation } from "./navigation.ts";

const TITLES: Readonly<Record<number, string>> = {
  400: "That cannot be done",
  403: "Not allowed",
  404: "Not found",
  409: "Not possible yet",
};

function cardPage(title: string, content: Content, hasList: boolean): Page {
  const body = markup`<div class="card alone"><h1>${title}</h1>${content}</div>`;
  return plainPage(`${title} · tokenfleet`, String(body), {
    controls: hasList && navigation(),
    styles: [CONSOLE_STYLE],
    allow: ["form-action"],
  });
}

/** `next` is the address to return to, which the form posts along with the token. */
export function loginPage(wasWrong: boolean, next: string, hasList: boolean): Page {
  const form = markup`<p class="note">Ask whoever started this coordinator for its token.</p>
<form method="post" action="${LOGIN_PATH}"><input name="next" type="hidden" value="${next}">
<input name="user" value="tokenfleet" autocomplete="username" hidden>
<div class="field"><label for="token">Token (TOKENFLEET_WEB_TOKEN)</label>
<input id="token" name="token" type="password" autocomplete="current-password" required autofocus
aria-invalid="${String(wasWrong)}" aria-describedby="token-problem">
<p id="token-problem" class="problem">${wasWrong && "That is not the token."}</p></div>
<button class="primary">Sign in</button></form>`;
  return cardPage("Sign in", form, hasList);
}

/** What a browser gets where a program would get `{error}`. */
export function errorPage(status: number, sentence: string, hasList: boolean): Page {
  const content = markup`<p>${sentence}</p><p class="note">HTTP status ${status}</p>
<div class="row"><a class="button" href="/">${hasList ? "See all runs" : "See the run"}</a></div>`;
  return cardPage(TITLES[status] ?? "Something went wrong", content, hasList);
}
