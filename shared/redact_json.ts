import { entryOf } from "./collections.ts";
import { findSecrets, isPlainWord } from "./secret_search.ts";
import { redact, redactPieces } from "./text.ts";

/** A string, which may be cut off, and the colon that makes it a key. */
const STRING = /"([^"\\\n]*(?:\\.[^"\\\n]*)*)(?:"(\s*:)?)?/g;
const STARTS_AS_JSON = /^\s*([{:]|\[\s*["{[\d]|(data|event|id|retry):)/;
/** The keys whose values a reader of a stream joins. */
const STREAMED_KEY = /^(text|content|reasoning(_content)?|refusal|arguments|tokens?)$/;

interface StringValue {
  /** Which of the texts holds it, and where, without the quotes. */
  readonly source: number;
  readonly start: number;
  readonly raw: string;
}

/** The values of each streamed key, and under "" all the others. */
function valuesByKey(texts: readonly string[]): Map<string, StringValue[]> {
  const groups = new Map<string, StringValue[]>();
  texts.forEach((text, source) => {
    let key = "";
    for (const { 1: raw = "", 2: colon, index } of text.matchAll(STRING)) {
      if (colon) key = STREAMED_KEY.test(raw) ? raw : "";
      else entryOf(groups, key, () => []).push({ source, start: index + 1, raw });
    }
  });
  return groups;
}

function decoded(raw: string): string {
  try {
    return raw.includes("\\") ? JSON.parse(`"${raw}"`) : raw;
  } catch {
    return raw;
  }
}

/**
 * Removes secrets from bodies or events, also one that is spread over several events. JSON stays
 * valid, and keeps its keys and numbers. Other text is treated as by `redact`.
 */
export function redactJson(texts: readonly string[], secrets: readonly string[]): string[] {
  if (secrets.length === 0) return [...texts];
  const changes: (StringValue & { clean: string })[] = [];
  for (const [key, values] of valuesByKey(texts)) {
    const pieces = values.map(({ raw }) => decoded(raw));
    if (findSecrets(pieces.join(key ? "" : "\n"), secrets).length === 0) continue;
    const cleaned = key ? redactPieces(pieces, secrets) : pieces.map((it) => redact(it, secrets));
    cleaned.forEach((clean, at) => clean !== pieces[at] && changes.push({ ...values[at]!, clean }));
  }
  const results = [...texts];
  for (const { source, start, raw, clean } of changes.sort((a, b) => b.start - a.start)) {
    const text = results[source]!;
    results[source] = text.slice(0, start) + JSON.stringify(clean).slice(1, -1) +
      text.slice(start + raw.length);
  }
  // What is left is in keys, in comments, or in a body that is not JSON.
  if (findSecrets(results.join("\n"), secrets).length === 0) return results;
  const unmistakable = secrets.filter((secret) => !isPlainWord(secret));
  return results.map((text) => redact(text, STARTS_AS_JSON.test(text) ? unmistakable : secrets));
}
