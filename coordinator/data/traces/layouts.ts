import { isMap } from "../../../shared/collections.ts";
import type { TraceFormat } from "../../../shared/plan/data_section.ts";
import { embeddedJson } from "../../../shared/content/request.ts";
import type { RecordView } from "../datasets/record_view.ts";
import { isBlank, looseName } from "../records/source_record.ts";
import type { TableShape } from "../records/table_records.ts";

export type Fields = Record<string, unknown>;

export interface Layout {
  /** Null for a log of requests that is in no published layout. */
  readonly format: TraceFormat | null;
  readonly input: string;
  readonly output: string;
  /** Seconds in one unit of a timestamp; null where the layout does not say. */
  readonly unit: number | null;
  /** The tokens for each of a row's `hash_ids`; null where it has none. */
  readonly blockTokens: number | null;
}

const LENGTHS = { input: "input_length", output: "output_length" };

export const LAYOUTS = {
  AzurePublicDataset: {
    format: "AzurePublicDataset",
    input: "ContextTokens",
    output: "GeneratedTokens",
    unit: null,
    blockTokens: null,
  },
  BurstGPT: {
    format: "BurstGPT",
    input: "Request tokens",
    output: "Response tokens",
    unit: 1,
    blockTokens: null,
  },
  Mooncake: { format: "Mooncake", ...LENGTHS, unit: 1e-3, blockTokens: 512 },
  Bailian: { format: "Bailian", ...LENGTHS, unit: 1, blockTokens: 16 },
} as const satisfies Record<TraceFormat, Layout>;

const LOG: Layout = { format: null, ...LENGTHS, unit: null, blockTokens: 512 };

/** As `looseName` spells them. */
export const TIME_NAMES = ["timestamp", "@timestamp", "time", "ts", "starttime"];
const TEXT_NAMES = ["textinput", "messages", "prompt", "text"];
const BODY_NAMES = ["payload", "body", "request"];

export function layoutOf(columns: readonly string[]): Layout | undefined {
  const names = columns.map(looseName);
  const has = (name: string): boolean => names.includes(looseName(name));
  const layout = Object.values(LAYOUTS).find(({ input, output }) => has(input) || has(output));
  if (layout === LAYOUTS.Mooncake && has("parent_chat_id")) return LAYOUTS.Bailian;
  if (layout === undefined && has("text_input")) return LAYOUTS.Mooncake;
  return layout ?? ([...TIME_NAMES, "delay", "session_id"].some(has) ? LOG : undefined);
}

export const TABLE: TableShape = {
  isHeader: (cells: string[]): boolean => layoutOf(cells) !== undefined,
  timeColumns: [...TIME_NAMES, "delay", "elapsedtime"],
  impliedHeader: (cells: string[]): string[] | null =>
    /^\d{4}-\d\d-\d\d[^|]+\|\d+\|\d+$/.test(cells.join("|"))
      ? ["TIMESTAMP", "ContextTokens", "GeneratedTokens"]
      : null,
  remedy: "A trace needs the column timestamp, and text_input, messages or one of these pairs: " +
    "ContextTokens and GeneratedTokens (AzurePublicDataset); Request tokens and Response tokens " +
    "(BurstGPT); input_length and output_length (Mooncake, Bailian).",
};

type Role = "time" | "delay" | "session" | "input" | "output" | "blocks" | "images";
/**
 * Columns that link rows into sessions, in any layout. `session` only says which row a `delay`
 * follows.
 */
type Link = "turnOf" | "chat" | "parent" | "elapsed";

/** The keys under which a row has each of its parts, as the file spells them. */
export type Columns = Partial<Record<Role | Link, string>> & {
  readonly all: readonly string[];
  readonly texts: readonly string[];
  readonly bodies: readonly string[];
};

function columnsOf(all: string[], layout: Layout): Columns {
  const loose = all.map(looseName);
  const key = (name: string): string | undefined => all[loose.indexOf(looseName(name))];
  const keys = (names: string[]): string[] => names.flatMap((name) => key(name) ?? []);
  return {
    all,
    time: keys(TIME_NAMES)[0],
    input: key(layout.input),
    output: key(layout.output),
    images: key("NumImages"),
    ...layout.blockTokens !== null &&
      { blocks: key("hash_ids"), delay: key("delay"), session: key("session_id") },
    turnOf: key("session_id"),
    chat: key("chat_id"),
    parent: key("parent_chat_id"),
    elapsed: key("Elapsed time"),
    texts: keys(TEXT_NAMES),
    bodies: keys(BODY_NAMES),
  };
}

/** Finds a row's columns. Millions of rows have the same ones as the row above. */
export function columnFinder(layout: Layout): (row: Fields) => Columns {
  let last = columnsOf([], layout);
  return (row) => {
    const keys = Object.keys(row);
    const isSame = keys.length === last.all.length && keys.every((key, at) => key === last.all[at]);
    return isSame ? last : last = columnsOf(keys, layout);
  };
}

export function cell(row: Fields, key: string | undefined): unknown {
  return key === undefined ? undefined : row[key];
}

function bodyKeyOf(row: Fields, { bodies }: Columns): string | undefined {
  return bodies.find((key) => isMap(embeddedJson(row[key])));
}

/** The column in which a row has its own prompt, if it has one. */
export function promptKeyOf(row: Fields, columns: Columns): string | undefined {
  return columns.texts.find((key) => !isBlank(row[key])) ?? bodyKeyOf(row, columns);
}

/**
 * Shows a trace's records to the dataset's reader without the columns that only time them. Where
 * `generates`, a row with a length and no prompt is left to the generator, and so is undefined.
 */
export function datasetView(generates: boolean): RecordView {
  const find = columnFinder(LOG);
  return (record) => {
    if (!isMap(record)) return record;
    const columns = find(record);
    const { time, delay, session, input, blocks, texts } = columns;
    const prompt = promptKeyOf(record, columns);
    if (generates && prompt === undefined && !isBlank(cell(record, input))) return undefined;
    const blank = prompt === undefined ? [] : texts.filter((key) => isBlank(record[key]));
    const body = prompt !== undefined && !texts.includes(prompt) ? prompt : undefined;
    const hidden = [time, delay, session, input, blocks, body, ...blank];
    const rest = Object.fromEntries(
      Object.entries(record).filter(([key]) => !hidden.includes(key)),
    );
    return body === undefined ? rest : { ...rest, ...embeddedJson(record[body]) as Fields };
  };
}
