import pLimit, { type LimitFunction } from "p-limit";
import { isMap } from "../../shared/collections.ts";
import type { ChatMessage, Content, Fields, RequestOptions } from "../../shared/content/request.ts";
import { RunError } from "../../shared/errors.ts";
import { dig } from "../../shared/json.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { takesMessages } from "../../shared/plan/values/apis.ts";
import { completionUrl, shownUrl } from "../../shared/plan/values/server_url.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { PROFILES } from "../api/dialects.ts";
import { APIS } from "../api/registry.ts";
import { fixedFields, limitFields } from "../api/request_body.ts";
import type { ServerCounter } from "../api/target.ts";
import type { Endpoint } from "../http/endpoint.ts";
import { UNKNOWN_MODEL } from "../http/failures.ts";
import { CacheApart } from "../reply/cache_apart.ts";
import { CallPacer } from "./call_pacer.ts";
import { LARGER_LIMITS } from "./preflight.ts";
import {
  type Answer,
  callOnce,
  isKeyRejected,
  positiveInteger,
  withRetries,
} from "./server_calls.ts";

const DEFAULT_TIMEOUT_MS = 60_000;
const SLOW_MS = 5000;
/**
 * How many refusals by a rate limit a call waits through. That is many only if the route is known
 * to work.
 */
const PATIENCE = { proven: 60, unproven: 5 };

/** The keys of `extra_body` that change what a chat template renders. */
const TEMPLATE_KEYS = [
  "tools",
  "tool_choice",
  "tool_prompt",
  "documents",
  "chat_template",
  "chat_template_kwargs",
  "add_generation_prompt",
  "continue_final_message",
  "add_special_tokens",
  "reasoning_effort",
];

/** The same for an API's own counting route, which may refuse any other. */
const COUNTED_KEYS = [
  "system",
  "instructions",
  "tools",
  "tool_choice",
  "thinking",
  "reasoning",
  "text",
  "output_config",
  "chat_template_kwargs",
];

function only(keys: readonly string[], fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([key]) => keys.includes(key)));
}

interface CounterOptions {
  /** Calls in flight at once. */
  readonly concurrency: number;
  readonly signal: AbortSignal;
  readonly timeoutMs?: number;
  /** Told of a tokenizing route that has not answered for a while, and how long it is given. */
  onSlow?(path: string, timeoutMs: number): void;
}

/** The server could not count; the message gives the cause. */
export class CountError extends RunError {
  constructor(message: string, readonly status?: number) {
    super(message);
  }
}

function causeOf(answer: Answer, path: string, model: string): string {
  const { status, problem } = answer;
  if (status === "timeout") return `${path} timed out (${problem})`;
  if (status === "unreachable") return `${path} could not be reached (${problem})`;
  if (isKeyRejected(answer)) {
    return `${path} refused the credentials (${problem}): check server.api_key`;
  }
  if (UNKNOWN_MODEL.test(problem)) {
    return `${path} does not know the model "${model}" (${problem}): check server.model_name`;
  }
  if (status === 404 || status === 405) return `the server has no ${path} route (${problem})`;
  return `${path} failed (${problem})`;
}

export class HttpCounter implements ServerCounter {
  calls = 0;
  readonly #limit: LimitFunction;
  readonly #tokenizePacer: CallPacer;
  readonly #completionPacer: CallPacer;
  #outputLimit: number;
  /** It has answered with this limit, so a later refusal is of the prompt. */
  #takesLimit = false;
  #addedTokens: number | null = null;

  constructor(
    private readonly endpoint: Endpoint,
    private readonly server: ServerInfo,
    private readonly options: CounterOptions,
  ) {
    const hasMinimum = "min_tokens" in endpoint.plan.server.extra_body;
    this.#outputLimit = hasMinimum ? 1 : server.smallestLimit ?? 1;
    this.#limit = pLimit(Math.max(1, options.concurrency));
    const patience = server.countsText ? PATIENCE.proven : PATIENCE.unproven;
    this.#tokenizePacer = new CallPacer(patience, options.signal);
    this.#completionPacer = new CallPacer(PATIENCE.unproven, options.signal);
  }

  async countText(text: string): Promise<number> {
    if (text === "") return 0;
    const { dialect, apiCounts } = this.server;
    if (dialect !== "tgi" && apiCounts !== "all") return await this.#tokenize(text, false);
    const whole = (content: string): Promise<number> =>
      apiCounts === "all"
        ? this.#countChat([{ role: "user", content }])
        : this.#tokenize(content, true);
    // These always add tokens of their own. Any tokenizer makes one token of "a": the rest are those.
    this.#addedTokens ??= await whole("a") - 1;
    return await whole(text) - this.#addedTokens;
  }

  countPrompt(prompt: Content, options?: RequestOptions): Promise<number> {
    if (typeof prompt !== "string") return this.#countChat(prompt, options);
    const turnedOff = this.server.dialect === "vllm" &&
      this.endpoint.plan.server.extra_body.add_special_tokens === false;
    return this.#tokenize(prompt, !turnedOff);
  }

