import { entryOf } from "../../shared/collections.ts";
import type { Params } from "../../shared/protocol/calls.ts";
import type { Work, WorkHost } from "../load/stage_context.ts";
import type { SessionPrompts } from "../prompts/session_prompts.ts";
import { HeldSessions } from "./held_sessions.ts";
import { SessionWork } from "./session_work.ts";

/** Prepares the sessions that an agent is dealt, and keeps them for their stages. */
export class StageSessions {
  readonly #prompts: SessionPrompts | undefined;
  /** A stage's first sessions come before its order. */
  readonly #held = new Map<number, HeldSessions>();

  constructor(prompts: SessionPrompts | undefined) {
    this.#prompts = prompts;
  }

  async pin({ stage, sessions }: Params<"pin_sessions">): Promise<void> {
    const held = this.#heldFor(stage);
    for (const { key, session } of sessions) {
      if (!held.wants(key.index)) continue;
      const prompts = await this.#prompts!.open(session, { stage, ...key });
      const calls = session.calls.map(({ parents, pauseMs }) => ({ parents, pauseMs }));
      held.add(key.index, { id: session.id, isReused: key.pass > 0, calls, prompts });
    }
  }

  workFor(host: WorkHost): Work {
    const { stage, pinsRows } = host.order;
    const held = pinsRows ? this.#heldFor(stage) : null;
    if (held) held.onReady = () => host.pump();
    return new SessionWork(host, held);
  }

  #heldFor(stage: number): HeldSessions {
    return entryOf(this.#held, stage, () => new HeldSessions(() => this.#held.delete(stage)));
  }
}
