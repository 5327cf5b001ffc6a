import { isMap } from "../../shared/collections.ts";
import type { Fields } from "../../shared/content/request.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { writesSystemField } from "../../shared/plan/traits.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import type { LimitField, ServerInfo } from "../../shared/protocol/server_info.ts";
import { encoder, ZERO } from "../http/bytes.ts";
import { PROFILES } from "./dialects.ts";
import { APIS } from "./registry.ts";
import type { Call, PromptBody } from "./target.ts";

const NEVER_EXTRA = ["prompt", "messages", "max_tokens", "max_completion_tokens"];
export const MAX_DIGITS = 16;
const CLOSING_BRACE = 0x7d;

/** Writes a whole number so that it ends at `end`, and returns where it starts. */
export function writeDigitsBefore(buffer: Uint8Array, end: number, value: number): number {
  let at = end;
  let rest = value;
  do buffer[--at] = ZERO + rest % 10; while ((rest = Math.floor(rest / 10)) > 0);
  return at;
}

function digitCount(value: number): number {
  let digits = 1;
  for (let limit = 10; value >= limit; limit *= 10) digits++;
  return digits;
}

/** The names that the output limit may have, the one to send first. */
export function limitFields(plan: Plan, server: ServerInfo): readonly LimitField[] {
  const names = APIS[plan.api.type].limitFields(server.dialect);
  const given = names.find((name) => name === plan.server.output_limit_field);
  if (given !== undefined) return [given];
  const found = names.filter((name) => name === server.limitField);
  return [...new Set([...found, ...names])];
}

/** Null if the plan asks for a format that this server would ignore. */
export function formatFields({ api, server }: Plan, { dialect }: ServerInfo): Fields | null {
  if (!api.response_format || server.omit_fields.includes("response_format")) return {};
  return APIS[api.type].formatFields(api.response_format, dialect);
}

/**
 * `extra_body` replaces a field, unless the field holds the response format, as `text` does in
 * Responses. Then the two are merged.
 */
function withExtras(fields: Fields, extras: Fields): Fields {
  const merged = Object.entries(extras).map(([name, extra]) => {
    const own = fields[name];
    return [name, isMap(own) && "format" in own && isMap(extra) ? { ...own, ...extra } : extra];
  });
  return { ...fields, ...Object.fromEntries(merged) };
}

const GRAMMAR_FIELDS = ["response_format", "json_schema", "grammar", "tools"];

/**
 * Whether every reply must follow a grammar, on a server that crashes if that is combined with
 * `ignore_eos`.
 */
export function grammarNeedsEos({ api, server }: Plan, { dialect }: ServerInfo): boolean {
  const asked: Fields = { response_format: api.response_format, ...server.extra_body };
  return PROFILES[dialect].grammarNeedsEos === true &&
    GRAMMAR_FIELDS.some((name) => asked[name] && !server.omit_fields.includes(name));
}

/** All fields but the prompt and the limit. `extra_body` may replace any but those that the measurement depends on. */
export function fixedFields(plan: Plan, server: ServerInfo, stream: boolean): Fields {
  const { ignore_eos, extra_body, omit_fields } = plan.server;
  const api = APIS[plan.api.type];
  const fields: Fields = {
    ...withExtras({
      ...api.ownFields(stream),
      ...(ignore_eos && api.takesIgnoreEos(server.dialect) && !grammarNeedsEos(plan, server) &&
        { ignore_eos: true }),
      ...formatFields(plan, server),
    }, extra_body),
    model: server.model,
    ...(generates(plan.api) && { stream }),
  };
  const perRequest = [...api.promptFields, ...api.limitFields(server.dialect)];
  for (const name of [...NEVER_EXTRA, ...perRequest, ...omit_fields, ...server.omitted ?? []]) {
    delete fields[name];
  }
  if (writesSystemField(plan)) delete fields.system;
  // vLLM refuses stream_options without a stream.
  if (!stream) delete fields.stream_options;
  return fields;
}

/** The fields that tokenfleet adds unasked, and that a request can do without. */
export function ownFields(plan: Plan, server: ServerInfo): string[] {
  const fields = fixedFields(plan, server, plan.api.streaming);
  return [...Object.keys(APIS[plan.api.type].ownFields(plan.api.streaming)), "ignore_eos"]
    .filter((name) => name in fields && !(name in plan.server.extra_body));
}

/** Writes request bodies from pieces encoded once. */
export class BodyWriter {
  readonly #fields: Fields;
  #scratch = new Uint8Array(0);
  /** Empty where the API has no output limit. */
  readonly #beforeLimit: Uint8Array;
  /** Everything before the prompt, by adapter. */
  readonly #openings = new Map<string | null, Uint8Array>();
  /**
   * The same without `ignore_eos`, for prompts with a grammar. Null if the server can combine the
   * two.
   */
  readonly #grammarOpenings: Map<string | null, Uint8Array> | null;

  constructor(plan: Plan, server: ServerInfo) {
    const [limit] = limitFields(plan, server);
    this.#fields = fixedFields(plan, server, plan.api.streaming);
    this.#grammarOpenings = PROFILES[server.dialect].grammarNeedsEos ? new Map() : null;
    this.#beforeLimit = encoder.encode(limit ? `,"${limit}":` : "");
  }

  maxBytes({ adapter, prompt }: Call): number {
    return this.#opening(adapter, prompt).length + prompt.maxBytes + this.#beforeLimit.length +
      MAX_DIGITS +
      1;
  }

  /** Returns the offset after the body. */
  write({ adapter, prompt }: Call, buffer: Uint8Array, offset: number): number {
    const opening = this.#opening(adapter, prompt);
    buffer.set(opening, offset);
    const afterPrompt = prompt.write(buffer, offset + opening.length);
    let end = afterPrompt;
    if (this.#beforeLimit.length > 0) {
      buffer.set(this.#beforeLimit, afterPrompt);
      end += this.#beforeLimit.length + digitCount(prompt.outputTokens);
      writeDigitsBefore(buffer, end, prompt.outputTokens);
    }
    buffer[end] = CLOSING_BRACE;
    return end + 1;
  }

  toBytes(call: Call): Uint8Array<ArrayBuffer> {
    const buffer = new Uint8Array(this.maxBytes(call));
    return buffer.subarray(0, this.write(call, buffer, 0));
  }

  /** As `toBytes`, but the next call overwrites them. */
  toPassingBytes(call: Call): Uint8Array {
    const size = this.maxBytes(call);
    if (size > this.#scratch.length) this.#scratch = new Uint8Array(2 * size);
    return this.#scratch.subarray(0, this.write(call, this.#scratch, 0));
  }

  #opening(adapter: string | null, prompt: PromptBody): Uint8Array {
    const openings = this.#grammarOpenings && prompt.hasGrammar
      ? this.#grammarOpenings
      : this.#openings;
    const own = prompt.fields;
    let opening = own === undefined ? openings.get(adapter) : undefined;
    if (opening === undefined) {
      const fields: Fields = { ...this.#fields, ...own };
      if (adapter !== null) fields.model = adapter;
      if (openings !== this.#openings) delete fields.ignore_eos;
      if (!("model" in this.#fields) && adapter === null) delete fields.model;
      const json = JSON.stringify(fields);
      opening = encoder.encode(`${json.slice(0, -1)},`);
      if (own === undefined) openings.set(adapter, opening);
    }
    return opening;
  }
}
