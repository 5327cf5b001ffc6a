import pLimit from "p-limit";
import { sumOf } from "../../../shared/collections.ts";
import { type Content, usesTools } from "../../../shared/content/request.ts";
import type { Row } from "../../../shared/content/rows.ts";
import { messageOf } from "../../../shared/errors.ts";
import { clip } from "../../../shared/text.ts";
import { promptRoom } from "../../api/dialects.ts";
import { utf8Length } from "../../prompts/parts.ts";
import type { PromptContext } from "../../prompts/prompt_source.ts";
import type { Meter } from "../../tokens/meter.ts";
import { fitRow, type FittedRow, type RowFit, serverFor } from "./row_fit.ts";
import type { RowLedger } from "./row_ledger.ts";

/** Rows of one call that `auto` checks, spread evenly over it. */
const SAMPLED_ROWS = 16;
/** A batch's rows come a few at a time, so the sample thins out once this many were checked. */
const SAMPLED_BEFORE_THINNING = 64;
const THINNED_STRIDE = 32;
const ROWS_AT_ONCE = 4;
const FAILURES_BEFORE_GIVING_UP = 3;
const NEAR_LIMIT_FACTOR = 1.25;
/** A template may quote the whole row, and the messages in an agent's results have a size limit. */
const LONGEST_REFUSAL = 800;

export interface RowMeters {
  /** The piece cache, or else the estimate. */
  readonly quick: Meter;
  /** Rises when `quick` had to approximate. */
  approximations(): number;
  /** Plain encoding, to settle those cases where there is no server to ask. */
  readonly plain: Meter | null;
  readonly server: Meter | null;
}

export interface Draft {
  readonly row: Row;
  fit: RowFit;
  /**
   * It is so near the context limit that a small miscount could make it overflow, or be refused
   * wrongly.
   */
  readonly risky: boolean;
  readonly approximated: boolean;
  /**
   * Each server passes tools to its template in its own way, so only the server's count can be
   * trusted.
   */
  readonly hasTools: boolean;
  check: "none" | "verified" | "failed";
}

/** Spares the call for a prompt that was just counted. */
function remembering(meter: Meter, known: Content, tokens: number): Meter {
  return {
    text: meter.text,
    prompt: (content, options) =>
      content === known ? Promise.resolve(tokens) : meter.prompt(content, options),
  };
}

/** Fits rows by the tokenizer's counts, and has the server check as many as need it. */
export class RowAligner {
  /** Every row goes to the server: it is known to disagree, or the plan asks for it. */
  alignAll: boolean;
  readonly #context: PromptContext;
  readonly #meters: RowMeters;
  #distrusted: boolean;
  #failures = 0;
  #kept = 0;
  #sampled = 0;

  constructor(context: PromptContext, meters: RowMeters, mismatch: boolean) {
    this.#context = context;
    this.#meters = meters;
    this.#distrusted = mismatch || context.tokenizer === null;
    this.alignAll = this.#distrusted || context.plan.tokenizer.align === "always";
  }

  get hasServer(): boolean {
    return this.#meters.server !== null;
  }

  /** Whether the meter that had the last word on a row counts tools, or only estimates them. */
  knowsTools({ check }: Draft): boolean {
    return this.#meters[check === "verified" ? "server" : "quick"]?.knowsTools === true;
  }

