import { isMap } from "../../../shared/collections.ts";
import { readTurns } from "../../../shared/content/forms/read.ts";
import { Unreadable } from "../../../shared/content/forms/unreadable.ts";
import {
  type ChatMessage,
  type Fields,
  mediaOf,
  messagesOf,
  prefixed,
} from "../../../shared/content/request.ts";
import type { Row } from "../../../shared/content/rows.ts";
import type { VisionArena } from "../../../shared/plan/media_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { API_TRAITS, generates, takesMessages } from "../../../shared/plan/values/apis.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import { fileError } from "../../io/files.ts";
import type { DatasetReading } from "../../../shared/content/dataset_reading.ts";
import {
  BadRecord,
  isBlank,
  listed,
  looseName,
  shown,
  wholeNumber,
} from "../records/source_record.ts";
import type { TableShape } from "../records/table_records.ts";
import { checkRoute } from "./batch_routes.ts";
import { Columns, looseNames } from "./columns.ts";
import { alternating, type PromptAndAnswer, readPromptAndAnswer, textOf } from "./conversation.ts";
import { LIST_NAMES, listRow } from "./input_lists.ts";
import {
  contextText,
  type Given,
  givenIn,
  paragraphs,
  PROMPT_NAMES,
  unwrap,
  usualPrompt,
} from "./layouts.ts";
import {
  attach,
  type Item,
  MEDIA_URL,
  MEDIA_USE,
  namedItems,
  usualItems,
} from "./media_columns.ts";
import { REMEDY, RowNotes } from "./row_notes.ts";
import { checkCarried, optionsOf, toolUseWith, withoutReplacedSystem } from "./row_options.ts";

type MappingPlan = Pick<Plan, "api" | "data" | "server">;

/** Records are scraped conversations, as in ShareGPT, rather than the user's own requests. */
const SCRAPED_TYPES = ["shareGPT", "billsum_conversations", "infinity_instruct"];
const ANSWER_NAMES = looseNames("answer completion response output highlights summary");
const LENGTH_NAMES = looseNames(`output_tokens max_completion_tokens max_tokens max_output_tokens
  max_new_tokens output_length output_len`);
const SYSTEM_NAMES = looseNames("system system_prompt");

type NamedColumns = NonNullable<Plan["data"]["columns"]>;

/** The plan's columns, less those that the API cannot use. The plan's scopes warn of these. */
function namedColumns({ api, data }: MappingPlan): NamedColumns {
  const { answer, output_tokens, tools, query, session: _, ...common } = data.columns ?? {};
  if (generates(api)) return { ...common, answer, output_tokens, tools };
  return api.type === "rerank" ? { ...common, query } : common;
}

/** Gives meaning to records: which part is the prompt, which the answer, and what is not sent. */
export class RowMapper {
  readonly #plan: MappingPlan;
  readonly #dataset: string;
  readonly #named: NamedColumns;
  /** The key of `data.columns`, by the column that it names. */
  readonly #unseen = new Map<string, string>();
  readonly #notes = new RowNotes();
  #firstColumns: string[] | undefined;
  readonly table: TableShape;
  /** Of the rows so far. */
  toolUse: ToolUse | undefined;

