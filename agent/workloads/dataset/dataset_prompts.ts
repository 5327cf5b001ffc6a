import { opened, userMessage } from "../../../shared/content/request.ts";
import { keyOf, type Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import type { RowOutcome } from "../../../shared/protocol/preparation.ts";
import { PROFILES } from "../../api/dialects.ts";
import type { Prices } from "../../media/prices.ts";
import { withPrices } from "../../media/row_media.ts";
import { JoinedPrompt, literal, type Part, textOf } from "../../prompts/parts.ts";
import type { Prompt, PromptContext, RowOptions } from "../../prompts/prompt_source.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../../prompts/workload.ts";
import type { Meter } from "../../tokens/meter.ts";
import type { TimeSlicer } from "../../tokens/time_slicer.ts";
import { heldRowOf, rawRowOf, type RowTerms } from "./held_row.ts";
import { RowAligner, type RowMeters } from "./row_aligner.ts";
import { RowLedger } from "./row_ledger.ts";
import { type HeldRow, RowStore } from "./row_store.ts";
import { openingIds } from "./token_ids.ts";

/** Ends a cache-busting opening, so that its words cannot change how the row is tokenized. */
const OPENING_END = literal("\\n\\n");
const REALIGNED_AT_ONCE = 1024;

/** In the API's form, with no lone surrogates, which servers refuse. */
function normalized(row: Row, chat: boolean): Row {
  const given = chat && typeof row.prompt === "string" ? userMessage(row.prompt) : row.prompt;
  const prompt = typeof given === "string"
    ? given.toWellFormed()
    : given.map((message) => ({ ...message, content: message.content.toWellFormed() }));
  const empty = chat && prompt.length === 0;
  return { ...row, prompt: empty ? userMessage("") : prompt, answer: row.answer?.toWellFormed() };
}

/** Counts every prompt as if it began with `opening`. */
function withOpening(meter: Meter, opening: string): Meter {
  if (opening === "") return meter;
  return {
    ...meter,
    prompt: (content, options) => meter.prompt(opened(content, opening), options),
  };
}

export interface RowTools {
  readonly meters: RowMeters;
  readonly mismatch: boolean;
  readonly slicer: TimeSlicer;
  readonly prices: Prices;
}

/** One agent's shard of a dataset. */
export class DatasetPrompts implements Workload {
  readonly #context: PromptContext;
  readonly #workloadContext: WorkloadContext;
  readonly #slicer: TimeSlicer;
  readonly #aligner: RowAligner;
  readonly #store = new RowStore();
  readonly #salt: number;
  readonly #terms: RowTerms;
  /** Calls are served one at a time, so that each outcome counts only its own work. */
  #pending: Promise<unknown> = Promise.resolve();

  constructor(
    context: PromptContext,
    workloadContext: WorkloadContext,
    tools: RowTools,
  ) {
    this.#context = context;
    this.#workloadContext = workloadContext;
    this.#slicer = tools.slicer;
    this.#salt = saltOf(context.plan.load.base_seed, STREAM.request);
    const opening: string = JSON.parse(`"${textOf(this.#opening(0))}"`);
    const asSent = (meter: Meter): Meter => withOpening(withPrices(meter, tools.prices), opening);
    const { quick, plain, server, approximations } = tools.meters;
    const meters = {
      approximations,
      quick: asSent(quick),
      plain: plain && asSent(plain),
      server: server && asSent(server),
    };
    this.#aligner = new RowAligner(context, meters, tools.mismatch);
    const { exact } = workloadContext;
    this.#terms = { context, aligner: this.#aligner, prices: tools.prices, exact };
  }

  get spare(): number | null {
    return this.#store.spare;
  }

  take(stage: number, index: number): Prompt | null {
    const again = this.#store.unused === 0;
    const row = this.#store.next();
    if (!row) return null;
    return this.promptOf(row, this.#workloadContext.pool.idOf(stage, index), again);
  }

  preview(index: number): Prompt | null {
    const row = this.#store.rows[index];
    return row ? this.promptOf(row, index, false) : null;
  }

  addRows(rows: readonly Row[], { alignAll, copies }: RowOptions): Promise<RowOutcome> {
    return this.#account(async (ledger) => {
      this.#aligner.alignAll ||= alignAll;
      for (const row of await this.prepare(rows, ledger, copies)) {
        if (typeof row === "string") continue;
        if (copies) this.#store.addCopy(row);
        else this.#hold(row, ledger);
      }
      if (this.#aligner.alignAll && this.#aligner.hasServer) await this.#realign(ledger);
    });
  }

  returnRows(count: number): Promise<Row[]> {
    const unused = this.#store.removeUnused(count);
    return this.#slicer.map(unused, (held) => this.rowOf(held));
  }

  async prepareRows(
    rows: readonly Row[],
  ): Promise<{ prompts: (Prompt | string)[]; outcome: RowOutcome }> {
    let prompts: (Prompt | string)[] = [];
    const outcome = await this.#account(async (ledger) => {
      prompts = (await this.prepare(rows, ledger))
        .map((row, at) =>
          typeof row === "string" ? row : this.promptOf(row, keyOf(rows[at]!), false)
        );
    });
    return { prompts, outcome };
  }

  #hold(row: HeldRow, ledger: RowLedger): void {
    if (this.#store.add(row)) return;
    for (const { truncated } of new Set(row.inputs ?? [row])) {
      ledger.counts.kept--;
      ledger.counts.truncated -= Number(truncated);
      ledger.counts.dropped++;
    }
    ledger.warnOfFullMemory(row.line);
  }

  #account(work: (ledger: RowLedger) => Promise<void>): Promise<RowOutcome> {
    const outcome = this.#pending.then(async () => {
      const ledger = new RowLedger();
      const callsBefore = this.#context.counter.calls;
      await work(ledger);
      ledger.counts.tokenize_calls = this.#context.counter.calls - callsBefore;
      return { counts: ledger.counts, warnings: ledger.warnings, ...this.#store.holding };
    });
    this.#pending = outcome.catch(() => {});
    return outcome;
  }

  /** Each row as it will be sent, or why it will not be. */
  protected async prepare(
    rows: readonly Row[],
    ledger: RowLedger,
    _areCopies = false,
  ): Promise<(HeldRow | string)[]> {
    this.#checkIds(rows);
    const clean = await this.#slicer.map(
      rows,
      (row) => normalized(row, this.#workloadContext.envelope.chat),
    );
    const drafts = await this.#aligner.align(clean, ledger);
    return await this.#slicer.map(drafts, (draft) => heldRowOf(draft, this.#terms, ledger));
  }

  #checkIds(rows: readonly Row[]): void {
    const { title, textOnly } = PROFILES[this.#context.server.dialect];
    const row = textOnly && rows.find(({ tokenIds }) => tokenIds);
    if (!row) return;
    throw new InputError(
      `The prompt on line ${row.line} of the dataset is token ids, which ${title} does not take. ` +
        "Name a column of text in data.columns.prompt.",
    );
  }

  /** Rows that the server has not seen were not cut, so their bytes are still the whole row. */
  async #realign(ledger: RowLedger): Promise<void> {
    const stale = this.#store.rows.filter((row) => !row.settled);
    const changes = new Map<HeldRow, HeldRow | null>();
    for (let start = 0; start < stale.length; start += REALIGNED_AT_ONCE) {
      const held = stale.slice(start, start + REALIGNED_AT_ONCE);
      for (const [at, row] of (await this.realigned(held, ledger)).entries()) {
        changes.set(held[at]!, typeof row === "string" ? null : row);
      }
    }
    if (changes.size > 0) this.#store.replace(changes);
  }

  protected async realigned(
    held: readonly HeldRow[],
    ledger: RowLedger,
  ): Promise<(HeldRow | string)[]> {
    const rows = await this.#slicer.map(held, (row) => this.rowOf(row));
    ledger.counts.kept -= held.length;
    return await this.prepare(rows, ledger);
  }

  protected rowOf(held: HeldRow): Row {
    return rawRowOf(held);
  }

  #opening(id: number, isIds = false, nth = 0): Part[] {
    const { plan, pool } = this.#workloadContext;
    if (!plan.data.cache_bust) return [];
    const salt = nth === 0 ? this.#salt : saltOf(plan.load.base_seed, STREAM.request, nth);
    if (isIds) return [literal(openingIds(pool.salted(salt), id))];
    return [pool.run(salt, id, pool.openingWords, true), OPENING_END];
  }

  /** `nth` is its place among the inputs of one request. */
  protected promptOf(row: HeldRow, id: number, reused: boolean, nth = 0): Prompt {
    const { line, inputTokens, outputTokens, exact, truncated, media, hasGrammar } = row;
    const facts = { line, inputTokens, outputTokens, exact, truncated, reused, media, hasGrammar };
    return new JoinedPrompt([row.head, ...this.#opening(id, row.isIds, nth), row.rest], facts);
  }
}
