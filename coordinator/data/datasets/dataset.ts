import pLimit from "p-limit";
import { type Media, mediaOf } from "../../../shared/content/request.ts";
import { type Row, rowCharacters } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import { USUAL_DATASETS } from "../../../shared/plan/data_section.ts";
import { packingOf } from "../../../shared/plan/pooling.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import { counted, printable } from "../../../shared/text.ts";
import { fileError, type OnEncoding } from "../../io/text_file.ts";
import type { DatasetReading } from "../../../shared/content/dataset_reading.ts";
import type { HubOptions } from "../hub/settings.ts";
import { describeMedia } from "../media/row_media.ts";
import type { RecordOptions } from "../records/records.ts";
import { BadRecord, MAX_ROW_CHARACTERS, type SourceRecord } from "../records/source_record.ts";
import type { DataFile, DatasetSource } from "../sources/data_file.ts";
import { datasetFiles, fileRecords } from "../sources/dataset_files.ts";
import { type RecordView, viewed } from "./record_view.ts";
import { InputPacker } from "./input_lists.ts";
import { RowMapper } from "./row_mapper.ts";

interface UnusableRows {
  count: number;
  /** The first few. */
  examples: { line: number; unit?: "row"; reason: string }[];
}

export interface Dataset {
  /** The plan's path or what stands in for it, with the subset and split that were chosen. */
  readonly name: string;
  /** Among the records that `take` has passed so far. */
  readonly unusable: UnusableRows;
  /** Of the whole file, where it was looked through beforehand and `take` passes over none. */
  readonly unusableInAll?: UnusableRows;
  /** Each row that was read on opening holds an answer or an output length. */
  readonly hasOutputs?: boolean;
  /** The same, of a query for a rerank. */
  readonly hasQueries?: boolean;
  /** What has been made of the columns so far. */
  reading?(): DatasetReading;
  /** Set if a row that was read on opening has tools. */
  readonly toolUse?: ToolUse | undefined;
  /** The media of the first rows, until rows are taken. */
  firstMedia?(): Media[];
  /**
   * The next usable rows in file order: within both limits, but at least one unless the data has
   * ended. Concurrent calls get consecutive rows. At a fault in the file, the rows before it are
   * returned first, and every later call throws the InputError.
   */
  take(maxRows: number, maxCharacters: number): Promise<Row[]>;
  close(): Promise<void>;
}

const MAX_EXAMPLES = 5;
/** How far opening looks for a usable row, and for the columns that the plan names. */
const OPENING_RECORDS = 10_000;
/** Rows with media are read on, for a range of sizes to measure. */
const OPENING_MEDIA_RECORDS = 200;

type UnusableRow = UnusableRows["examples"][number];
type Entry = Row | UnusableRow;

function charactersOf(entry: Entry): number {
  return "reason" in entry ? 0 : rowCharacters(entry);
}

function mediaIn(entry: Entry): Media[] {
  return "reason" in entry ? [] : mediaOf(entry.prompt);
}

export function unusableRow(record: SourceRecord, file: string, problem: string): UnusableRow {
  const number = record.number === undefined ? "" : `record ${record.number}: `;
  const { line, unit } = record;
  return { line, ...unit && { unit }, reason: printable(`${file}${number}${problem}`) };
}

async function entriesOf(
  records: readonly SourceRecord[],
  mapper: RowMapper,
  file: string,
): Promise<Entry[]> {
  const entries: Entry[] = [];
  for (const record of records) {
    try {
      const entry = record.problem === undefined
        ? mapper.row(record.value, record.line)
        : unusableRow(record, file, record.problem);
      const media = mediaIn(entry);
      if (media.length > 0) await describeMedia(media);
      entries.push(entry);
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      entries.push(unusableRow(record, file, error.message));
    }
  }
  return entries;
}

/** Ends after `count` usable rows, so that no further file is fetched. */
async function* firstRows(source: AsyncGenerator<Entry[]>, count: number): AsyncGenerator<Entry[]> {
  let left = count;
  for await (const entries of source) {
    const last = entries.findIndex((entry) => !("reason" in entry) && --left === 0);
    yield last === -1 ? entries : entries.slice(0, last + 1);
    if (left === 0) return;
  }
}

async function* readEntries(
  files: readonly DataFile[],
  mapper: RowMapper,
  options: RecordOptions,
  view?: RecordView,
): AsyncGenerator<Entry[]> {
  for await (const { name, records } of fileRecords(files, options)) {
    const file = files.length > 1 ? `${name}: ` : "";
    yield await entriesOf(viewed(records, view), mapper, file);
  }
}

async function* packed(source: AsyncGenerator<Entry[]>, size: number): AsyncGenerator<Entry[]> {
  const packer = new InputPacker(size);
  for await (const entries of source) {
    yield entries.flatMap((entry): Entry[] => "reason" in entry ? [entry] : [...packer.add(entry)]);
  }
  yield [...packer.flush()];
}

export class StreamedDataset implements Dataset {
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
      else if (this.unusable.count++ < MAX_EXAMPLES) this.unusable.examples.push(entry);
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

export function sourceOf({ type, path, subset, split, visionarena }: Plan["data"]): DatasetSource {
  if (type === "visionarena") {
    const { hf_dataset_name, hf_split, hf_data_files } = visionarena!;
    return {
      path: path ?? `hf://datasets/${hf_dataset_name}`,
      subset,
      split: split ?? (hf_split === "train" ? undefined : hf_split),
      ...hf_data_files && { files: [hf_data_files] },
    };
  }
  const usual = path === undefined ? USUAL_DATASETS[type] : { path };
  if (usual === undefined) throw new InputError(`data.type ${type} needs data.path.`);
  return { path: usual.path, subset: subset ?? usual.subset, split };
}

export function recordOptionsOf(
  { type, format, columns = {} }: Plan["data"],
  mapper: RowMapper,
  onEncoding?: OnEncoding,
): RecordOptions {
  const fallback = columns.prompt ? "csv" : type === "file" ? "text" : "jsonl";
  const table = { ...mapper.table, lengthColumn: columns.output_tokens };
  return { format, fallback, table, onEncoding };
}

/** Opens the plan's dataset. An InputError says why it cannot be used. */
export async function openDataset(
  plan: Pick<Plan, "api" | "data" | "server" | "tokenizer">,
  options: HubOptions,
  onEncoding?: OnEncoding,
  view?: RecordView,
): Promise<Dataset> {
  const { type, visionarena } = plan.data;
  const { name, files } = await datasetFiles(
    sourceOf(plan.data),
    { token: plan.tokenizer.token, ...options },
  );
  const mapper = new RowMapper(plan, name);
  const entries = readEntries(files, mapper, recordOptionsOf(plan.data, mapper, onEncoding), view);
  const wanted = type === "visionarena" ? firstRows(entries, visionarena!.num_rows) : entries;
  const size = packingOf(plan);
  const dataset = new StreamedDataset(name, size ? packed(wanted, size) : wanted, options.signal);
  try {
    await dataset.check(mapper);
  } catch (error) {
    await dataset.close();
    throw error;
  }
  return dataset;
}
