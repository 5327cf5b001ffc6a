import type { Media } from "../../../shared/content/request.ts";
import type { Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import { USUAL_DATASETS } from "../../../shared/plan/data_section.ts";
import { packingOf } from "../../../shared/plan/pooling.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import type { OnEncoding } from "../../io/text_file.ts";
import type { DatasetReading } from "../../../shared/content/dataset_reading.ts";
import { type HubOptions, withPlanToken } from "../hub/settings.ts";
import { describeMedia } from "../media/row_media.ts";
import type { RecordOptions } from "../records/records.ts";
import { BadRecord, type SourceRecord } from "../records/source_record.ts";
import type { DataFile, DatasetSource } from "../sources/data_file.ts";
import { datasetFiles, fileRecords } from "../sources/dataset_files.ts";
import { type RecordView, viewed } from "./record_view.ts";
import { InputPacker } from "./input_lists.ts";
import { RowMapper } from "./row_mapper.ts";
import { type Entry, mediaIn, StreamedDataset } from "./streamed_dataset.ts";
import { unusableRow, type UnusableRows } from "./unusable_rows.ts";

export interface Dataset {
  /** The plan's path or what stands in for it, with the subset and split that were chosen. */
  readonly name: string;
  /** Among the records that `take` has passed so far. */
  readonly unusable: UnusableRows;
  /**
   * The count for the whole file, if it was checked beforehand. `take` then meets no unusable rows.
   */
  readonly unusableInAll?: UnusableRows;
  /** Each row that was read on opening holds an answer or an output length. */
  readonly hasOutputs?: boolean;
  /** Each row that was read on opening holds a query for a rerank. */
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
        : unusableRow(record, record.problem, file);
      const media = mediaIn(entry);
      if (media.length > 0) await describeMedia(media);
      entries.push(entry);
    } catch (error) {
      if (!(error instanceof BadRecord)) throw error;
      entries.push(unusableRow(record, error.message, file));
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
  const { name, files } = await datasetFiles(sourceOf(plan.data), withPlanToken(options, plan));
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