  /** `dataset` is its name in messages. */
  constructor(plan: MappingPlan, dataset: string) {
    this.#plan = plan;
    this.#dataset = dataset;
    this.#named = namedColumns(plan);
    for (const [key, names] of Object.entries(this.#named)) {
      for (const name of [names].flat()) if (name) this.#unseen.set(name, key);
    }
    const named = this.#named.prompt;
    const usual = generates(plan.api) ? PROMPT_NAMES : [...PROMPT_NAMES, ...LIST_NAMES];
    const wanted = named ? [looseName(named)] : usual;
    this.table = {
      isHeader: (cells: string[]): boolean => {
        const names = cells.map(looseName);
        const isBatch = names.includes("url") && names.includes("body");
        return (isBatch && !named) || names.some((name) => wanted.includes(name));
      },
      remedy: named
        ? `None is ${shown(named)}: set data.columns.prompt to one of them.`
        : "Name the one that holds the prompts in data.columns.prompt, or set data.format to " +
          "text if each line is a prompt.",
    };
  }

  /** Describes a column that the plan names and no record so far has had; null if there is none. */
  get missingColumn(): string | null {
    for (const [name, key] of this.#unseen) {
      return `there is no column ${shown(name)}; the columns found are ` +
        `${listed(this.#firstColumns ?? [])}. Set data.columns.${key} to one of them.`;
    }
    return null;
  }

  /** Of the rows so far. */
  get reading(): DatasetReading {
    return this.#notes.reading;
  }

  /** Throws BadRecord for a record that cannot be sent, and InputError where the plan is at fault. */
  row(value: unknown, line: number): Row {
    const record = isMap(value) ? value : { prompt: value };
    this.#firstColumns ??= isMap(value) ? Object.keys(value) : [];
    const columns = new Columns(record);
    let row: Row;
    try {
      row = this.#row(columns, record, line);
    } catch (error) {
      throw error instanceof Unreadable ? new BadRecord(error.message) : error;
    }
    const reading = columns.finish((text) =>
      (row.inputs ?? [row]).some(({ prompt }) =>
        messagesOf(prompt).some(({ content }) => content.includes(text))
      )
    );
    if (!isMap(value)) reading.uses.clear();
    this.#notes.add(reading, line);
    return row;
  }

  #row(columns: Columns, record: Fields, line: number): Row {
    const named = this.#named;
    const hasTurns = unwrap(columns, named.prompt);
    // All that the plan names is looked up first, so that a bad row hides none of it.
    const read = (name: string | null | undefined, use: string): unknown => {
      const value = name ? columns.readNamed(name, use) : undefined;
      if (value !== undefined) this.#unseen.delete(name!);
      return value;
    };
    const context = [named.context ?? []].flat().map((name) => read(name, "context"));
    const tools = read(named.tools, "tools");
    const system = read(named.system, "the system prompt");
    const { api } = this.#plan;
    const answer = read(named.answer, "the answer");
    const length = named.output_tokens
      ? read(named.output_tokens, "the output length")
      : generates(api) && columns.read(columns.find(LENGTH_NAMES), "the output length");
    const query = read(named.query, "the query");
    const media = [named.media || []].flat().map((name) => [name, read(name, MEDIA_USE)] as const);
    const column = hasTurns ? null : named.prompt;
    const prompt = read(column, "the prompt");
    if (hasTurns && named.prompt) this.#unseen.delete(named.prompt);
    checkRoute(record, api, columns.leaveOut);
    if (column && prompt === undefined) throw new BadRecord(`it has no ${shown(column)}`);
    const items = (): Item[] =>
      named.media === undefined ? usualItems(columns) : media.flatMap((it) => namedItems(...it));
    const list = generates(api) ? null : listRow(
      columns,
      {
        ...column && { inputs: { value: prompt } },
        ...named.query && { query: { column: named.query, value: query } },
      },
      line,
      api.type === "rerank",
    );
    if (list) {
      this.#checkMedia(items(), line, true);
      if (![system, ...context].every(isBlank)) {
        columns.leaveOut("text beside a list of inputs", "put it into each input");
      }
      optionsOf(columns, this.#plan, tools);
      return list;
    }
    const given = column
      ? givenIn(prompt, looseName(column))
      : usualPrompt(columns, record, !named.context);

    const row = given.kind === "ids"
      ? this.#idsRow(line, given.ids, columns, [system, ...context])
      : this.#textRow(line, given, columns, system, paragraphs(context.map(contextText)), items());
    const options = optionsOf(columns, this.#plan, tools);
    if (!generates(api)) return { ...row, answer: undefined };
    if (options) row.options = options;
    this.toolUse = toolUseWith(this.toolUse, options);
    const usual = columns.find(ANSWER_NAMES);
    if (!isBlank(answer)) row.answer = textOf(answer, "the answer");
    // A column that merely has a usual name may hold anything.
    else if (!named.answer && row.answer === undefined && isText(columns.peek(usual))) {
      row.answer = textOf(columns.read(usual, "the answer"), "the answer");
    }
    if (!isBlank(length)) {
      row.outputTokens = wholeNumber(length, "the output length");
      if (row.outputTokens === 0) throw new BadRecord("the output length is 0");
    }
    return row;
  }

  #idsRow(line: number, tokenIds: number[], columns: Columns, texts: unknown[]): Row {
    const { type } = this.#plan.api;
    if (!API_TRAITS[type].tokenIds) {
      throw fileError(
        this.#dataset,
        line,
        `the prompt is token ids, which api.type ${type} does not take. Set api.type to ` +
          "completion, or name a column of text in data.columns.prompt.",
      );
    }
    if (!texts.every(isBlank)) columns.leaveOut("text beside token ids", "put it among the ids");
    return { line, prompt: "", tokenIds };
  }

  #textRow(
    line: number,
    given: Exclude<Given, { kind: "ids" }>,
    columns: Columns,
    system: unknown,
    context: string,
    items: Item[],
  ): Row {
    const { api } = this.#plan;
    const { messages, answer } = this.#exchange(given, columns, context);
    if (messages[0]!.role !== "system") messages.unshift(...this.#system(columns, system));
    else if (!isBlank(system)) columns.leaveOut("a second system prompt", REMEDY.context);
    attach(messages, this.#chosen(items, columns), this.#arena, line);
    this.#checkMedia(mediaOf(messages), line, items.length > 0);
    checkCarried(messages, api.type, columns.leaveOut);
    const prompt = takesMessages(api)
      ? withoutReplacedSystem(messages, this.#plan, columns.leaveOut)
      : messages.map((it) => it.content).join("\n\n");
    return answer === undefined ? { line, prompt } : { line, prompt, answer };
  }

  #exchange(
    given: Exclude<Given, { kind: "ids" }>,
    { leaveOut }: Columns,
    context: string,
  ): PromptAndAnswer {
    if (given.kind === "text") {
      const content = paragraphs([context, given.text]);
      if (content === "") throw new BadRecord("the prompt is empty");
      return { messages: [{ role: "user", content }], answer: undefined };
    }
    const { api, data } = this.#plan;
    const scraped = SCRAPED_TYPES.includes(data.type);
    if (scraped && given.turns.length < 2) {
      throw new BadRecord("the conversation has only one turn (data.type file accepts that)");
    }
    const read = this.#arena
      ? readPromptAndAnswer(given.turns, "first", (part) => leaveOut(part, REMEDY.unscraped))
      : readPromptAndAnswer(given.turns, takesMessages(api) ? "last" : "first", leaveOut);
    const messages = scraped ? alternating(read.messages, leaveOut) : read.messages;
    const first = Math.max(messages.findIndex(({ role }) => role === "user"), 0);
    if (context) messages[first] = prefixed(messages[first]!, `${context}\n\n`);
    return { messages, answer: read.answer };
  }

  /** Messages has it as `system`, perhaps in blocks, and Responses as `instructions` beside `input`. */
  #system(columns: Columns, named: unknown): ChatMessage[] {
    const usual = columns.find(
      columns.find(["input"]) ? [...SYSTEM_NAMES, "instructions"] : SYSTEM_NAMES,
    );
    const value = this.#named.system ? named : columns.read(usual, "the system prompt");
    const content = Array.isArray(value) ? value : textOf(value, "the system prompt");
    if (isBlank(content)) return [];
    const leaveOut = (part: string): void => columns.leaveOut(part, REMEDY.asRecorded);
    return readTurns([{ role: "system", content }], leaveOut).filter((it) => it.content !== "");
  }

  get #arena(): VisionArena | undefined {
    const { type, visionarena } = this.#plan.data;
    return type === "visionarena" ? visionarena : undefined;
  }

  #chosen(items: Item[], { leaveOut }: Columns): Item[] {
    const most = this.#arena?.max_images_per_request;
    if (most === undefined) return items;
    if (items.length === 0) throw new BadRecord("it has no image (data.type file accepts that)");
    if (items.length > most) {
      leaveOut("a row's further images", "raise data.visionarena.max_images_per_request");
    }
    return items.slice(0, most);
  }

  #checkMedia(media: readonly Item[], line: number, isInColumns: boolean): void {
    const { type } = this.#plan.api;
    const otherwise = isInColumns ? ", or data.columns.media to false for the text alone" : "";
    for (const { kind, url } of media) {
      if (!MEDIA_URL.test(url)) {
        const place = url === "" ? "has no data" : `is at ${shown(url)}`;
        throw new BadRecord(`a message's ${kind} ${place}; give it a data: or http URL`);
      }
      if (API_TRAITS[type].media.includes(kind)) continue;
      throw fileError(
        this.#dataset,
        line,
        `the row has ${kind === "image" ? "an image" : kind}, which api.type ${type} cannot ` +
          `send. Set api.type to chat (--chat)${otherwise}.`,
      );
    }
  }
}

function isText(value: unknown): boolean {
  return !isBlank(value) && typeof value !== "object";
}
