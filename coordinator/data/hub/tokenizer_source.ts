import { basename, dirname, join } from "node:path";
import { isMap } from "../../../shared/collections.ts";
import type { TokenizerFiles } from "../../../shared/content/tokenizer_files.ts";
import { InputError, messageOf } from "../../../shared/errors.ts";
import { printable } from "../../../shared/text.ts";
import { fileError, statOrNull } from "../../io/files.ts";
import { readText } from "../../io/text_file.ts";
import { isRepositoryId, type Repository } from "./cache.ts";
import { fetchSnapshot } from "./hub.ts";
import type { HubOptions } from "./settings.ts";

export interface TokenizerOptions extends HubOptions {
  /** A branch, tag or commit on the Hub; "main" by default. */
  revision?: string | null;
  /** The name is never a path. For names that come from a server or an HTTP client. */
  hubOnly?: boolean;
}

export interface FoundTokenizer {
  files: TokenizerFiles;
  /** The path or repository id. */
  source: string;
  /** The commit, for a tokenizer from the Hub or its cache. */
  revision: string | null;
}

const TOKENIZER = "tokenizer.json";
const CONFIG = "tokenizer_config.json";
const TEMPLATE = "chat_template.jinja";
/** Where multimodal models kept the template before there was chat_template.jinja. */
const LEGACY_TEMPLATE = "chat_template.json";
const COMPANIONS = [CONFIG, TEMPLATE, LEGACY_TEMPLATE];
/** Read by code that comes with the model, so there is no general way to convert it. */
const TIKTOKEN = "tiktoken.model";
/** Tokenizers that only Python's libraries can load. */
const OTHER_FORMATS: [string, ...string[]] = [
  "tokenizer.model",
  "tekken.json",
  "vocab.json",
  "vocab.txt",
  TIKTOKEN,
];
const MAX_FILE_MEGABYTES = 256;

/** The model has a tokenizer, in a format that cannot be loaded here. */
export class ForeignTokenizer extends InputError {}

type Paths = Map<string, string | null | undefined>;

async function readJson(path: string): Promise<{ text: string; value: Record<string, unknown> }> {
  const text = await readText(path, MAX_FILE_MEGABYTES);
  try {
    const value: unknown = JSON.parse(text);
    if (!isMap(value)) throw new Error("it holds no object");
    return { text, value };
  } catch (error) {
    const problem = `is not valid JSON (${messageOf(error)}). Delete it and download it again.`;
    throw fileError(path, null, problem);
  }
}

async function readConfig(paths: Paths): Promise<string> {
  const [configPath, templatePath, legacyPath] = COMPANIONS.map((name) => paths.get(name));
  const { text, value } = configPath ? await readJson(configPath) : { text: "{}", value: {} };
  let template: unknown;
  if (templatePath) template = await readText(templatePath, MAX_FILE_MEGABYTES);
  else if (legacyPath && !value.chat_template) {
    template = (await readJson(legacyPath)).value.chat_template;
  }
  return template ? JSON.stringify({ ...value, chat_template: template }) : text;
}

async function readFiles(tokenizerPath: string, companions: Paths): Promise<TokenizerFiles> {
  const { text, value } = await readJson(tokenizerPath);
  if (!isMap(value.model)) {
    throw fileError(tokenizerPath, null, `has no "model", so it is not a ${TOKENIZER}.`);
  }
  return { tokenizer: text, config: await readConfig(companions) };
}

function noTokenizerError(source: string, others: Paths): InputError {
  const other = [...others].find(([, path]) => path)?.[0];
  if (other === undefined) {
    const remedy = "Name the folder or repository of the original model, which does.";
    return fileError(source, null, `has no ${TOKENIZER}. ${remedy}`);
  }
  const problem = other === TIKTOKEN
    ? `has only ${other}, which tokenfleet cannot read: it needs a ${TOKENIZER}.`
    : `has only ${other}, and ${TOKENIZER} is needed. Write it with: python -c "from transformers ` +
      `import AutoTokenizer; AutoTokenizer.from_pretrained('MODEL').save_pretrained('FOLDER')"`;
  return new ForeignTokenizer(fileError(source, null, problem).message);
}

async function pathsIn(folder: string, names: string[]): Promise<Paths> {
  const paths: Paths = new Map();
  for (const name of names) {
    if (await statOrNull(join(folder, name))) paths.set(name, join(folder, name));
  }
  return paths;
}

async function fromDisk(path: string, isFolder: boolean): Promise<TokenizerFiles> {
  if (!isFolder && /\.gguf$/i.test(path)) {
    throw fileError(
      path,
      null,
      `is a GGUF model. Name the original model, which has ${TOKENIZER}.`,
    );
  }
  const folder = isFolder ? path : dirname(path);
  const isNeighbour = [...COMPANIONS, ...OTHER_FORMATS, "config.json"].includes(basename(path));
  const tokenizer = isFolder || isNeighbour ? join(folder, TOKENIZER) : path;
  if (!await statOrNull(tokenizer)) {
    throw noTokenizerError(folder, await pathsIn(folder, OTHER_FORMATS));
  }
  return await readFiles(tokenizer, await pathsIn(folder, COMPANIONS));
}

async function fromHub(id: string, options: TokenizerOptions): Promise<FoundTokenizer> {
  const repository: Repository = { kind: "model", id, revision: options.revision ?? "main" };
  const { commit, paths } = await fetchSnapshot(repository, [TOKENIZER, ...COMPANIONS], options);
  const tokenizer = paths.get(TOKENIZER);
  if (tokenizer) return { files: await readFiles(tokenizer, paths), source: id, revision: commit };
  // This only sharpens the message, so its own failure does not matter.
  const others = await fetchSnapshot(repository, OTHER_FORMATS, options).catch((): null => null);
  options.signal?.throwIfAborted();
  throw noTokenizerError(id, others?.paths ?? new Map());
}

/** Reads a tokenizer from a folder or file if there is one, else from the Hub or its cache. */
export async function findTokenizer(
  nameOrPath: string,
  options: TokenizerOptions,
): Promise<FoundTokenizer> {
  if (options.hubOnly) return await fromHub(nameOrPath, options);
  const entry = await statOrNull(nameOrPath);
  if (entry) {
    const files = await fromDisk(nameOrPath, entry.isDirectory);
    return { files, source: nameOrPath, revision: null };
  }
  if (!isRepositoryId(nameOrPath) || nameOrPath.endsWith(".json")) {
    throw new InputError(printable(
      `The tokenizer ${nameOrPath} is not an existing file or folder, nor a Hub id such as ORG/NAME.`,
    ));
  }
  return await fromHub(nameOrPath, options);
}
