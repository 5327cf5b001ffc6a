import type { Clock } from "../../shared/clock.ts";
import type { Reply } from "../api/target.ts";
import { believedPromptTokens } from "../measure/usage.ts";
import type { Prompt, TurnReply } from "../prompts/prompt_source.ts";

/** The least that a slot stays empty after its request found no socket. */
export const SOCKETLESS_REST_MS = 100;

export function turnReplyOf(prompt: Prompt, reply: Reply, outputTokens: number): TurnReply {
  const { text, otherText, callEvents, chunks } = reply;
  const promptTokens = believedPromptTokens(prompt, reply);
  return { text: text ?? "", otherText, callEvents, chunks, outputTokens, promptTokens };
}

/** Users between a reply and their next request: in a turn's pause, or backing off from an error. */
export class Rests {
  readonly #clock: Clock;
  readonly #onRested: () => void;
  /** Each ends one user's rest early. */
  readonly #resting = new Set<() => void>();

  constructor(clock: Clock, onRested: () => void) {
    this.#clock = clock;
    this.#onRested = onRested;
  }

  get count(): number {
    return this.#resting.size;
  }

  /** Hands the reply back to its conversation, if any, once the user has rested. */
  afterSuccess(prompt: Prompt, reply: Reply, outputTokens: number): void {
    const { turn } = prompt;
    if (turn === null) return;
    const said = turnReplyOf(prompt, reply, outputTokens);
    this.#rest(turn.pauseMs, () => turn.finish(said));
  }

  withoutReply({ turn }: Pick<Prompt, "turn">, backOffMs: number): void {
    this.#rest(backOffMs, () => turn?.finish(null));
  }

  wakeAll(): void {
    this.#resting.forEach((wakeUp) => wakeUp());
  }

  #rest(ms: number, goOn: () => void): void {
    if (ms <= 0) return goOn();
    const wakeUp = (): void => {
      cancel();
      this.#resting.delete(wakeUp);
      goOn();
      this.#onRested();
    };
    const cancel = this.#clock.at(this.#clock.now() + ms, wakeUp);
    this.#resting.add(wakeUp);
  }
}
