import { type ChatMessage, type Content, userMessage } from "../../shared/content/request.ts";
import { InputError } from "../../shared/errors.ts";
import { runsSessions } from "../../shared/plan/load_section.ts";
import { takesMessages } from "../../shared/plan/values/apis.ts";
import { SINGLE_TEXT_TYPES } from "../../shared/plan/values/data_types.ts";
import { type CalibrationData, type Framing, NO_FRAMING } from "../prompts/calibration_data.ts";
import { textOf } from "../prompts/parts.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { saltOf, STREAM, type WordPool } from "../prompts/word_pool.ts";
import { GUESSED_CHAT_FRAMING, renderChat } from "./meter.ts";
import { ANCHOR } from "./piece_counter.ts";

const SAMPLE_WORDS = 8;

/** Null where the count cannot be had. */
export type CountContent = (content: Content) => Promise<number | null>;

/** Prompts of known word counts, in the form the run will send, that share no prefix with it. */
export class ProbePrompts {
  readonly #context: PromptContext;
  readonly #pool: WordPool;
  readonly #wrapper: CalibrationData["wrapper"];
  #made = 0;

  constructor(context: PromptContext, pool: WordPool, wrapper: CalibrationData["wrapper"]) {
    this.#context = context;
    this.#pool = pool;
    this.#wrapper = wrapper;
  }

  #text(words: number): string {
    const salt = saltOf(this.#context.plan.load.base_seed, STREAM.calibration);
    return textOf([this.#pool.run(salt, this.#made++, words, true)]);
  }

  single(words: number): Content {
    const text = this.#text(words);
    if (takesMessages(this.#context.plan.api)) return userMessage(text);
    return this.#wrapper.before + text + this.#wrapper.after;
  }

  /** What `count` adds to the words of a prompt of one text. */
  async overhead(count: CountContent): Promise<number | null> {
    const total = await count(this.single(SAMPLE_WORDS));
    return total === null ? null : total - SAMPLE_WORDS;
  }

  /** Adds to a known overhead what further messages cost. Where `count` cannot say, `known` stands. */
  async framing(count: CountContent, known: Framing): Promise<Framing> {
    const { single } = known;
    const { api, data, load } = this.#context.plan;
    const oneMessage = SINGLE_TEXT_TYPES.includes(data.type) &&
      !(data.trace && runsSessions(load));
    if (!takesMessages(api) || oneMessage) return known;
    const extra = async (...roles: ChatMessage["role"][]): Promise<number | null> => {
      const messages = roles.map((role) => ({ role, content: this.#text(SAMPLE_WORDS) }));
      // Some templates refuse a system message, which matters only if the run sends one.
      const tokens = await count(messages).catch(() => null);
      return tokens === null ? null : tokens - single - roles.length * SAMPLE_WORDS;
    };
    return {
      single,
      system: await extra("system", "user") ?? known.system,
      exchange: await extra("user", "assistant", "user") ?? known.exchange,
    };
  }
}

export function guessedFraming({ plan }: PromptContext): Framing {
  return takesMessages(plan.api) ? GUESSED_CHAT_FRAMING : NO_FRAMING;
}

/** Counts as a server with this tokenizer would; null for a chat without a template. */
export function countLikeServer(context: PromptContext, content: Content): number | null {
  const { tokenizer } = context;
  if (tokenizer === null) return null;
  if (typeof content === "string") return tokenizer.encode(content, { specialTokens: true }).length;
  const rendered = renderChat(context, content);
  return rendered === null ? null : tokenizer.encode(rendered).length;
}

/** The template's text around a completion, less a BOS that the server will add itself. */
export function wrapperOf(context: PromptContext): CalibrationData["wrapper"] {
  const { plan, tokenizer } = context;
  if (!plan.data.use_chat_template || takesMessages(plan.api)) return { before: "", after: "" };
  const mark = "TOKENFLEET_PROMPT";
  const [before, after] = renderChat(context, userMessage(mark))?.split(mark) ?? [];
  if (!tokenizer || before === undefined || after === undefined) {
    throw new InputError(
      "data.use_chat_template needs a tokenizer with a chat template that tokenfleet can render. " +
        "Name one in tokenizer.pretrained_model_name_or_path, or set api.type to chat.",
    );
  }
  const [first] = tokenizer.encode(ANCHOR, { specialTokens: true });
  const added = first === tokenizer.encode(ANCHOR)[0] ? "" : tokenizer.decode([first!]);
  return { before: before.startsWith(added) ? before.slice(added.length) : before, after };
}
