// Which of a repository's files make up each subset and split, by the Hub's conventions.
import { posix } from "node:path";
// @ts-types="@types/picomatch"
import picomatch from "picomatch";
import { parse } from "yaml";
import { z } from "zod";
import { messageOf } from "../../../shared/errors.ts";
import { inOrder } from "../../io/folder.ts";
import { fileError } from "../../io/files.ts";
import { readText } from "../../io/text_file.ts";
import { formatOfName } from "../records/records.ts";
import { listed, shown } from "../records/source_record.ts";

type Part = "subset" | "split";

const DATA_KEYS = { subset: "data.subset", split: "data.split" };

/** Which part of a dataset is wanted. */
export interface Choice {
  readonly subset?: string;
  readonly split?: string;
  /** The plan's keys that set these, for messages. */
  readonly keys?: Readonly<Record<Part, string>>;
}

/** Files by split. */
type Splits = Map<string, string[]>;

interface Subset {
  readonly name: string;
  readonly isDefault: boolean;
  /** The README says where its files are. */
  readonly isDeclared?: boolean;
  splits(): Splits;
}

/** What sits beside the data: notes, the dataset's metadata, and a model's or tokenizer's files. */
const NOT_DATA = new RegExp(
  `(^|/)(\\.|__.*/)|(^|/)(${
    [
      "readme|licen[cs]e|notice|requirements|dataset_infos?|dataset_dict|state",
      "merges|vocab|tokenizer|tekken|added_tokens|special_tokens_map|chat_template",
      "((tokenizer|generation|adapter|(video_)?(pre)?processor)_)?config|[^/]+\\.(safetensors|bin)\\.index",
    ].join("|")
  })\\.(txt|json)$`,
  "i",
);
/** Rows in a form that is not read. */
const FOREIGN = /\.(arrow|tar|(jsonl?|[ct]sv|txt)\.(zstd?|xz|bz2|lz4|zip))$/i;
const SHARD = /^data\/(\w+(?:\.\w+)*)-\d{5}-of-\d{5}[^/]*$/;
const SPLIT_WORDS = {
  train: "train|training",
  validation: "validation|valid|dev|val",
  test: "test|testing|eval|evaluation",
};
const MAX_CARD_MEGABYTES = 16;

const globs = z.union([z.string().transform((one) => [one]), z.array(z.string())]);
const cardSchema = z.object({
  configs: z.array(z.object({
    config_name: z.string().default("default"),
    default: z.string().optional(),
    data_dir: z.string().default(""),
    data_files: z.union([
      globs.transform((path) => [{ split: "train", path }]),
      z.array(z.object({ split: z.string(), path: globs })),
      z.record(z.string(), globs)
        .transform((paths) => Object.entries(paths).map(([split, path]) => ({ split, path }))),
    ]).optional(),
  })).catch([]),
}).catch({ configs: [] });

type Config = z.infer<typeof cardSchema>["configs"][number];

export function isBesideData(file: string): boolean {
  return NOT_DATA.test(file);
}

/** The files that the patterns match, or that lie in a folder that one of them names. */
export function matching(files: readonly string[], patterns: readonly string[]): string[] {
  const found = patterns.flatMap((written) => {
    const pattern = posix.normalize(written).replace(/\/$/, "");
    const isMatch = picomatch(pattern.replace(/\*\*(?=[^/])/g, "**/*"), { noextglob: true });
    const inside = (file: string): boolean => file.startsWith(`${pattern}/`) || isMatch(file);
    return inOrder(files.filter((file) => file === pattern || (inside(file) && isData(file))));
  });
  return [...new Set(found)];
}

function isData(file: string): boolean {
  return formatOfName(file) !== undefined && !isBesideData(file);
}

/** A repository may hold its rows in two formats, or notes as text. The commonest is the data. */
function ofMainFormat(files: readonly string[]): string[] {
  // A `metadata` table only describes the images or sounds beside it, so it is not the data.
  const data = files.filter((file) => isData(file) && !/(^|\/)metadata\.\w+$/.test(file));
  const formats = Map.groupBy(inOrder(data), formatOfName);
  const main = (["parquet", "jsonl", "json", "csv", "text"] as const)
    .map((format) => formats.get(format) ?? [])
    .reduce((most, next) => next.length > most.length ? next : most);
  return main.length < files.filter((file) => FOREIGN.test(file)).length ? [] : main;
}

