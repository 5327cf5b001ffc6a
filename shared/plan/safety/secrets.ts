import { percentDecoded } from "../../address.ts";
import { isPlainWord } from "../../secret_search.ts";
import { REDACTED } from "../../text.ts";
import { type KeyPath, mapTexts, type MarkedText, textsOf } from "../values/marks.ts";
import { agentPlanSchema, type Plan, planSchema } from "../schema.ts";
import { sloHeaderName } from "../server_section.ts";
import { secretPairs, shownQuery } from "../values/server_url.ts";
import { namesCredential } from "../values/credentials.ts";
import { workloadsOf } from "../workloads.ts";

const LOGIN_COOKIE = /sess|sid$|auth|token|jwt|[cx]srf/i;
const FORMAT_HEADER = /^(accept(-\w+)?|content-(type|encoding)|connection|cache-control)$/i;
const URL_PARTS = /^(https?:\/\/)(?:([^/?#]*)@)?([^?#]*)(?:\?([^#]*))?(.*)$/is;

// Blanking every "1" or "true" would garble each message that holds one, and hide nothing.
const SHORTEST_CREDENTIAL = 4;
const SHORTEST_OTHER_VALUE = 8;

type Kind = "credential" | "header" | "public";

/** A header that several workloads send is public only if it holds a goal in all of them. */
function isSloHeader(plan: Plan, [section, index]: KeyPath, name: string): boolean {
  return workloadsOf(plan).filter((_, at) => section !== "workloads" || at === index)
    .every(({ plan: { api } }) =>
      [sloHeaderName(api, "ttft"), sloHeaderName(api, "tpot")].includes(name.toLowerCase())
    );
}

function kindOf(plan: Plan, { mark, path, below }: MarkedText): Kind {
  if (mark === "secret" || mark === "server_secret") return "credential";
  if (mark === "body") return below.some(namesCredential) ? "credential" : "public";
  if (mark !== "headers" || isSloHeader(plan, path, String(below[0]))) return "public";
  return below.some(namesCredential) ? "credential" : "header";
}

function base64Of(text: string): string {
  return btoa(String.fromCharCode(...new TextEncoder().encode(text)));
}

/** USER:PASSWORD and the secret half of it. Some services take a key as the user. */
function secretsInLogin(login: string): string[] {
  const [, user = "", password = ""] = /^([^:]*):?(.*)$/s.exec(login)!;
  return [
    login,
    password || user,
    ...user.length < SHORTEST_OTHER_VALUE || isPlainWord(user) ? [] : [user],
  ];
}

function secretsInUrl(text: string): string[] {
  const [, , login = "", , query = ""] = URL_PARTS.exec(text) ?? [];
  const pairs = secretPairs(query);
  const values = pairs.map((pair) => pair.slice(pair.indexOf("=") + 1))
    .filter((value) => value.length >= SHORTEST_OTHER_VALUE);
  const sent = login && base64Of(percentDecoded(login.includes(":") ? login : `${login}:`));
  return [...secretsInLogin(login), sent, pairs.join("&"), ...pairs, ...values]
    .flatMap((part) => [part, percentDecoded(part)]);
}

function secretsInBasic(encoded: string): string[] {
  try {
    const bytes = Uint8Array.from(atob(encoded), (character) => character.charCodeAt(0));
    return secretsInLogin(new TextDecoder().decode(bytes));
  } catch {
    return [];
  }
}

/** The values in `a=1; b=2` or `a="1", b="2"`, but for settings such as `lang=en`. */
function secretsInPairs(text: string): string[] {
  return [...text.matchAll(/(?<![^\s;,])([^\s;,=]+) *= *(?:"([^"]*)"|([^\s;,]*))/g)]
    .flatMap(([, name = "", quoted, value = quoted ?? ""]) => {
      if (namesCredential(name) || LOGIN_COOKIE.test(name)) return [value];
      const looksRandom = /^(?=.*\d)(?=.*[a-z]).{6}/i.test(value);
      const isWord = /^[A-Z]?[a-z]{1,9}$/.test(value);
      return looksRandom || (value.length >= SHORTEST_OTHER_VALUE && !isWord) ? [value] : [];
    });
}

/** A server that rejects a header tends to quote only the part that it looked at. */
function secretsIn({ text, mark, below }: MarkedText, kind: Kind): string[] {
  if (kind === "public") return secretsInUrl(text);
  if (mark === "headers" && FORMAT_HEADER.test(String(below[0]))) return [];
  if (kind === "header" && text.length < SHORTEST_OTHER_VALUE) return [];
  const whole = text.trim();
  const [, scheme = "", token = ""] = /^([\w-]+) +(\S+)$/.exec(whole) ?? [];
  const hasScheme = kind === "credential" || /^(bearer|basic|token)$/i.test(scheme);
  return [
    whole,
    hasScheme ? token : "",
    ...scheme.toLowerCase() === "basic" ? secretsInBasic(token) : [],
    ...secretsInPairs(whole),
  ];
}

function secretsWhere(
  plan: Plan,
  schema: typeof planSchema,
  isWanted: (secret: string, kind: Kind) => boolean,
): string[] {
  const found = textsOf(schema, plan).flatMap((it) => {
    const kind = kindOf(plan, it);
    return secretsIn(it, kind).filter((secret) => isWanted(secret, kind));
  });
  return [...new Set(found)].filter((secret) => secret.length >= SHORTEST_CREDENTIAL);
}

/** The texts to remove from any message, with `redact`. */
export function secretsOf(plan: Plan, schema = planSchema): string[] {
  return secretsWhere(plan, schema, () => true);
}

/** Those to remove from what a model wrote, which may well hold "none", "EMPTY" or "research". */
export function secretsInProse(plan: Plan): string[] {
  return secretsWhere(
    plan,
    planSchema,
    (secret, kind) =>
      !isPlainWord(secret) || (kind === "credential" && secret.length >= SHORTEST_OTHER_VALUE),
  );
}

function redactUrl(text: string): string {
  const [whole, scheme, login, place, query, fragment] = URL_PARTS.exec(text) ?? [];
  if (whole === undefined || (!login && !query)) return text;
  return `${scheme}${login ? `${REDACTED}@` : ""}${place}${
    query ? `?${shownQuery(query)}` : ""
  }${fragment}`;
}

/** The plan as it may be saved. It runs again once the secrets are filled in. */
export function redactPlan(plan: Plan, schema = planSchema): Plan {
  return mapTexts(schema, plan, (found) => {
    if (found.text !== "" && kindOf(plan, found) !== "public") return REDACTED;
    // What is left of ${NAME} by now is literal, and must stay so when the file is read back.
    return redactUrl(found.text).replace(/\$\{\w+\}/g, (literal) => `$${literal}`);
  });
}

/** The plan without what only the coordinator uses. Agents keep the server's key and headers. */
export function planForAgents(plan: Plan, schema = agentPlanSchema): Plan {
  const { metrics: _metrics, storage: _storage, ...needed } = mapTexts(
    schema,
    plan,
    ({ text, mark }) => mark === "secret" || mark === "service_url" ? undefined : text,
  );
  return schema.parse(needed);
}
