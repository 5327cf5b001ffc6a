import type { Row } from "../../../shared/content/rows.ts";
import { escaped, literal, textOf } from "../../prompts/parts.ts";
import type { Prompt } from "../../prompts/prompt_source.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";
import type { CountText, Meter } from "../../tokens/meter.ts";
import { DatasetPrompts, type RowTools } from "../dataset/dataset_prompts.ts";
import type { RowLedger } from "../dataset/row_ledger.ts";
import type { RowToFit } from "../dataset/row_fit.ts";
import type { HeldRow } from "../dataset/row_store.ts";
import { shorten } from "../dataset/truncate.ts";
import type { ListWriter, Query } from "./input_lists.ts";
import type { InputTerms } from "./input_terms.ts";

const NOTHING = literal("");

/**
 * The inputs of one request. `head` holds only the query, and the other fields of `HeldRow` are
 * those of the first input.
 */
interface HeldList extends HeldRow {
  readonly inputs: readonly HeldRow[];
  /** How many of them, at the end, other requests have too. */
  readonly repeats: number;
  readonly query: Query | undefined;
}

function listOf(inputs: readonly HeldRow[], query?: Query, repeats = 0): HeldList {
  const settled = inputs.every((input) => input.settled);
  const text = { head: query?.text ?? NOTHING, rest: NOTHING };
  return { ...inputs[0]!, ...text, inputs, repeats, query, settled };
}

function framed(meter: Meter, tokens: number): Meter {
  return { text: meter.text, prompt: async (text) => await meter.text(text as string) + tokens };
}

function withFraming({ meters, ...tools }: RowTools, tokens: number): RowTools {
  const { quick, plain, server } = meters;
  return {
    ...tools,
    meters: {
      ...meters,
      quick: framed(quick, tokens),
      plain: plain && framed(plain, tokens),
      server: server && framed(server, tokens),
    },
  };
}

/** One agent's shard of a dataset, for embeddings or rerank. The ledger counts its inputs. */
export class PooledRows extends DatasetPrompts {
  readonly #terms: InputTerms;
  readonly #writer: ListWriter;
  readonly #countQuery: CountText;
  /**
   * Inputs of packed rows that passed the filters, and wait until there are enough for a request.
   */
  readonly #waiting: HeldRow[] = [];
  /** The first inputs, to fill the file's last request with. */
  readonly #fillers: HeldRow[] = [];

  constructor(terms: InputTerms, context: WorkloadContext, tools: RowTools, writer: ListWriter) {
    super(terms.context, context, withFraming(tools, terms.framing.single));
    this.#terms = terms;
    this.#writer = writer;
    const { quick, server } = tools.meters;
    const { tokenizer, plan } = terms.context;
    const asksServer = tools.mismatch || tokenizer === null || plan.tokenizer.align === "always";
    // The documents' counts meet the same failure, and tell of it.
    this.#countQuery = server && asksServer
      ? (text) => server.text(text).catch(() => quick.text(text))
      : quick.text;
  }

  protected override async prepare(
    rows: readonly Row[],
    ledger: RowLedger,
    areCopies = false,
  ): Promise<(HeldRow | string)[]> {
    const queries: (Query | undefined)[] = [];
    for (const { query } of rows) queries.push(query ? await this.#fitQuery(query) : undefined);
    const lists = rows.map((row, at) =>
      (row.inputs ?? [row]).map((input) => this.#beside(queries[at], input))
    );
    const fitted = await super.prepare(lists.flat(), ledger);
    let next = 0;
    return rows.map((row, at) => {
      const all = fitted.slice(next, next += lists[at]!.length);
      const kept = all.filter((input) => typeof input !== "string");
      // Copies go to an agent that has nothing, and no more rows follow them.
      if (row.packed) return this.#repack(kept, areCopies || all.length < this.#writer.batchSize);
      return kept.length > 0 ? listOf(kept, queries[at]) : all[0]!;
    });
  }

  protected override async realigned(
    held: readonly HeldRow[],
    ledger: RowLedger,
  ): Promise<(HeldRow | string)[]> {
    const lists = held as readonly HeldList[];
    const stale = new Map<HeldRow, Row>();
    for (const { inputs, query } of lists) {
      for (const input of inputs.filter(({ settled }) => !settled)) {
        stale.set(input, this.#beside(query, super.rowOf(input)));
      }
    }
    ledger.counts.kept -= stale.size;
    const fitted = await super.prepare([...stale.values()], ledger);
    const fresh = new Map(stale.keys().map((input, at) => [input, fitted[at]!]));
    return lists.map(({ inputs, query, repeats }) => {
      const all = inputs.map((input) => fresh.get(input) ?? input);
      const kept = all.filter((input) => typeof input !== "string");
      return kept.length > 0 ? listOf(kept, query, repeats) : all[0]!;
    });
  }

  protected override rowOf(held: HeldRow): Row {
    const { line, inputs, query } = held as HeldList;
    return {
      line,
      prompt: "",
      inputs: inputs.map((input) => super.rowOf(input)),
      query: query && JSON.parse(`"${textOf([query.text])}"`),
    };
  }

  protected override promptOf(held: HeldRow, id: number, reused: boolean): Prompt {
    const { inputs, repeats, query } = held as HeldList;
    const prompts = inputs.map((input, nth) =>
      super.promptOf(input, id, reused || nth >= inputs.length - repeats, nth)
    );
    return this.#writer.join(id, prompts, query);
  }

  /** The limit already leaves room for a generated query. */
  #beside(query: Query | undefined, input: Row): RowToFit {
    return { ...input, reserved: query ? query.tokens - this.#terms.queryTokens : 0 };
  }

  /** A query is cut only where it would leave the documents under half of the room. */
  async #fitQuery(given: string): Promise<Query> {
    const { room, context: { plan: { data: { truncation } } } } = this.#terms;
    const whole = given.toWellFormed();
    const tokens = await this.#countQuery(whole);
    const cut = tokens > room / 2 && (truncation === "left" || truncation === "right") &&
      await shorten(
        whole,
        { room: Math.floor(room / 2), side: truncation, exactly: false },
        (text) => this.#countQuery(text as string),
      );
    return cut
      ? { text: literal(escaped(cut.content as string)), tokens: cut.tokens, truncated: true }
      : { text: literal(escaped(whole)), tokens, truncated: false };
  }

  #repack(kept: readonly HeldRow[], isLast: boolean): HeldRow | string {
    const size = this.#writer.batchSize;
    const [waiting, fillers] = [this.#waiting, this.#fillers];
    for (const input of kept) {
      waiting.push(input);
      if (fillers.length < size) fillers.push(input);
    }
    if (waiting.length < (isLast ? 1 : size)) return "Its inputs wait for more.";
    const inputs = waiting.splice(0, size);
    const repeats = size - inputs.length;
    for (let nth = 0; nth < repeats; nth++) inputs.push(fillers[nth % fillers.length]!);
    return listOf(inputs, undefined, repeats);
  }
}
