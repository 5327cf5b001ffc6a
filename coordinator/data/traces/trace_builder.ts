import { type Trace, TRACE_OUTPUT_TOKENS } from "../../../shared/content/trace.ts";
import { TIME_UNITS, type TraceSection } from "../../../shared/plan/data_section.ts";
import type { Warning } from "../../../shared/warning.ts";
import { fileError } from "../../io/files.ts";
import type { TraceReading } from "../../results/trace_reading.ts";
import { BadRecord, isBlank, shown, wholeNumber } from "../records/source_record.ts";
import { ArrivalColumn } from "./arrival_column.ts";
import { BlockColumn } from "./block_column.ts";
import {
  cell,
  columnFinder,
  type Columns,
  type Fields,
  type Layout,
  LAYOUTS,
  promptKeyOf,
} from "./layouts.ts";
import { NotedRows } from "./noted_rows.ts";
import { NumberColumn } from "./number_column.ts";

export type TraceFile = Omit<TraceSection, "speed">;

/** Is shown each row, also one that is left out as failed, to find the sessions among them. */
export interface TurnObserver {
  add(row: Fields, columns: Columns, line: number, isFailed: boolean): void;
}

/** What a plan takes from a trace. */
export interface TraceUse {
  readonly times: boolean;
  /** Its rows give the prompts, by their lengths or text; or it is the dataset too; or neither. */
  readonly prompts: "rows" | "dataset" | "none";
  /** Replies have no length, as in embeddings, so the column of outputs says nothing. */
  readonly ignoresOutputs?: boolean;
  /** Turns `prompts: "none"` into "rows" if the first row has text or lacks an output length. */
  readonly takesPartialRows?: boolean;
  readonly turns?: TurnObserver;
}

/** Which of a dataset's records belongs to each arrival. */
export interface Places {
  /** How many records the trace accounts for, with those that it leaves out. */
  readonly records: number;
  /** -1 where the prompt is generated. Null if each arrival has the record of its own number. */
  readonly ofIndex: Int32Array | null;
}

export interface ReadTrace {
  readonly trace: Trace;
  /** Set where the plan's prompts are those of its rows. */
  readonly givesPrompts?: boolean;
  readonly places: Places;
  /** For each of the trace's rows, its number in the file's order; null if that is the same. */
  readonly order?: Uint32Array | null;
  readonly reading: TraceReading;
  /** `data.output_distribution` has rows to apply to. */
  readonly lacksOutputs: boolean;
  readonly warnings: Warning[];
}

const MAX_NAMED_COLUMNS = 21;
const TOTALS = /^(grand )?totals?:?$/i;
const MAX_TOKENS = 2 ** 32 - 1;

/** Null if the row gives none. */
function lengthIn(row: Fields, key: string | undefined): number | null {
  const value = cell(row, key);
  if (typeof value === "string" && /^\d{1,9}$/.test(value)) return Number(value);
  return isBlank(value) ? null : Math.min(MAX_TOKENS, wholeNumber(value, key!));
}

function isPartial(row: Fields, columns: Columns): boolean {
  return promptKeyOf(row, columns) !== undefined ||
    (!isBlank(cell(row, columns.input)) && isBlank(cell(row, columns.output)));
}

function isTurn(row: Fields, { turnOf, parent }: Columns): boolean {
  if (!isBlank(cell(row, turnOf))) return true;
  return !isBlank(cell(row, parent)) && !(Number(cell(row, parent)) < 0);
}

/** The rows in order of time; null if they are in it already. */
export function orderOf(at: Float64Array): Uint32Array | null {
  if (at.every((time, row) => row === 0 || time >= at[row - 1]!)) return null;
  return new Uint32Array(at.length).map((_, row) => row).sort((a, b) => at[a]! - at[b]! || a - b);
}

/** Takes a trace's rows one by one, and keeps a few numbers of each. */
export class TraceBuilder {
  readonly #source: TraceFile;
  readonly #use: TraceUse;
  readonly #layout: Layout;
  readonly #find: (row: Fields) => Columns;
  readonly #arrivals = new ArrivalColumn();
  readonly #inputTokens = new NumberColumn(Uint32Array);
  readonly #outputTokens = new NumberColumn(Uint32Array);
  readonly #places = new NumberColumn(Int32Array);
  readonly #blocks: BlockColumn;
  readonly #failed = new NotedRows();
  readonly #withImages = new NotedRows();
  readonly #turns = new NotedRows();
  readonly #withText = new NotedRows();
  readonly #withoutOutput = new NotedRows();
  /** The first few different sets of columns, and the first column that held a prompt. */
  readonly #shapes = new Map<string, Columns>();
  #lastShape: Columns | undefined;
  #promptKey: string | undefined;
  #isTimed: boolean | undefined;
  #firstWithoutPrompt: number | undefined;
  #textLacksOutputs = true;
  #records = 0;

