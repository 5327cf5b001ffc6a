import pLimit from "p-limit";
import type { DatasetReading } from "../../../shared/content/dataset_reading.ts";
import { type Media, mediaOf } from "../../../shared/content/request.ts";
import { type Row, rowCharacters } from "../../../shared/content/rows.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import { counted } from "../../../shared/text.ts";
import { fileError } from "../../io/files.ts";
import { MAX_ROW_CHARACTERS } from "../records/source_record.ts";
import type { RowMapper } from "./row_mapper.ts";
import {
  countUnusable,
  OPENING_RECORDS,
  type UnusableRow,
  type UnusableRows,
} from "./unusable_rows.ts";

/** If rows have media, opening reads this many, to find a range of sizes to measure. */
const OPENING_MEDIA_RECORDS = 200;

export type Entry = Row | UnusableRow;

function charactersOf(entry: Entry): number {
  return "reason" in entry ? 0 : rowCharacters(entry);
}

export function mediaIn(entry: Entry): Media[] {
  return "reason" in entry ? [] : mediaOf(entry.prompt);
}

/** A `Dataset` that hands out the entries of a stream as they are asked for. */
export class StreamedDataset {
  readonly unusable: UnusableRows = { count: 0, examples: [] };
  hasOutputs = false;
  hasQueries = false;
  reading?: () => DatasetReading;
  toolUse: ToolUse | undefined;
  readonly #source: AsyncGenerator<Entry[]>;
  readonly #signal: AbortSignal | undefined;
  /** Read but not yet taken, from `#next` on. */
  #entries: Entry[] = [];
  #next = 0;
  #failure: { error: unknown } | undefined;
  readonly #inTurn = pLimit(1);

  constructor(readonly name: string, source: AsyncGenerator<Entry[]>, signal?: AbortSignal) {
    this.#source = source;
    this.#signal = signal;
  }

  /** Reads until the file has shown that it can be used, and throws if it cannot. */
  async check(mapper: RowMapper): Promise<void> {
    this.reading = (): DatasetReading => mapper.reading;
    let characters = 0;
    const wantsSizes = (): boolean =>
      this.#entries.length < OPENING_MEDIA_RECORDS && this.firstMedia().length > 0;
    while (
      (characters === 0 || mapper.missingColumn !== null || wantsSizes()) &&
      this.#entries.length < OPENING_RECORDS && characters < MAX_ROW_CHARACTERS
    ) {
      const batch = await this.#read();
      if (batch === null) break;
      for (const entry of batch) {
        this.#entries.push(entry);
        characters += charactersOf(entry);
      }
    }
    if (this.#failure) throw this.#failure.error;
    const [first] = this.#entries;
    if (first === undefined) throw fileError(this.name, null, "has no rows.");
    if (mapper.missingColumn !== null) throw fileError(this.name, null, mapper.missingColumn);
    if (characters === 0 && "reason" in first) {
      const read = counted(this.#entries.length, "record");
      throw fileError(this.name, first.line, `${first.reason}. No usable row in ${read} read.`);
    }
    this.toolUse = mapper.toolUse;
    this.hasQueries = this.#entries.every((entry) => "reason" in entry || entry.query);
    this.hasOutputs = this.#entries.every((entry) =>
      "reason" in entry || Boolean(entry.answer || entry.outputTokens)
    );
  }

  firstMedia(): Media[] {
    return this.#entries.flatMap(mediaIn);
  }

  take(maxRows: number, maxCharacters: number): Promise<Row[]> {
    return this.#inTurn(() => this.#take(maxRows, maxCharacters));
  }

  async close(): Promise<void> {
    await this.#source.return(undefined);
    this.#entries = [];
  }

  async #take(maxRows: number, maxCharacters: number): Promise<Row[]> {
    const rows: Row[] = [];
    let characters = 0;
    while (rows.length < Math.max(1, maxRows)) {
      const entry = this.#entries[this.#next];
      if (entry === undefined) {
        const batch = await this.#read();
        if (batch === null) break;
        [this.#entries, this.#next] = [batch, 0];
        continue;
      }
      characters += charactersOf(entry);
      if (rows.length > 0 && characters > maxCharacters) break;
      this.#next++;
      if (!("reason" in entry)) rows.push(entry);
      else countUnusable(this.unusable, entry);
    }
    if (rows.length === 0 && this.#failure) throw this.#failure.error;
    return rows;
  }

  /** The next batch; null at the end of the data or at a failure. */
  async #read(): Promise<Entry[] | null> {
    try {
      this.#signal?.throwIfAborted();
      return (await this.#source.next()).value ?? null;
    } catch (error) {
      this.#failure ??= { error };
      return null;
    }
  }
}
