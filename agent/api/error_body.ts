// Many gateways and hosted APIs report an error under status 200, each in a shape of its own.
import { isMap } from "../../shared/collections.ts";
import type { JsonMap } from "../../shared/json.ts";

const WORDS = /^(err(or)?_?|status_?)?(message|msg|description)$|^(error|detail|reason)$/i;
const CODE = /^(err(or)?_?|status_?|ret_?)?code$|^(status|errno|ret)$/i;
const ALL_IS_WELL = /^(0|200|ok|success|)$/i;
/** Where an error may be nested, in the order in which to look. */
const WRAPPERS = ["error", "Error", "errors", "base_resp", "header", "Response", "detail"];
const MAX_DEPTH = 3;

function valuesOf(body: JsonMap, keys: RegExp): unknown[] {
  return Object.entries(body).filter(([key, value]) => keys.test(key) && value !== null)
    .map(([, value]) => value);
}

function wordsIn(value: unknown, depth = 0): string | undefined {
  const body = Array.isArray(value) ? value[0] : value;
  if (!isMap(body) || depth > MAX_DEPTH) return undefined;
  const nested = WRAPPERS.map((key) => wordsIn(body[key], depth + 1));
  return [...nested, ...valuesOf(body, WORDS)]
    .find((text): text is string => typeof text === "string" && text !== "");
}

/** True if its code tells of a failure, false if of a success, and null without a code. */
function codeFails(body: unknown): boolean | null {
  if (!isMap(body)) return null;
  if (body.success === false) return true;
  const codes = valuesOf(body, CODE).filter((code) => typeof code !== "object");
  return codes.length === 0 ? null : codes.some((code) => !ALL_IS_WELL.test(String(code)));
}

/** The server's words, if a body or an event with status 200 is an error. */
export function errorIn(body: JsonMap, json: string): string | null {
  if (body.error || body.object === "error") return wordsIn(body) ?? json;
  if (codeFails(body.base_resp)) return wordsIn(body.base_resp) ?? json;
  if (Array.isArray(body.choices) && body.choices.length > 0) return null;
  const words = wordsIn(body);
  const fails = codeFails(body) ?? codeFails(body.header) ?? codeFails(body.base_resp);
  if (fails === false) return null;
  if (words !== undefined) return fails || !Array.isArray(body.choices) ? words : null;
  const told = body.success === false || (body.message ?? body.detail) !== undefined;
  return told && body.choices === undefined ? json : null;
}
