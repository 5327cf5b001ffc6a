import { sumOf } from "../../../shared/collections.ts";
import type {
  ChatMessage,
  Content,
  Fields,
  Form,
  RequestOptions,
} from "../../../shared/content/request.ts";
import { takesMessages } from "../../../shared/plan/values/apis.ts";
import { promptRoom } from "../../api/dialects.ts";
import { partedWithMedia } from "../../media/row_media.ts";
import { partedAtOpening } from "../../prompts/envelope.ts";
import { fitLengths } from "../../prompts/lengths.ts";
import { JoinedPrompt } from "../../prompts/parts.ts";
import type { Prompt, TurnReply } from "../../prompts/prompt_source.ts";
import type { OpenSession } from "../../prompts/session_prompts.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";
import { hasGrammar } from "../dataset/row_form.ts";
import { templateOpening } from "../synthetic/common_prefix.ts";
import type { CallTexts } from "./call_texts.ts";
import { shortened } from "./fit_history.ts";
import {
  type LiveReply,
  liveReplyOf,
  substituted,
  type Weighed,
  withLiveIds,
} from "./live_reply.ts";
import type { Count } from "./text_counts.ts";

/** Another model may need many more tokens for the same call, and a cut one is of no use. */
const FORCED_CALL = { leastTokens: 4096, factor: 4 } as const;
/**
 * A count that was added up from messages, and not taken of the whole prompt, may be too low by
 * this share.
 */
const SUM_MARGIN = 0.03;

/** What was counted of one call before its session began. */
export interface CallCounts {
  /** The template's own tokens, the tools and the opening. */
  readonly preface: number;
  /** Of the whole prompt, if it holds no live reply. */
  readonly whole: Count | null;
  readonly outputTokens: number;
  /** In the first message that differs from earlier prompts, the tokens before the difference. */
  readonly seenPart: number;
}

export interface SessionCounts {
  readonly entries: readonly number[];
  readonly calls: readonly CallCounts[];
  readonly perMessage: number;
  readonly opening: number;
}

export interface SessionTerms {
  readonly context: WorkloadContext;
  readonly form: Form;
  readonly name: string;
}

export function contentOf(messages: readonly ChatMessage[], { plan }: WorkloadContext): Content {
  return takesMessages(plan.api) ? messages : messages.map((it) => it.content).join("\n\n");
}

export function optionsOf(
  texts: CallTexts,
  call: number,
  { server }: WorkloadContext,
): RequestOptions | undefined {
  const { options: at, forces } = texts.input(call);
  const options = at === undefined ? undefined : texts.common.options[at];
  if (forces === undefined) return options;
  // llama.cpp takes a choice that names a function for no choice at all.
  return { ...options, tool_choice: server.dialect === "llamacpp" ? "required" : forces };
}

function tokensOf(prompt: readonly Weighed[]): number {
  return sumOf(prompt, ({ tokens }) => tokens);
}

/** One playing of a session of text. */
export class TextSession implements OpenSession {
  readonly #replies = new Map<number, LiveReply>();
  /** By entry. Each is worked out once, so that every prompt spells it alike. */
  readonly #weighed = new Map<number, Weighed>();
  /** Calls whose replies some prompt holds. */
  readonly #quoted = new Set<number>();
  /** For each prompt that went whole: its messages, and their tokens as added up and as counted. */
  readonly #sent = new Map<number, { messages: number; sum: number; counted: number | null }>();

  constructor(
    private readonly texts: CallTexts,
    private readonly counts: SessionCounts,
    private readonly terms: SessionTerms,
  ) {
    for (const { reply } of texts.common.entries) if (reply) this.#quoted.add(reply.call);
  }