/** Tries shards' names, then folders' names, then words in files' names. Else all is `train`. */
function splitsByName(files: readonly string[], folder: string): Splits {
  const prefix = posix.join(folder, "/").replace(/^\.?\//, "");
  const data = ofMainFormat(files.filter((file) => file.startsWith(prefix)));
  const byWord = (end: string): (name: string) => string | undefined => {
    const tests = Object.entries(SPLIT_WORDS)
      .map(([split, words]) => [split, new RegExp(`(^|[-._ \\d/])(${words})${end}`)] as const);
    return (name) => tests.find(([, test]) => test.test(name))?.[0];
  };
  const rules = [
    (name: string): string | undefined => SHARD.exec(name)?.[1],
    byWord("([-._ \\d][^/]*)?/"),
    byWord("[-._ \\d][^/]*$"),
    (): string => "train",
  ];
  for (const rule of rules) {
    const splits = Map.groupBy(data, (file) => rule(file.slice(prefix.length)) ?? "");
    splits.delete("");
    if (splits.size > 0) return splits;
  }
  return new Map();
}

function subsetOf(config: Config, files: readonly string[]): Subset {
  const { config_name: name, data_dir: folder, data_files: named } = config;
  return {
    name,
    isDefault: name === "default" || /^(true|yes|on)$/i.test(config.default ?? ""),
    isDeclared: named !== undefined || folder !== "",
    splits: (): Splits =>
      named === undefined ? splitsByName(files, folder) : new Map(named.map(({ split, path }) => [
        split,
        matching(files, path.map((pattern) => posix.join(folder, pattern))).filter(formatOfName),
      ])),
  };
}

async function configsIn(card: string): Promise<Config[]> {
  const text = await readText(card, MAX_CARD_MEGABYTES);
  const front = /^\s*---[ \t]*\n(.*?)\n---/s.exec(text)?.[1] ?? "";
  try {
    // Every value stays text, so that a subset named 1.10 is not 1.1.
    const options = { schema: "failsafe", uniqueKeys: false, logLevel: "error" } as const;
    return cardSchema.parse(parse(front, options)).configs;
  } catch (error) {
    const cause = messageOf(error).split("\n")[0];
    throw fileError(
      card,
      null,
      `its header is not valid YAML (${cause}) Name a file in data.path.`,
    );
  }
}

/** The subsets that the README at `card` declares; without any, all files are one. */
export async function subsetsOf(files: readonly string[], card?: string | null): Promise<Subset[]> {
  const configs = card ? await configsIn(card) : [];
  if (configs.length === 0) configs.push({ config_name: "default", data_dir: "" });
  return configs.map((config) => subsetOf(config, files));
}

/** The Hub's Parquet copy keeps its files as SUBSET/SPLIT/NUMBER.parquet. */
export function convertedSubsets(files: readonly string[]): Subset[] {
  const folderAt = (depth: number) => (file: string): string => file.split("/")[depth]!;
  return [...Map.groupBy(files, folderAt(0))].map(([name, own]) => ({
    name,
    isDefault: name === "default",
    splits: (): Splits => Map.groupBy(own, folderAt(1)),
  }));
}

function pick(
  dataset: string,
  choice: Choice,
  part: Part,
  names: string[],
  usual?: string,
): string {
  const { [part]: wanted = usual, keys = DATA_KEYS } = choice;
  const name = wanted === undefined
    ? (names.length === 1 ? names[0] : undefined)
    : names.find((it) => it === wanted) ?? names.find((it) => sameLetters(it, wanted));
  if (name !== undefined) return name;
  const problem = wanted === undefined ? `has several ${part}s` : `has no ${part} ${shown(wanted)}`;
  throw fileError(dataset, null, `${problem}. Set ${keys[part]} to one of ${listed(names, 200)}.`);
}

function sameLetters(one: string, other: string): boolean {
  return one.toLowerCase() === other.toLowerCase();
}

/** The chosen part's files, and words for it. Null if it has no files in a format that is read. */
export function choose(
  dataset: string,
  subsets: readonly Subset[],
  choice: Choice,
): { part: string; files: string[] } | null {
  const [first] = subsets;
  if (!first || (subsets.length === 1 && first.splits().size === 0)) return null;
  const usual = subsets.find(({ isDefault }) => isDefault)?.name;
  const name = pick(dataset, choice, "subset", subsets.map((it) => it.name), usual);
  const splits = subsets.find((it) => it.name === name)!.splits();
  if (splits.size === 0) return null;
  const train = splits.has("train") ? "train" : undefined;
  const chosen = pick(dataset, choice, "split", [...splits.keys()], train);
  const files = splits.get(chosen)!;
  const part = `${subsets.length > 1 ? `subset ${name}, ` : ""}split ${chosen}`;
  return files.length > 0 ? { part, files } : null;
}
