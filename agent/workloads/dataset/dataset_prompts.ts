import { readContent, readTokenIds } from "../../../shared/content/forms/read.ts";
import { readOptions } from "../../../shared/content/forms/read_options.ts";
import { opened } from "../../../shared/content/request.ts";
import { keyOf, type Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import { API_TRAITS } from "../../../shared/plan/values/apis.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import type { RowOutcome } from "../../../shared/protocol/preparation.ts";
import { PROFILES } from "../../api/dialects.ts";
import type { Prices } from "../../media/prices.ts";
import { isPricedExactly, partedWithMedia, withFacts, withPrices } from "../../media/row_media.ts";
import { partedAtOpening, partedIds } from "../../prompts/envelope.ts";
import { fieldsOf, JoinedPrompt, literal, type Part, textOf } from "../../prompts/parts.ts";
import type { Prompt, PromptContext, RowOptions } from "../../prompts/prompt_source.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Workload, WorkloadContext } from "../../prompts/workload.ts";
import { type Meter, userMessage } from "../../tokens/meter.ts";
import type { TimeSlicer } from "../../tokens/time_slicer.ts";
import { type Draft, RowAligner, type RowMeters } from "./row_aligner.ts";
import { hasGrammar, ignoresFormat, rowForm } from "./row_form.ts";
import { RowLedger } from "./row_ledger.ts";
import { type HeldRow, RowStore } from "./row_store.ts";
import { openingIds } from "./token_ids.ts";

/** Ends a cache-busting opening, so that its words cannot change how the row is tokenized. */
const OPENING_END = literal("\\n\\n");
const REALIGNED_AT_ONCE = 1024;
const RETURNED_BYTES_AT_ONCE = 2_000_000;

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
  readonly #prices: Prices;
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
    this.#prices = tools.prices;
    const asSent = (meter: Meter): Meter => withOpening(withPrices(meter, tools.prices), opening);
    const { quick, plain, server, approximations } = tools.meters;
    const meters = {
      approximations,
      quick: asSent(quick),
      plain: plain && asSent(plain),
      server: server && asSent(server),
    };
    this.#aligner = new RowAligner(context, meters, tools.mismatch);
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
    const unused = this.#store.removeUnused(count, RETURNED_BYTES_AT_ONCE);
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
    ledger.warn("rows_memory_full", `No memory was left for the row on line ${row.line}.`);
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
    return await this.#slicer.map(drafts, (draft) => this.#conclude(draft, ledger));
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

  /** The row as it will be sent, or why it will not be. */
  #conclude(draft: Draft, ledger: RowLedger): HeldRow | string {
    const { row, fit, check } = draft;
    const { api, data } = this.#context.plan;
    const { counts } = ledger;
    if (check === "verified") counts.verified++;
    if (fit.verdict !== "kept") {
      const subject = `The row on line ${row.line}`;
      if (fit.verdict === "too_long" && data.truncation === "error") {
        throw new InputError(
          `${subject} of the dataset cannot be sent: ${fit.reason}. ` +
            "Shorten it, or set data.truncation to right, left or drop.",
        );
      }
      const why = `${subject} is left out: ${fit.reason}.`;
      counts[fit.verdict === "filtered" ? "filtered" : "dropped"]++;
      if (fit.verdict === "unusable") ledger.warn("row_unusable", why);
      return why;
    }
    const { inputTokens, outputTokens, wantedOutput, tokenIds } = fit;
    const truncated = fit.truncated || row.truncated === true;
    const counted = check === "verified" || (check === "none" && this.#workloadContext.exact);
    const asked = truncated || constantOf(data.input_distribution) !== null;
    counts.kept++;
    if (truncated) counts.truncated++;
    if (fit.missed || check === "failed") counts.missed++;
    if (outputTokens < wantedOutput) {
      ledger.warn(
        "output_shortened",
        `Output lengths are lowered to fit the context: on line ${row.line}, to ${outputTokens}.`,
      );
    }
    const isEstimate = draft.hasTools && !this.#aligner.knowsTools(draft);
    if (isEstimate) {
      ledger.warn(
        "tools_estimated",
        `The tokens of tools, as on line ${row.line}, are estimates: the server did not count ` +
          "them, and no chat template here shows them. Name the model's tokenizer with --tokenizer.",
      );
    }
    const { dialect } = this.#context.server;
    if (ignoresFormat(api.type, dialect, row.options)) {
      ledger.warn(
        "row_format_ignored",
        `${PROFILES[dialect].title} ignores a row's response format, as on line ${row.line}, ` +
          `on ${API_TRAITS[api.type].title}. To have it followed, set api.type to chat.`,
      );
    }
    const isPriced = isPricedExactly(fit.content, this.#prices);
    if (!isPriced) {
      ledger.warn(
        "media_estimated",
        `The tokens of media, as on line ${row.line}, are estimates when rows are fitted to the ` +
          "context. Results have the server's counts.",
      );
    }
    const form = rowForm(api.type, dialect);
    return {
      line: row.line,
      ...tokenIds ? { ...partedIds(form, tokenIds), isIds: true } : partedWithMedia(
        fit.content,
        (content) => partedAtOpening(form, content, row.options, data.cache_bust),
      ),
      hasGrammar: hasGrammar(row.options),
      inputTokens,
      outputTokens,
      wantedOutput,
      truncated,
      exact: isPriced && (tokenIds !== undefined || (counted && !isEstimate) || asked),
      settled: tokenIds !== undefined || check !== "none",
    };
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

  protected rowOf({ line, head, rest, wantedOutput, truncated, media }: HeldRow): Row {
    const fields = fieldsOf(head, rest);
    const tokenIds = readTokenIds(fields);
    const options = readOptions(fields);
    const prompt = tokenIds ? "" : withFacts(readContent(fields), media) as Row["prompt"];
    const row = { line, prompt, outputTokens: wantedOutput, truncated };
    return { ...row, ...(tokenIds && { tokenIds }), ...(options && { options }) };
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
