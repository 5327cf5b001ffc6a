import type { Row } from "../../shared/content/rows.ts";
import type { RecordedInput } from "../../shared/sessions/messages_input.ts";
import type { Session } from "../../shared/sessions/session.ts";

/** Puts the bodies of a logged session together again. Its calls are a chain, and are asked in order. */
export class RecordedSession {
  #body = "";
  #next = 0;

  constructor(private readonly session: Session, private readonly name: string) {}

  row(call: number): Row {
    const input = (at: number): RecordedInput => this.session.calls[at]!.input as RecordedInput;
    for (; this.#next <= call; this.#next++) {
      const { head, text, tail } = input(this.#next);
      this.#body = this.#body.slice(0, head) + text + this.#body.slice(this.#body.length - tail);
    }
    const { line, recorded } = input(call);
    return { line, prompt: this.#body, recorded: { ...recorded, session: this.name } };
  }
}
