import { entryOf } from "../../../../shared/collections.ts";
import type { ChatMessage, RequestOptions } from "../../../../shared/content/request.ts";
import type {
  Entry,
  Extent,
  MessagesCommon,
  MessagesInput,
  ReplyLink,
} from "../../../../shared/sessions/messages_input.ts";
import { MOST_CALLS, type Session, type SessionCall } from "../../../../shared/sessions/session.ts";
import { counted } from "../../../../shared/text.ts";
import { BadRecord } from "../../records/source_record.ts";
import { charactersAt, hashed, marksOf, type MarkTable } from "./prefix_marks.ts";

/** A list of messages, as its last one and the list before it. Prompts that begin alike share these. */
export interface History {
  readonly before: History | null;
  readonly length: number;
  /** The position of its last message among the session's entries. */
  readonly entry: number;
  readonly reply: ReplyLink | undefined;
  readonly marks: readonly number[];
  /** By the JSON of the message that follows. */
  readonly next: Map<string, History>;
  /** The first call whose prompt began with it, and the latest whose whole prompt it was. */
  firstCall?: number;
  latestCall?: number;
  /** The models and tools with which it has been sent. */
  readonly prefaces: Set<string>;
}

interface CallDraft
  extends Pick<MessagesInput, "line" | "fields" | "outputTokens" | "answer" | "forces"> {
  readonly prompt: History;
  readonly parents: readonly number[];
  readonly pauseMs: number;
  readonly options?: RequestOptions | undefined;
  /** Calls whose replies it reads. Its turn follows theirs. */
  readonly follows?: readonly number[];
}

/** The link for a message that holds the whole of a reply. */
export function wholeReply(call: number, { tool_calls = [] }: ChatMessage): ReplyLink {
  return { call, hasText: true, calls: tool_calls.map((_, at) => at) };
}

/** Puts one session together, call by call, with each of its messages kept once. */
export class SessionBuilder {
  readonly empty: History = historyOf(null, -1, undefined, [0]);
  readonly #entries: Entry[] = [];
  readonly #entryNumbers = new Map<string, number>();
  readonly #options = new Map<string, { at: number; options: RequestOptions; tools: number }>();
  readonly #calls: SessionCall[] = [];
  readonly #prompts: History[] = [];
  readonly #marks = new Set<number>();

  /** `number` differs from session to session, as their live replies do. */
  constructor(private readonly earlier: MarkTable, private readonly number: number) {}

  get entries(): readonly Entry[] {
    return this.#entries;
  }

  /** `replyOf` is asked only the first time that the message follows this history. */
  extend(history: History, message: ChatMessage, replyOf?: () => ReplyLink | undefined): History {
    const json = JSON.stringify(message);
    return entryOf(history.next, json, () => this.#history(history, message, json, replyOf?.()));
  }

  /** A call's prompt and then its live reply. */
  answered(call: number): History {
    const blank: ChatMessage = { role: "assistant", content: "" };
    return this.#history(this.#prompts[call]!, blank, "", wholeReply(call, blank));
  }

  /** Returns its position. Its parents must have been added. */
  add({ prompt, parents, pauseMs, options, follows = [], ...rest }: CallDraft): number {
    const call = this.#calls.length;
    if (call === MOST_CALLS) {
      throw new BadRecord(`the session has over ${counted(MOST_CALLS, "call")}; split it`);
    }
    const adds: number[] = [];
    let [kept, turn] = [prompt, 1];
    const follow = (earlier: number | undefined): void => {
      if (earlier !== undefined) turn = Math.max(turn, this.#calls[earlier]!.turn + 1);
    };
    for (; kept.before && kept.firstCall === undefined; kept = kept.before) {
      adds.push(kept.entry);
      kept.firstCall = call;
    }
    follows.forEach(follow);
    for (let at = prompt.before; at && turn === 1; at = at.before) follow(at.latestCall);
    const known = options && this.#known(options);
    const preface = `${rest.fields?.model} ${known?.tools ?? 0}`;
    const input: MessagesInput = {
      kind: "messages",
      ...rest,
      ...kept.before && { keeps: { call: kept.firstCall!, messages: kept.length } },
      adds: adds.reverse(),
      ...known && { options: known.at },
      ...this.#seen(prompt, preface),
    };
    prompt.latestCall = call;
    this.#prompts.push(prompt);
    return this.#calls.push({ parents: [...new Set(parents)], pauseMs, turn, input }) - 1;
  }

  /** Ends the session. Later sessions count its prompts as already sent. */
  finish(id: string, place: string): Session {
    for (const mark of this.#marks) this.earlier.add(mark);
    const options = [...this.#options.values()].map((known) => known.options);
    const common: MessagesCommon = { kind: "messages", entries: this.#entries, options };
    return { id, place, common, calls: this.#calls };
  }

  #history(before: History, message: ChatMessage, json: string, reply?: ReplyLink): History {
    const link = JSON.stringify(reply ?? null);
    const entry = entryOf(
      this.#entryNumbers,
      link + json,
      () => this.#entries.push({ message, ...reply && { reply } }) - 1,
    );
    const start = before.marks.at(-1)!;
    const marks = reply ? [hashed(start, `${this.number} ${link}`)] : marksOf(start, message);
    return historyOf(before, entry, reply, marks);
  }

  #known(options: RequestOptions): { at: number; tools: number } {
    return entryOf(this.#options, JSON.stringify(options), () => ({
      at: this.#options.size,
      options,
      tools: options.tools ? hashed(0, JSON.stringify(options.tools)) : 0,
    }));
  }

  /** Looks from the prompt's end to the first place that this session has sent, and marks the rest. */
  #seen(prompt: History, preface: string): { seenHere: Extent; seenBefore: Extent } {
    let seenHere: Extent | undefined;
    let seenBefore: Extent | undefined;
    let history = prompt;
    for (; history.before && !history.prefaces.has(preface); history = history.before) {
      const { marks, length } = history;
      history.prefaces.add(preface);
      for (let nth = marks.length - 1; nth >= 0; nth--) {
        const mark = hashed(marks[nth]!, preface);
        const extent = (): Extent =>
          nth === marks.length - 1 ? [length, 0] : [length - 1, charactersAt(nth)];
        if (this.#marks.has(mark)) seenHere ??= extent();
        if (this.earlier.has(mark)) seenBefore ??= extent();
        this.#marks.add(mark);
      }
    }
    return { seenHere: seenHere ?? [history.length, 0], seenBefore: seenBefore ?? [0, 0] };
  }
}

function historyOf(
  before: History | null,
  entry: number,
  reply: ReplyLink | undefined,
  marks: readonly number[],
): History {
  const length = before ? before.length + 1 : 0;
  return { before, length, entry, reply, marks, next: new Map(), prefaces: new Set() };
}
