import { isMap } from "../../../shared/collections.ts";
import type { Fields } from "../../../shared/content/request.ts";
import {
  fieldOf,
  isBlank,
  looseName,
  rememberedLooseName,
  shown,
} from "../records/source_record.ts";
import { type LeaveOut, REMEDY, type RowReading } from "./row_notes.ts";

export function looseNames(names: string): string[] {
  return names.trim().split(/\s+/).map(looseName);
}

/** Fields of a request that change the reply or its cost. */
const SETTINGS = new Set(looseNames(`
  temperature top_p top_k min_p n best_of seed stop stop_sequences stop_token_ids logprobs
  top_logprobs logit_bias frequency_penalty presence_penalty repetition_penalty min_tokens ignore_eos
  reasoning_effort thinking chat_template_kwargs guided_json guided_regex guided_choice
  guided_grammar structured_outputs grammar suffix echo priority service_tier prediction cache_salt
  dimensions encoding_format top_n extra extra_body sampling_params previous_response_id response_format`));

/** What describes a row, or its right answer, and is no part of a request. */
const LABEL = new RegExp(
  "^(meta(data)?|info|model|method|url|stream(options)?|user|headers|split|subset|dataset|" +
    "categor(y|ies)|(sub)?(domain|topic|subject|task|category)|tags?|lang(uage)?|author|licen[cs]e|" +
    "level|difficulty|origin|date|time|timestamp|created|country|state|allclasses|" +
    "answers?|references?|solutions?|targets?|labels?|groundtruth|chosen|rejected|" +
    "completion|response|outputs?|highlights|summary)$|(metadata|moderation|hashids)$",
);
const LABEL_ENDING = /(^|[\s_.-])(u?u?id|idx|index|hash|type|name|at|url|scores?)$|[a-z]I[dD]$/;
const MEDIA = /^(image|audio|video)s?(url|path|\d+)?$/;
/** A code, a date or a class: one word. */
const ONE_WORD = /^[\x21-\x7e]{0,64}$/;
const SENTENCE = /^\s*(\S+\s+){4}\S/;

/**
 * Each search for a column's text in the prompt reads all of it, and a row may have many columns.
 */
const MOST_SEARCHES = 20;

function isEmpty(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isBlank(value) || (isMap(value) && Object.getPrototypeOf(value) === Object.prototype &&
    Object.values(value).every(isBlank));
}

/** The key that would send a column that was not read; null if it only describes its row. */
function remedyFor(key: string, value: unknown): string | null {
  const name = rememberedLooseName(key);
  if (SETTINGS.has(name)) return REMEDY.setting;
  if (MEDIA.test(name)) return "name it in data.columns.media, with bytes or URLs in it";
  if (/^((prompt|input)?token|input)ids$/.test(name)) return "name it in data.columns.prompt";
  if (LABEL.test(name) || LABEL_ENDING.test(key)) return null;
  // A short `source` names where a row came from. A sentence is text to translate or summarise.
  if (name === "source" && !(typeof value === "string" && SENTENCE.test(value))) return null;
  const holdsText = typeof value === "string" ? !ONE_WORD.test(value) : typeof value === "object" &&
    !(value instanceof Date) && !(Array.isArray(value) && typeof value[0] === "number");
  return holdsText ? REMEDY.context : null;
}

/** By its exact name, by its loose name, or by a path such as "request.text". */
function namedField(record: unknown, name: string): unknown {
  if (typeof record !== "object" || record === null) return undefined;
  const fields = record as Fields;
  if (Object.hasOwn(fields, name)) return fields[name];
  const value = fieldOf(fields, [looseName(name)]);
  const dot = name.indexOf(".");
  if (value !== undefined || dot === -1) return value;
  return namedField(namedField(fields, name.slice(0, dot)), name.slice(dot + 1));
}

/** One record's columns. It remembers which were read, so that none is dropped in silence. */
export class Columns {
  readonly #record: Fields;
  /** By loose name. */
  readonly #cells = new Map<string, { key: string; value: unknown }>();
  readonly #reading: RowReading = { uses: new Map(), unsent: new Map() };

  constructor(record: Fields) {
    this.#record = record;
    this.#add(record, "");
  }

  get names(): string[] {
    return [...this.#cells.values()].map(({ key }) => key);
  }

  /** The first of these loose names that holds a value: a table has nulls for absent fields. */
  find(names: readonly string[]): string | undefined {
    return names.find((name) => (this.#cells.get(name)?.value ?? null) !== null);
  }

  peek(name: string | undefined): unknown {
    return name === undefined ? undefined : this.#cells.get(name)?.value;
  }

  /** The value under a loose name, which counts as read from now on. */
  read(name: string | undefined, use: string): unknown {
    const cell = name === undefined ? undefined : this.#cells.get(name);
    if (cell) this.#reading.uses.set(cell.key, use);
    return cell?.value;
  }

  /** As `read`, for a name or a path in the plan. */
  readNamed(path: string, use: string): unknown {
    const [whole, head] = [looseName(path), looseName(path.split(".")[0]!)];
    if (this.#cells.has(whole)) {
      const value = this.read(whole, use);
      return Object.hasOwn(this.#record, path) ? value ?? this.#record[path] : value;
    }
    const below = path.slice(path.indexOf(".") + 1);
    const value = namedField(this.peek(head), below) ?? namedField(this.#record, path);
    if (value === undefined) return undefined;
    const cell = [...this.#cells.values()].find(({ key }) =>
      key.includes(".") &&
      `${whole}.`.startsWith(`${looseName(key)}.`)
    );
    this.#reading.uses.set((cell ?? this.#cells.get(head))?.key ?? path, use);
    return value;
  }

  /** Puts the fields of an object that a column holds in that column's place. */
  unwrap(name: string, inner: Fields, step = ""): void {
    const { key } = this.#cells.get(name)!;
    this.#cells.delete(name);
    this.#add(inner, `${key}.${step}`);
  }

  readonly leaveOut: LeaveOut = (part, remedy) => void this.#reading.unsent.set(part, remedy);

  /** Says of a column that was found that it is not sent. */
  leaveOutColumn(name: string, remedy: string): void {
    this.read(name, "not sent");
    this.leaveOut(`the column ${shown(this.#cells.get(name)!.key)}`, remedy);
  }

  /** Judges the columns that were not read. `isSent` tells a copy of what the prompt holds. */
  finish(isSent: (text: string) => boolean): RowReading {
    let searches = 0;
    for (const [name, { key, value }] of this.#cells) {
      if (this.#reading.uses.has(key) || isEmpty(value)) continue;
      const remedy = remedyFor(key.slice(key.lastIndexOf(".") + 1), value);
      const isCopy = remedy === REMEDY.context && typeof value === "string" &&
        searches++ < MOST_SEARCHES && isSent(value);
      if (remedy === null || isCopy) this.read(name, "not used");
      else this.leaveOutColumn(name, remedy);
    }
    return this.#reading;
  }

  #add(fields: Fields, prefix: string): void {
    for (const key of Object.keys(fields)) {
      const [name, value] = [rememberedLooseName(key), fields[key]];
      const other = this.#cells.get(name);
      if (other && (value ?? null) === null) continue;
      // Of two columns with one name, the inner or else the exact one is read.
      const wins = !other || prefix !== "" || key === name || other.value === null;
      if (other) this.#cells.set(`${name} ${this.#cells.size}`, wins ? other : { key, value });
      if (wins) this.#cells.set(name, { key: prefix + key, value });
    }
  }
}