  constructor(source: TraceFile, use: TraceUse, layout: Layout, first: Fields) {
    this.#source = source;
    this.#layout = layout;
    this.#find = columnFinder(layout);
    const takesRows = use.takesPartialRows && isPartial(first, this.#find(first));
    this.#use = takesRows ? { ...use, prompts: "rows" } : use;
    const own = source.block_size ?? layout.blockTokens ?? 0;
    const isOpen = !source.block_size && !source.format && layout === LAYOUTS.Mooncake;
    this.#blocks = new BlockColumn(isOpen ? [own, LAYOUTS.Bailian.blockTokens] : [own]);
  }

  /** The dataset's reader goes over the same records, and names those that cannot be sent. */
  get isDataset(): boolean {
    const { prompts } = this.#use;
    return prompts === "dataset" || (prompts === "rows" && this.#withText.count > 0);
  }

  /** Records that have no time, since they cannot be read. */
  pass(records: number): void {
    this.#records += records;
  }

  add(row: Fields, line: number): void {
    const columns = this.#columnsOf(row);
    const { prompts } = this.#use;
    const promptKey = promptKeyOf(row, columns);
    if (promptKey === undefined && TOTALS.test(String(cell(row, columns.all[0])))) {
      throw new BadRecord("this is a row of totals, not a request; remove it");
    }
    const hasOwn = promptKey !== undefined || prompts === "dataset";
    const input = hasOwn ? null : lengthIn(row, columns.input);
    const output = hasOwn || this.#use.ignoresOutputs ? null : lengthIn(row, columns.output);
    const isGenerated = prompts === "rows" && input !== null;
    const place = isGenerated ? -1 : this.#records++;
    this.#use.turns?.add(row, columns, line, input === 0 || output === 0);
    if (input === 0 || output === 0) return this.#failed.add(line);
    if (prompts === "rows" && !hasOwn) this.#requireLengths(input, output, line);
    this.#isTimed ??= this.#use.times ||
      (columns.time ?? columns.delay ?? (this.#use.turns && columns.session)) !== undefined;
    if (this.#isTimed) this.#arrivals.add(row, columns, line);
    if (this.#use.times && isTurn(row, columns)) this.#turns.add(line);
    this.#inputTokens.push(input ?? 0);
    this.#outputTokens.push(output ?? 0);
    this.#places.push(place);
    if (prompts === "rows" && this.#layout.blockTokens !== null) {
      this.#blocks.add(isGenerated ? cell(row, columns.blocks) : null, input ?? 0);
    }
    if (promptKey !== undefined) this.#withText.add(line);
    this.#promptKey ??= promptKey;
    if (promptKey !== undefined) this.#textLacksOutputs &&= isBlank(cell(row, columns.output));
    if (Number(cell(row, columns.images)) > 0) this.#withImages.add(line);
  }

  finish(): ReadTrace {
    const { file, time_unit } = this.#source;
    const requests = this.#places.length;
    if (requests === 0) {
      throw fileError(file, null, "every row has 0 input or output tokens; none can be replayed.");
    }
    if (this.#use.times && !this.#arrivals.hasTimes) {
      throw fileError(file, null, "no row has a timestamp or a delay, so it cannot time a replay.");
    }
    if (this.#firstWithoutPrompt !== undefined && !this.isDataset) {
      const problem = `${this.#layout.input} is missing, and so are text_input and messages.`;
      const remedy = "To take only the times from this file, set data.input_distribution.";
      throw fileError(file, this.#firstWithoutPrompt, `${problem} ${remedy}`);
    }
    const warnings = this.#warnings();
    const layout = this.#finalLayout(warnings);
    const isLog = this.#withText.count > 0 || layout.format === null;
    const units = { given: time_unit ? TIME_UNITS[time_unit] : null, implied: layout.unit, isLog };
    const { at, unit } = this.#isTimed
      ? this.#arrivals.finish(file, units, warnings)
      : { at: new Float64Array(requests), unit: null };
    const order = orderOf(at);
    function sorted<Values extends Float64Array | Uint32Array | Int32Array>(
      values: Values,
    ): Values {
      return order ? values.map((_, index) => values[order[index]!]!) as Values : values;
    }
    const blockTokens = this.#blocks.size;
    const trace: Trace = {
      at: sorted(at),
      inputTokens: sorted(this.#inputTokens.finish()),
      outputTokens: sorted(this.#outputTokens.finish()),
      ...this.#blocks.finish(order),
      blockTokens: blockTokens ?? 0,
    };
    const places = this.#places.finish();
    const isPlain = this.#records === 0 || (order === null && places.every((it, at) => it === at));
    return {
      trace,
      order,
      givesPrompts: this.#use.prompts === "rows",
      places: { records: this.#records, ofIndex: isPlain ? null : sorted(places) },
      reading: {
        file,
        format: layout.format,
        requests,
        seconds: this.#use.times ? trace.at.at(-1)! : null,
        time_unit: this.#use.times ? unit : null,
        block_size: blockTokens,
        with_text: this.#use.prompts === "none" ? 0 : this.#withText.count,
        unused_columns: this.#unusedColumns(),
      },
      lacksOutputs: this.#withText.count > 0
        ? this.#textLacksOutputs
        : this.#withoutOutput.count > 0,
      warnings,
    };
  }

  #columnsOf(row: Fields): Columns {
    const columns = this.#find(row);
    if (columns !== this.#lastShape && this.#shapes.size < 1000) {
      this.#shapes.set(columns.all.join(), columns);
    }
    return this.#lastShape = columns;
  }

  /**
   * Checks a row that has no text. If it has no length either, that is an error only in a trace
   * without text.
   */
  #requireLengths(
    input: number | null,
    output: number | null,
    line: number,
  ): void {
    const layout = this.#layout;
    if (input === null) {
      if (layout.blockTokens === null) throw new BadRecord(`${layout.input} is missing`);
      return void (this.#firstWithoutPrompt ??= line);
    }
    if (output !== null || this.#use.ignoresOutputs) return;
    // Only Mooncake's readers take it as optional. In the other layouts it is a damaged row.
    if (layout.blockTokens === null) throw new BadRecord(`${layout.output} is missing`);
    this.#withoutOutput.add(line);
  }

  /** Without its ids of chats, Bailian shows only in its blocks and its fractions of a second. */
  #finalLayout(warnings: Warning[]): Layout {
    const { block_size, time_unit } = this.#source;
    const { size } = this.#blocks;
    // Where the plan alone shows that `block_size` is unused, the key's scope has already warned.
    const mightHaveBlocks = this.#use.prompts === "rows" || this.#use.takesPartialRows;
    if (block_size && size === null && mightHaveBlocks) {
      const message = "The trace's block_size has no effect: no prompt is built from hash_ids.";
      warnings.push({ code: "key_ignored", message });
    }
    const isInDoubt = this.#layout === LAYOUTS.Mooncake && !block_size &&
      size === LAYOUTS.Bailian.blockTokens;
    if (!isInDoubt) return this.#layout;
    const layout = this.#arrivals.hasFractions ? LAYOUTS.Bailian : LAYOUTS.Mooncake;
    if (!time_unit && this.#use.times) {
      const unit = layout === LAYOUTS.Bailian ? "seconds" : "milliseconds";
      warnings.push({
        code: "trace_time_unit",
        message: "The trace has Bailian's blocks of 16 tokens but only Mooncake's columns; its " +
          `timestamps are read as ${unit}. If that is wrong, set the trace's time_unit (s or ms).`,
      });
    }
    return layout;
  }

  #warnings(): Warning[] {
    const { prompts } = this.#use;
    return [
      ...this.#failed.warnings(
        "trace_rows_skipped",
        "Requests that the trace records as failed (0 input or output tokens) are left out",
      ),
      ...this.#arrivals.usesDelays ? [] : this.#turns.warnings(
        "trace_turns_timed",
        "Turns of sessions keep their recorded times, and do not wait for the reply before them",
        "To have them wait, give the file as data.trace with load.type trace_session_replay.",
      ),
      ...prompts !== "rows" ? [] : this.#withImages.warnings(
        "trace_images_ignored",
        "Requests of the trace that had images are replayed as text of the same token count",
      ),
      ...this.#withoutOutput.warnings(
        "trace_outputs_assumed",
        "Rows of the trace without an output_length take theirs from data.output_distribution, " +
          `or else ask for ${TRACE_OUTPUT_TOKENS} tokens`,
      ),
      ...prompts !== "none" ? [] : this.#withText.warnings(
        "trace_text_unused",
        `The trace gives only the times, so the prompts in its column ${shown(this.#promptKey)} ` +
          "are not sent",
        "To send them, set data.path to the trace's file.",
      ),
    ];
  }

  /**
   * If the file is the dataset too, this lists only the columns that are hidden from the dataset's
   * reader.
   */
  #unusedColumns(): string[] {
    const { times, prompts, ignoresOutputs } = this.#use;
    const hasLengths = prompts === "rows" && this.#withText.count < this.#places.length;
    const unused = this.#shapes.values().flatMap((columns) => {
      const { all, time, delay, session, input, output, blocks, images } = columns;
      const used = [
        times ? time : undefined,
        ...times && this.#arrivals.usesDelays ? [delay, session] : [],
        ...hasLengths ? [input, ignoresOutputs ? undefined : output, blocks, images] : [],
      ];
      const own = this.isDataset ? [time, delay, session, input, blocks] : all;
      return all.filter((key) => key !== "" && own.includes(key) && !used.includes(key));
    });
    return [...new Set(unused)].slice(0, MAX_NAMED_COLUMNS);
  }
}
