// The JSON around a prompt's texts, found by writing a prompt of marks in the API's form.
import {
  type ChatMessage,
  type Content,
  type Form,
  opened,
  type RequestOptions,
} from "../../shared/content/request.ts";
import { literal, type Part } from "./parts.ts";

const MARK = `TOKENFLEET${crypto.randomUUID()}`;

export interface Envelope {
  readonly chat: boolean;
  readonly openSystem: Part;
  readonly openUser: Part;
  readonly systemToUser: Part;
  readonly toAssistant: Part;
  readonly assistantToUser: Part;
  readonly close: Part;
}

/** A prompt's fields as JSON, without the braces around them. */
export function fieldsJson(form: Form, content: Content, options?: RequestOptions): string {
  return JSON.stringify(form.write(content, options)).slice(1, -1);
}

function aroundMarks(json: string): Part[] {
  return json.split(MARK).map(literal);
}

function aroundTexts(form: Form, ...roles: ChatMessage["role"][]): Part[] {
  return aroundMarks(fieldsJson(form, roles.map((role) => ({ role, content: MARK }))));
}

export function chatEnvelope(form: Form): Envelope {
  const [openSystem, systemToUser] = aroundTexts(form, "system", "user") as [Part, Part];
  const [openUser, toAssistant, assistantToUser, close] = aroundTexts(
    form,
    "user",
    "assistant",
    "user",
  ) as [Part, Part, Part, Part];
  return { chat: true, openSystem, openUser, systemToUser, toAssistant, assistantToUser, close };
}

/** One string, in which the texts follow each other, between `before` and `after`. */
export function textEnvelope(form: Form, before = "", after = ""): Envelope {
  const json = fieldsJson(form, (before + MARK + after).toWellFormed());
  const [open, close] = aroundMarks(json) as [Part, Part];
  const nothing = literal("");
  return {
    chat: false,
    openSystem: open,
    openUser: open,
    systemToUser: nothing,
    toAssistant: nothing,
    assistantToUser: nothing,
    close,
  };
}

/** A prompt's JSON in two, parted where an opening goes. */
export interface Parted {
  readonly head: Part;
  readonly rest: Part;
}

/**
 * Without `opens` the JSON is not split, since before media or a tool call the place for an opening
 * would be sent as an empty text.
 */
export function partedAtOpening(
  form: Form,
  content: Content,
  options: RequestOptions | undefined,
  opens: boolean,
): Parted {
  if (!opens) return { head: literal(""), rest: literal(fieldsJson(form, content, options)) };
  const [head, rest] = aroundMarks(fieldsJson(form, opened(content, MARK), options));
  return { head: head!, rest: rest! };
}

/** Token ids, in the place of the form's text. */
export function partedIds(form: Form, ids: readonly number[]): Parted {
  const [before, after] = fieldsJson(form, MARK).split(`"${MARK}"`);
  return { head: literal(`${before}[`), rest: literal(`${ids.join()}]${after}`) };
}