  replied(call: number, reply: TurnReply): void {
    const sent = this.#sent.get(call);
    if (sent && reply.promptTokens) sent.counted = reply.promptTokens;
    if (!this.#quoted.has(call)) return;
    const handling = this.terms.context.plan.data.otel_trace_replay?.bad_tool_call_handling;
    this.#replies.set(call, liveReplyOf(reply, handling !== "none"));
  }

  prompt(call: number): Prompt {
    const { texts, terms: { context, form, name } } = this;
    const { whole, preface, outputTokens: wanted } = this.counts.calls[call]!;
    const numbers = texts.numbers(call);
    const all = withLiveIds(texts.entries(numbers), numbers.map((it) => this.#weigh(it)));
    const sum = preface + tokensOf(all);
    const { tokens, doubt } = whole?.exact
      ? { ...whole, doubt: 0 }
      : this.#estimate(call, all, sum);
    const fit = fitLengths(context.server, tokens + doubt, wanted);
    const truncated = fit.input < tokens + doubt;
    const kept = truncated ? shortened(all, tokens + doubt - fit.input) : all;
    const inputTokens = truncated ? Math.min(fit.input, preface + tokensOf(kept)) : tokens;
    if (!truncated) {
      this.#sent.set(call, { messages: all.length, sum, counted: whole?.exact ? tokens : null });
    }
    const options = optionsOf(texts, call, context);
    const { head, rest, media } = partedWithMedia(
      contentOf(texts.opened(call, kept.map(({ message }) => message)), context),
      (content) => partedAtOpening(form, content, options, false),
    );
    return new JoinedPrompt([head, rest], {
      inputTokens,
      ...this.#ending(call, fit.input, fit.output),
      exact: whole?.exact === true && !truncated,
      truncated,
      keepsRecorded: kept.some(({ isRecorded }) => isRecorded),
      line: texts.input(call).line,
      session: name,
      turnNumber: texts.session.calls[call]!.turn,
      idealCachedTokens: Math.min(inputTokens, this.#cached(call, all, kept, tokens / sum)),
      hasGrammar: hasGrammar(options),
      media,
    });
  }

  #weigh(number: number): Weighed {
    const known = this.#weighed.get(number);
    if (known) return known;
    const entry = this.texts.common.entries[number]!;
    const recorded = { message: entry.message, tokens: this.counts.entries[number]!, doubt: 0 };
    const live = entry.reply && this.#replies.get(entry.reply.call);
    if (!live) return recorded;
    const weighed = substituted(entry, recorded, live, this.counts.perMessage);
    this.#weighed.set(number, weighed);
    return weighed;
  }

  /** The earlier prompt that this one goes on from, if it was counted. */
  #base(call: number): { messages: number; sum: number; counted: number } | undefined {
    const { keeps, options } = this.texts.input(call);
    // The server may count tools quite unlike us, so a prompt with other tools is no guide.
    if (!keeps || this.texts.input(keeps.call).options !== options) return undefined;
    const sent = this.#sent.get(keeps.call);
    const isKept = sent && sent.messages === keeps.messages && sent.counted !== null;
    return isKept ? { ...sent, counted: sent.counted! } : undefined;
  }

  /** Only what has been added since the server last counted is in doubt. */
  #estimate(call: number, all: readonly Weighed[], sum: number): { tokens: number; doubt: number } {
    const base = this.#base(call) ?? { messages: 0, sum: 0, counted: 0 };
    const tokens = this.counts.calls[call]!.whole?.tokens ??
      Math.max(1, base.counted + sum - base.sum);
    const added = sumOf(all.slice(base.messages), ({ doubt }) => doubt);
    return { tokens, doubt: added + Math.ceil(Math.abs(sum - base.sum) * SUM_MARGIN) };
  }

  /** The tokens that it has in common with earlier prompts. `scale` turns sums into counts. */
  #cached(call: number, all: readonly Weighed[], kept: readonly Weighed[], scale: number): number {
    const { framing } = this.terms.context;
    const { preface, seenPart } = this.counts.calls[call]!;
    const messages = all.map(({ message }) => message);
    const [seen, characters] = this.texts.seen(call, messages);
    // After a cut, what follows it is new to the cache.
    const changedAt = kept === all ? Infinity : all.findIndex((it, at) => it !== kept[at]);
    const whole = Math.min(seen, changedAt < 0 ? Infinity : changedAt);
    const part = whole === seen && characters > 0 && changedAt !== seen ? seenPart : 0;
    if (whole === 0 && part === 0) return templateOpening(framing);
    const hasOpening = this.texts.openingAt(messages) < whole + Math.sign(part);
    const sum = preface - (hasOpening ? 0 : this.counts.opening) + tokensOf(all.slice(0, whole)) +
      part;
    const base = this.#base(call);
    if (base && whole >= base.messages) return Math.max(0, base.counted + sum - base.sum);
    // The preface includes the template's closing tokens, which are cached only if the whole prompt
    // was sent before.
    const close = whole === all.length ? 0 : Math.min(this.counts.perMessage, framing.single);
    return Math.max(0, Math.round(sum * scale) - close);
  }

  /** A forced call may end by itself, and has what room the context leaves for it. */
  #ending(call: number, input: number, output: number): { outputTokens: number; fields?: Fields } {
    const { plan, server } = this.terms.context;
    const { forces, fields } = this.texts.input(call);
    if (forces === undefined || !plan.data.otel_trace_replay?.override_tool_call_max_tokens) {
      return { outputTokens: output, fields };
    }
    const generous = Math.max(FORCED_CALL.leastTokens, FORCED_CALL.factor * output);
    const lacking = input - promptRoom({ ...server, promptLimit: null }, output);
    return {
      outputTokens: Math.max(output, Math.min(generous, output - lacking)),
      fields: { ...fields, ignore_eos: undefined },
    };
  }
}