  async align(rows: readonly Row[], ledger: RowLedger): Promise<Draft[]> {
    const drafts: Draft[] = [];
    for (const row of rows) drafts.push(await this.#draft(row));
    const { server, plain } = this.#meters;
    if (!server) {
      for (const draft of drafts) {
        if (plain && draft.approximated && !draft.row.tokenIds) await this.#settle(draft, plain);
      }
      return drafts;
    }
    this.#failures = 0;
    const check = (draft: Draft): Promise<void> => this.#check(draft, server, ledger);
    const templateDecides = this.#meters.quick.knowsTools && !server.knowsTools;
    const texts = drafts.filter((it) => !it.row.tokenIds && !(it.hasTools && templateDecides));
    const sample = this.#sample(texts.filter((it) => it.fit.verdict === "kept" && !it.hasTools));
    const doubted = texts.filter((it) =>
      it.risky || it.approximated || sample.has(it) || (it.hasTools && server.knowsTools)
    );
    const limit = pLimit(ROWS_AT_ONCE);
    await limit.map(doubted, check);
    if (this.alignAll) await limit.map(texts.filter((draft) => draft.check === "none"), check);
    return drafts;
  }

  #sample(kept: readonly Draft[]): Set<Draft> {
    const least = this.#sampled < SAMPLED_BEFORE_THINNING ? 1 : THINNED_STRIDE;
    const stride = Math.max(least, Math.ceil(kept.length / SAMPLED_ROWS));
    const sample = new Set(kept.filter(() => this.#kept++ % stride === 0));
    this.#sampled += sample.size;
    return sample;
  }

  async #draft(row: Row): Promise<Draft> {
    const before = this.#meters.approximations();
    let fit: RowFit;
    try {
      fit = await this.#fit(row, this.#meters.quick);
    } catch (error) {
      this.#context.signal.throwIfAborted();
      const words = clip(messageOf(error), LONGEST_REFUSAL);
      fit = { verdict: "unusable", reason: `the chat template refuses it: ${words}` };
    }
    const risky = fit.verdict === "kept" ? this.#nearLimit(row, fit) : fit.verdict === "too_long";
    const approximated = fit.verdict === "kept" && this.#meters.approximations() > before;
    const hasTools = usesTools(row.prompt, row.options);
    return { row, fit, risky, approximated, hasTools, check: "none" };
  }

  /** Tokenizers differ most on text outside ASCII, so each extra byte widens the margin. */
  #nearLimit(row: Row, { content, inputTokens, outputTokens, truncated }: FittedRow): boolean {
    if (truncated) return true;
    const texts = typeof content === "string" ? [content] : content.map((it) => it.content);
    const extra = sumOf(texts, (text) => utf8Length(text) - text.length);
    const most = inputTokens * NEAR_LIMIT_FACTOR + 2 * extra;
    return most > promptRoom(serverFor(row, this.#context.server), outputTokens);
  }

  #fit(row: Row, meter: Meter): Promise<RowFit> {
    return fitRow(row, this.#context.plan, serverFor(row, this.#context.server), meter);
  }

  /** Counts the draft with `judge`, and fits the row anew by that meter unless the two agree. */
  async #settle(draft: Draft, judge: Meter, refit = false): Promise<number | null> {
    const { row, fit } = draft;
    if (fit.verdict !== "kept") {
      draft.fit = await this.#fit(row, judge);
      return null;
    }
    const tokens = await judge.prompt(fit.content, row.options);
    if (refit || tokens !== fit.inputTokens) {
      draft.fit = await this.#fit(row, remembering(judge, fit.content, tokens));
    }
    return tokens;
  }

  async #check(draft: Draft, server: Meter, ledger: RowLedger): Promise<void> {
    const { signal, tokenizer } = this.#context;
    signal.throwIfAborted();
    draft.check = "failed";
    if (this.#failures >= FAILURES_BEFORE_GIVING_UP) return;
    const { fit, row } = draft;
    try {
      const tokens = await this.#settle(draft, server, this.#distrusted);
      draft.check = "verified";
      this.#failures = 0;
      if (!tokenizer || draft.hasTools || fit.verdict !== "kept" || tokens === fit.inputTokens) {
        return;
      }
      this.alignAll = true;
      ledger.counts.mismatched++;
      ledger.warn(
        "row_mismatch",
        `The tokenizer counts the row on line ${row.line} as ${fit.inputTokens} tokens and the ` +
          `server as ${tokens}. Every row is aligned to the server's count.`,
      );
    } catch (error) {
      signal.throwIfAborted();
      this.#failures++;
      ledger.warn(
        "tokenize_failed",
        `The server could not count the row on line ${row.line}: ${messageOf(error)} ` +
          "Rows it did not count keep their unconfirmed lengths and are counted as missed.",
      );
    }
  }
}
