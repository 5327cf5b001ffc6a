import { promptShapingFields } from "../../shared/content/prompt_fields.ts";
import { messagesOf, userMessage } from "../../shared/content/request.ts";
import { InputError, messageOf, RunError } from "../../shared/errors.ts";
import { readsDataset } from "../../shared/plan/traits.ts";
import { generates, takesMessages } from "../../shared/plan/values/apis.ts";
import type { Calibration } from "../../shared/protocol/preparation.ts";
import { clip } from "../../shared/text.ts";
import type { Warning, WarningCode } from "../../shared/warning.ts";
import { promptRoom } from "../api/dialects.ts";
import { APIS } from "../api/registry.ts";
import { type MeasuredMedia, measureMedia } from "../media/measure_media.ts";
import { type CalibrationData, NO_FRAMING } from "../prompts/calibration_data.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import { type Vocabulary, WordPool } from "../prompts/word_pool.ts";
import {
  type CountContent,
  countLikeServer,
  guessedFraming,
  ProbePrompts,
  wrapperOf,
} from "../tokens/framing.ts";
import { canAskServer, countsWholePrompts, type CountText } from "../tokens/meter.ts";
import { PieceCounter, PROBE_TEXT } from "../tokens/piece_counter.ts";
import { TimeSlicer } from "../tokens/time_slicer.ts";
import { tryTools } from "../tokens/tool_trial.ts";
import { knownWords, siftVocabulary, UNCHECKED_VOCABULARY } from "../tokens/vocabulary.ts";
import { checkLengths } from "./check_lengths.ts";
import { estimateWarning } from "./estimate_warning.ts";
import { measureCorpus } from "./synthetic/corpus.ts";

/** Word counts of the prompts that check the finished pool, by `tokenizer.align`. */
const CHECKED_LENGTHS = {
  auto: [1, 2, 33, 500],
  always: Array.from({ length: 32 }, (_, at) => 1 + at * at),
  off: [],
};
const PROBED_LENGTHS = [200];
const WORDS_BESIDE_MEDIA = 8;
/** Checking the word pool takes 8 completions when every word qualifies. */
const MOST_SIFTING_PROBES = 64;

type Basis = Calibration["basis"];

/** Starts from what the tokenizer says, and lets the server correct as much as it can. */
class Calibrator {
  readonly #context: PromptContext;
  readonly #slicer: TimeSlicer;
  readonly #warnings: Warning[] = [];
  readonly #data: CalibrationData;
  #local: CountText | null = null;
  #basis: Basis = "estimate";
  #mismatch = false;
  #probes = 0;

