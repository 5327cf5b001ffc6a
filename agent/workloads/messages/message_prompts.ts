// Opens sessions of text: all counting is done here, so that none is left for when a call is due.
import { sumOf } from "../../../shared/collections.ts";
import { InputError } from "../../../shared/errors.ts";
import { PURPOSE } from "../../../shared/load/random.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import type { Session } from "../../../shared/sessions/session.ts";
import { printable } from "../../../shared/text.ts";
import { describeLimit, draw, fitLengths } from "../../prompts/lengths.ts";
import { textOf } from "../../prompts/parts.ts";
import type { OpenSession, SessionKey, SessionPrompts } from "../../prompts/session_prompts.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";
import type { TimeSlicer } from "../../tokens/time_slicer.ts";
import { DEFAULT_OUTPUT_TOKENS } from "../dataset/row_fit.ts";
import { rowForm } from "../dataset/row_form.ts";
import { CallTexts, type Opening } from "./call_texts.ts";
import type { TextCounts } from "./text_counts.ts";
import { type CallCounts, contentOf, optionsOf, TextSession } from "./text_session.ts";

/**
 * A session's prompts repeat each other, so counting each whole would cost the square of its length.
 * Past this many tokens, the rest are added up from their messages.
 */
const MOST_TOKENS_COUNTED_WHOLE = 1_000_000;

export class MessagePrompts implements SessionPrompts {
  constructor(
    private readonly context: WorkloadContext,
    private readonly counts: TextCounts,
    private readonly slicer: TimeSlicer,
  ) {}

  async open(session: Session, key: SessionKey): Promise<OpenSession> {
    const { context, counts } = this;
    const texts = new CallTexts(session, this.#opening(session, key));
    const entries: number[] = [];
    for (const { message } of texts.common.entries) entries.push(await counts.message(message));
    const prefaces = [await counts.preface(undefined)];
    for (const options of texts.common.options) prefaces.push(await counts.preface(options));
    const opening = texts.opening ? await counts.text(texts.opening.text(0)) : 0;
    const calls: CallCounts[] = [];
    let budget = MOST_TOKENS_COUNTED_WHOLE;
    for (const call of session.calls.keys()) {
      await this.slicer.breathe();
      const numbers = texts.numbers(call);
      const held = texts.entries(numbers);
      const messages = held.map(({ message }) => message);
      const preface = prefaces[(texts.input(call).options ?? -1) + 1]! + opening;
      const sum = preface + sumOf(numbers, (number) => entries[number]!);
      const isRecorded = held.every(({ reply }) => !reply);
      const whole = isRecorded && (call === 0 || (budget -= sum) > 0)
        ? await counts.whole(
          contentOf(texts.opened(call, messages), context),
          optionsOf(texts, call, context),
        )
        : null;
      const outputTokens = await this.#outputTokens(texts, call, key);
      this.#requireFit(session, whole?.tokens ?? sum, outputTokens);
      const [seen, characters] = texts.seen(call, messages);
      const seenPart = characters &&
        await counts.text(messages[seen]!.content.slice(0, characters));
      calls.push({ preface, whole, outputTokens, seenPart });
    }
    const form = rowForm(context.plan.api.type, context.server.dialect);
    const { perMessage } = counts;
    return new TextSession(texts, { entries, calls, perMessage, opening }, {
      context,
      form,
      name: key.name,
    });
  }

  /** A session that has been played before would find all of its text in the server's cache. */
  #opening({ common }: Session, { stage, index, pass }: SessionKey): Opening | null {
    const { plan: { data, load }, pool } = this.context;
    const isRepeat = pass > 0 || (common?.kind === "messages" && common.isCopy === true);
    const scope = data.cache_bust
      ? "call"
      : data.otel_trace_replay?.inject_random_session_id
      ? "session"
      : isRepeat && "repeat";
    if (!scope) return null;
    function text(call: number): string {
      const salt = saltOf(load.base_seed, STREAM.request, scope === "call" ? call : 0);
      return `${textOf([pool.run(salt, pool.idOf(stage, index), pool.openingWords, true)])}\n\n`;
    }
    return { text, scope };
  }

  async #outputTokens(texts: CallTexts, call: number, { ordinal }: SessionKey): Promise<number> {
    const { data, load } = this.context.plan;
    const distribution = data.type === "otel_trace_replay" ? undefined : data.output_distribution;
    const { outputTokens, answer } = texts.input(call);
    const known = constantOf(distribution) ?? outputTokens ??
      (answer ? await this.counts.answer(answer) : undefined);
    const drawn = (): number =>
      distribution
        ? draw(distribution, load.base_seed, PURPOSE.outputLength, ordinal, call)
        : DEFAULT_OUTPUT_TOKENS;
    return Math.max(1, known ?? drawn());
  }

  #requireFit({ place }: Session, input: number, output: number): void {
    const { plan, server } = this.context;
    if (plan.data.truncation !== "error" || fitLengths(server, input, output).input === input) {
      return;
    }
    throw new InputError(printable(
      `${place}: a prompt of about ${input} tokens does not fit ${describeLimit(server)}. ` +
        "Serve a longer context, or remove data.truncation to send it without its oldest exchanges.",
    ));
  }
}