  async countByCompletion(prompt: Content, options?: RequestOptions): Promise<number | null> {
    const plan = this.#planFor(prompt);
    const api = APIS[plan.api.type];
    const url = completionUrl(this.endpoint.baseUrl, plan.api.type, this.server.prefix);
    const [limitName] = limitFields(plan, this.server);
    const fields = fixedFields(plan, this.server, false);
    delete fields.min_tokens;
    for (;;) {
      const limit = this.#outputLimit;
      try {
        const body = {
          ...fields,
          ...api.form.write(prompt, options),
          ...limitName && { [limitName]: limit },
        };
        const reply = await this.#post(url, body, false);
        this.#takesLimit = true;
        if (!isMap(reply)) return null;
        const usage = api.parse(JSON.stringify(reply));
        return positiveInteger(
          api.countsCacheApart ? new CacheApart().wholePrompt(usage) : usage.promptTokens,
        );
      } catch (error) {
        // A reasoning model may refuse a small limit here, yet take it in the preflight's stream.
        const larger = LARGER_LIMITS.find((other) => other > limit);
        const isRefused = error instanceof CountError && [400, 422].includes(error.status ?? 0);
        if (!isRefused || this.#takesLimit || !limitName || larger === undefined) throw error;
        if (limit > 1 && !/tokens|limit/i.test(error.message)) throw error;
        this.#outputLimit = larger;
      }
    }
  }

  /** The plan, with an API that takes this kind of prompt. */
  #planFor(prompt: Content): Plan {
    const { plan } = this.endpoint;
    const isText = typeof prompt === "string";
    if (isText !== takesMessages(plan.api)) return plan;
    return { ...plan, api: { ...plan.api, type: isText ? "completion" : "chat" } };
  }

  async #countByApi(messages: readonly ChatMessage[], options?: RequestOptions): Promise<number> {
    const { plan, baseUrl } = this.endpoint;
    const { form, countRoute } = APIS[plan.api.type];
    const url = new URL(completionUrl(baseUrl, plan.api.type, this.server.prefix));
    url.pathname = url.pathname.replace(/\/*$/, countRoute!);
    const fields = only(["model", ...COUNTED_KEYS], fixedFields(plan, this.server, false));
    const reply = await this.#post(url.href, { ...fields, ...form.write(messages, options) }, true);
    const tokens = positiveInteger(dig(reply, "input_tokens"));
    if (tokens === null) throw new CountError(`${url.pathname} answered without input_tokens`);
    return tokens;
  }

  #tokenize(text: string, special: boolean): Promise<number> {
    const { dialect, model } = this.server;
    if (dialect === "tgi") return this.#count("/tokenize", { inputs: text });
    const body = dialect === "llamacpp"
      ? { model, content: text, add_special: special }
      : { model, prompt: text, add_special_tokens: special };
    return this.#count("/tokenize", body, "tokens");
  }

  async #countChat(messages: readonly ChatMessage[], options?: RequestOptions): Promise<number> {
    const { dialect, model } = this.server;
    if (this.server.apiCounts) return await this.#countByApi(messages, options);
    const templateFields = only(TEMPLATE_KEYS, this.endpoint.plan.server.extra_body);
    const body = { model, ...APIS.chat.form.write(messages, options), ...templateFields };
    if (dialect === "tgi") return await this.#count("/chat_tokenize", body, "tokenize_response");
    if (dialect !== "llamacpp") return await this.#count("/tokenize", body, "tokens");
    const rendered = dig(await this.#post("/apply-template", body, true), "prompt");
    if (typeof rendered !== "string") {
      throw new CountError("/apply-template answered without a prompt");
    }
    return await this.#tokenize(rendered, true);
  }

  async #count(path: string, body: unknown, ...keys: string[]): Promise<number> {
    const tokens = dig(await this.#post(path, body, true), ...keys);
    if (Array.isArray(tokens)) return tokens.length;
    throw new CountError(`${path} did not answer as ${PROFILES[this.server.dialect].title} does`);
  }

  async #post(path: string, body: unknown, tokenizing: boolean): Promise<unknown> {
    const { signal, timeoutMs = DEFAULT_TIMEOUT_MS, onSlow } = this.options;
    const attempt = (): Promise<Answer> => {
      const answer = callOnce(this.endpoint, path, body, { signal, timeoutMs });
      if (!tokenizing) return answer;
      this.calls++;
      const timer = setTimeout(() => onSlow?.(shownUrl(path), timeoutMs), SLOW_MS);
      return answer.finally(() => clearTimeout(timer));
    };
    const pacer = tokenizing ? this.#tokenizePacer : this.#completionPacer;
    const answer = await this.#limit(withRetries, () => pacer.call(attempt));
    if (answer.json !== undefined) return answer.json;
    throw new CountError(causeOf(answer, shownUrl(path), this.server.model), Number(answer.status));
  }
}
