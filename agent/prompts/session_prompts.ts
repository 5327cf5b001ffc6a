import type { Session } from "../../shared/sessions/session.ts";
import type { Prompt, TurnReply } from "./prompt_source.ts";

/** Tells one playing of a session from every other of the run. */
export interface SessionKey {
  readonly stage: number;
  readonly index: number;
  /** Its place in the corpus, and how often the run had been through the corpus before. */
  readonly ordinal: number;
  readonly pass: number;
  /** For `Prompt.session`: unique to the seed, the stage, the workload and the index. */
  readonly name: string;
}

/** The prompts of one session. A call is named by its position. Both methods are on the hot path. */
export interface OpenSession {
  /** Asked once, after `replied` for each parent. Its `turn` is null and its `session` the key's name. */
  prompt(call: number): Prompt;
  /** Only for a call that succeeded. */
  replied(call: number, reply: TurnReply): void;
}

export interface SessionPrompts {
  /** Called ahead of the session's start, which may never come. It may tokenize, and yields as it does. */
  open(session: Session, key: SessionKey): Promise<OpenSession>;
}