  constructor(context: PromptContext) {
    this.#context = context;
    this.#slicer = new TimeSlicer(context.signal);
    this.#data = {
      vocabulary: UNCHECKED_VOCABULARY,
      framing: guessedFraming(context),
      unseen: NO_FRAMING,
      templateAgrees: true,
      toolCounts: { server: true, template: true },
      wrapper: wrapperOf(context),
      corpus: null,
    };
  }

  async run(): Promise<Calibration> {
    const context = this.#context;
    const callsBefore = context.counter.calls;
    const templated = await this.#askTokenizer();
    const own = this.#data.framing;
    const measured = await this.#measure();
    const { single, system, exchange } = this.#data.framing;
    this.#data.templateAgrees = system === own.system && exchange === own.exchange;
    // A template here knows nothing of what a server makes of the request's other fields.
    const known = templated &&
      (this.#probes === 0 || promptShapingFields(context.plan).length === 0);
    if (!known && !measured) this.#basis = "estimate";
    if (this.#basis === "estimate") this.#warnings.push(estimateWarning(context));
    await this.#tryTools();
    const media = await this.#measureMedia();
    this.#warnings.push(...checkLengths(context, this.#data.framing, media?.mostTokens));
    return {
      basis: this.#basis,
      mismatch: this.#mismatch,
      ...(measured && { overhead: single }),
      ...(media && { media: media.costs }),
      tokenizeCalls: context.counter.calls - callsBefore,
      probeCompletions: this.#probes,
      warnings: this.#warnings,
      details: this.#data,
    };
  }

  /** Whether the tokenizer could also tell the framing, which for a chat takes a template. */
  async #askTokenizer(): Promise<boolean> {
    const context = this.#context;
    const { tokenizer } = context;
    if (!tokenizer) return false;
    const pieces = new PieceCounter(tokenizer);
    this.#local = (text) => this.#slicer.run(pieces.count(text));
    const known = await this.#slicer.run(knownWords(tokenizer));
    if (!this.#adopt(await siftVocabulary(known, this.#local), "tokenizer")) return false;
    return await this.#frame(async (content) => {
      await this.#slicer.breathe();
      return countLikeServer(context, content);
    });
  }

  /** Whether the server could tell the framing, by `/tokenize` or by its `usage`. */
  async #measure(): Promise<boolean> {
    const context = this.#context;
    if (context.plan.tokenizer.align === "off") return false;
    const probe = (work: () => Promise<boolean>): Promise<boolean> =>
      this.#attempt("probe_failed", "A one-token probe", work);
    const counted = canAskServer(context) &&
      await this.#attempt("tokenize_failed", "Counting with the server", () => this.#askServer());
    if (!counted || !countsWholePrompts(context)) return await probe(() => this.#probe());
    // An API with its own counting route is translated to chat by the server, and `/tokenize` may
    // not count it the same way. Nor does `/tokenize` know what goes around a rerank's query and
    // document.
    const isPlain = promptShapingFields(context.plan).length === 0 &&
      !APIS[context.plan.api.type].countRoute && generates(context.plan.api);
    return isPlain || await probe(() => this.#confirm());
  }

  async #askServer(): Promise<boolean> {
    const { counter, corpus, plan, signal } = this.#context;
    const server: CountText = (text) => {
      signal.throwIfAborted();
      return counter.countText(text);
    };
    if (this.#local) this.#compare(await this.#local(PROBE_TEXT), await server(PROBE_TEXT));
    const vocabulary = await siftVocabulary(this.#data.vocabulary, server);
    if (corpus !== null) {
      const typical = plan.data.input_distribution?.mean ?? 1000;
      const meters = { local: this.#local, server };
      this.#data.corpus = await measureCorpus(corpus, typical, meters, this.#slicer);
    }
    this.#adopt(vocabulary, "server");
    if (!countsWholePrompts(this.#context)) return true;
    const count: CountContent = (content) => counter.countPrompt(content);
    await this.#frame(count);
    await this.#verify(count, CHECKED_LENGTHS[plan.tokenizer.align]);
    return true;
  }

  readonly #bill: CountContent = async (content) => {
    const { counter, plan } = this.#context;
    this.#probes++;
    const tokens = await counter.countByCompletion(content);
    // A probe's query is one token.
    return tokens !== null && plan.api.type === "rerank" ? tokens - 1 : tokens;
  };

  /** Learns the framing from the `usage` of one-token completions. */
  async #probe(): Promise<boolean> {
    const { plan, server, tokenizer, corpus } = this.#context;
    // Elsewhere completions may cost money, and a tokenizer does the same for nothing.
    const sifts = server.dialect === "ollama" && !tokenizer && !readsDataset(plan) && !corpus;
    if (sifts) this.#adopt(await this.#siftByCompletions(), "server");
    const framed = await this.#frame(this.#bill);
    if (framed) await this.#verify(this.#bill, PROBED_LENGTHS);
    return framed;
  }

  /** Sifting compares counts with each other, so the framing that they all include does no harm. */
  async #siftByCompletions(): Promise<Vocabulary | null> {
    const chat = takesMessages(this.#context.plan.api);
    let counted = true;
    return await siftVocabulary(this.#data.vocabulary, async (text) => {
      counted &&= this.#probes < MOST_SIFTING_PROBES;
      const tokens = counted ? await this.#bill(chat ? userMessage(text) : text) : null;
      counted &&= tokens !== null;
      // No group qualifies at this count, so the search ends, and keeps what it has confirmed.
      return tokens ?? Infinity;
    });
  }

  /**
   * Sends a completion to see how many tokens the request's other fields add, which `/tokenize` may
   * not know.
   */
  async #confirm(): Promise<boolean> {
    const seen = this.#data.framing;
    const prompts = this.#probePrompts();
    const single = await prompts.overhead(this.#bill);
    if (single === null) throw new RunError("the server sent no usage");
    if (single !== seen.single) {
      const billed = this.#data.framing = await prompts.framing(this.#bill, { ...seen, single });
      this.#data.unseen = {
        single: single - seen.single,
        system: billed.system - seen.system,
        exchange: billed.exchange - seen.exchange,
      };
    }
    // A gateway's counting route may only estimate.
    if (this.#context.server.apiCounts === "all") await this.#verify(this.#bill, PROBED_LENGTHS);
    return true;
  }

  async #measureMedia(): Promise<MeasuredMedia | null> {
    const { media = [] } = this.#context;
    if (media.length === 0) return null;
    const { content } = messagesOf(this.#probePrompts().single(WORDS_BESIDE_MEDIA))[0]!;
    const measured = await measureMedia(this.#context, media, content, this.#bill);
    this.#warnings.push(...measured.warnings);
    return measured;
  }

  async #tryTools(): Promise<void> {
    const { toolUse, plan } = this.#context;
    if (!toolUse || plan.tokenizer.align === "off") return;
    this.#probes++;
    const data = this.#data;
    data.toolCounts = await tryTools(this.#context, toolUse, data, this.#local) ?? data.toolCounts;
  }

  #adopt(vocabulary: Vocabulary | null, basis: Basis): boolean {
    this.#basis = vocabulary ? basis : "estimate";
    if (vocabulary) this.#data.vocabulary = vocabulary;
    return vocabulary !== null;
  }

  #probePrompts(): ProbePrompts {
    const { vocabulary, wrapper } = this.#data;
    return new ProbePrompts(this.#context, new WordPool(vocabulary), wrapper);
  }

  async #frame(count: CountContent): Promise<boolean> {
    const prompts = this.#probePrompts();
    const single = await prompts.overhead(count);
    if (single === null) return false;
    this.#data.framing = await prompts.framing(count, { ...this.#data.framing, single });
    return true;
  }

  async #verify(count: CountContent, lengths: readonly number[]): Promise<void> {
    const { single } = this.#data.framing;
    const probePrompts = this.#probePrompts();
    const room = promptRoom(this.#context.server, 1) - single;
    for (const length of lengths) {
      const words = Math.max(1, Math.min(length, room >> 1));
      const tokens = await count(probePrompts.single(words));
      if (tokens === null || tokens === words + single) continue;
      this.#basis = "estimate";
      this.#warnings.push({
        code: "lengths_unverified",
        message: `A prompt built to have ${words + single} tokens has ${tokens} by the server's ` +
          "count.",
      });
      return;
    }
  }

  #compare(local: number, server: number): void {
    if (local === server) return;
    this.#mismatch = true;
    this.#warnings.push({
      code: "tokenizer_mismatch",
      message: `The tokenizer counts a test text as ${local} tokens and the server as ${server}. ` +
        "Prompts are aligned to the server's counts.",
    });
  }

  async #attempt(
    code: WarningCode,
    action: string,
    work: () => Promise<boolean>,
  ): Promise<boolean> {
    try {
      return await work();
    } catch (error) {
      this.#context.signal.throwIfAborted();
      if (error instanceof InputError) throw error;
      if (code === "tokenize_failed" && this.#basis === "server") {
        this.#basis = this.#local ? "tokenizer" : "estimate";
      }
      const message = `${action} failed, so prompt lengths are not confirmed: ${messageOf(error)}`;
      this.#warnings.push({ code, message: clip(message, 1000) });
      return false;
    }
  }
}

/** Learns what words and framing cost on one server, in a number of calls that the load never changes. */
export async function calibrate(context: PromptContext): Promise<Calibration> {
  return await new Calibrator(context).run();
}
