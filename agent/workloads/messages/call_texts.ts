import { type ChatMessage, prefixed } from "../../../shared/content/request.ts";
import type {
  Entry,
  Extent,
  MessagesCommon,
  MessagesInput,
} from "../../../shared/sessions/messages_input.ts";
import type { Session } from "../../../shared/sessions/session.ts";

/** Words that make one playing of a session differ from every other. */
export interface Opening {
  text(call: number): string;
  /**
   * A `repeat` has them after the system prompt, which real sessions share, and the others at the
   * very start. For `call`, they differ from call to call.
   */
  readonly scope: "repeat" | "session" | "call";
}

function later(one: Extent, other: Extent): Extent {
  return (one[0] - other[0] || one[1] - other[1]) >= 0 ? one : other;
}

/** Rebuilds the whole prompts of a session, which stores each as an addition to an earlier one. */
export class CallTexts {
  readonly common: MessagesCommon;

  constructor(readonly session: Session, readonly opening: Opening | null) {
    this.common = session.common as MessagesCommon;
  }

  input(call: number): MessagesInput {
    return this.session.calls[call]!.input as MessagesInput;
  }

  /** The positions of a call's messages among the entries. */
  numbers(call: number): number[] {
    const runs: number[][] = [];
    let wanted = Infinity;
    for (let at: number | undefined = call; at !== undefined;) {
      const { keeps, adds }: MessagesInput = this.input(at);
      const kept = keeps?.messages ?? 0;
      runs.push(adds.slice(0, wanted - kept));
      [at, wanted] = [keeps?.call, kept];
    }
    return runs.reverse().flat();
  }

  entries(numbers: readonly number[]): Entry[] {
    return numbers.map((number) => this.common.entries[number]!);
  }

  /** Which of these messages takes the opening; -1 for none. */
  openingAt(messages: readonly ChatMessage[]): number {
    if (this.opening === null) return -1;
    return this.opening.scope === "repeat"
      ? Math.max(0, messages.findIndex(({ role }) => role !== "system"))
      : 0;
  }

  opened(call: number, messages: readonly ChatMessage[]): readonly ChatMessage[] {
    const at = this.openingAt(messages);
    return at < 0 ? messages : messages.with(at, prefixed(messages[at]!, this.opening!.text(call)));
  }

  /** How much of a call has been sent before. An earlier playing has sent all before the opening. */
  seen(call: number, messages: readonly ChatMessage[]): Extent {
    if (this.opening?.scope === "call") return [0, 0];
    const { seenHere, seenBefore } = this.input(call);
    return later(seenHere, this.opening ? [this.openingAt(messages), 0] : seenBefore);
  }
}
