import type { PromptSample } from "../../shared/protocol/preparation.ts";
import type { DealtSession, Session } from "../../shared/sessions/session.ts";
import type { Prompt, PromptSource, TurnReply } from "./prompt_source.ts";

/** Tells one playing of a session from every other of the run. */
export type SessionKey = DealtSession["key"] & { readonly stage: number };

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

/** A source that can also play the sessions that it is dealt. */
export interface SessionSource extends PromptSource {
  readonly sessions?: SessionPrompts;
  /** Describes one of their prompts, for `coordinator check`. */
  sampleOf?(prompt: Prompt): Promise<PromptSample>;
}
