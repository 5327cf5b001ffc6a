import { InputError } from "../../../../shared/errors.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import type { BlocksCommon, BlocksInput } from "../../../../shared/sessions/blocks_input.ts";
import { addToOutline, emptyOutline } from "../../../../shared/sessions/outline.ts";
import type { Session, SessionCall } from "../../../../shared/sessions/session.ts";
import { clip, counted, printable } from "../../../../shared/text.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { Spool } from "../../../io/spool.ts";
import type { SessionCorpus } from "../session_corpus.ts";

export interface BlockSession extends Session {
  common: BlocksCommon;
  calls: (SessionCall & { input: BlocksInput })[];
}

/** Sessions of blocks, which wait on disk until they are dealt. */
export class BlockCorpus implements SessionCorpus {
  source = "";
  lacksOutputs = false;
  readonly outline = emptyOutline();
  readonly warnings: Warning[] = [];
  readonly #plan: Plan;
  readonly #fewest: number;
  readonly #spool = new Spool<BlockSession>();
  #longest = { inputTokens: 0, outputTokens: 0, place: "" };
  #mostOutput = 0;

  /** With fewer than `fewest` sessions, copies make up the rest. */
  constructor(plan: Plan, fewest = 0) {
    this.#plan = plan;
    this.#fewest = fewest;
  }

  get count(): number {
    return Math.max(this.#spool.count, this.#fewest);
  }

  add(session: BlockSession): void {
    this.#spool.add(session);
    addToOutline(this.outline, session.calls);
    for (const { input: { inputTokens, outputTokens } } of session.calls) {
      this.#mostOutput = Math.max(this.#mostOutput, outputTokens);
      const longest = this.#longest;
      if (inputTokens + outputTokens <= longest.inputTokens + longest.outputTokens) continue;
      this.#longest = { inputTokens, outputTokens, place: session.place };
    }
  }

  read(ordinal: number): Promise<Session> {
    const session = this.#spool.read(ordinal % this.#spool.count);
    const copy = Math.floor(ordinal / this.#spool.count);
    return Promise.resolve(
      copy === 0
        ? session
        : { ...session, id: `${session.id}_copy${copy}`, common: { ...session.common, copy } },
    );
  }

  checkFit(contextLimit: number | null): Warning[] {
    const { inputTokens, outputTokens, place } = this.#longest;
    if (contextLimit === null || inputTokens + outputTokens <= contextLimit) return [];
    const problem = `The longest request (${counted(inputTokens, "prompt token")} and ` +
      `${counted(outputTokens, "output token")}, in ${
        printable(clip(place, 1000))
      }) does not fit ` +
      `the context limit of ${contextLimit}.`;
    const { type, truncation } = this.#plan.data;
    const remedy = type === "weka_trace_replay"
      ? "Serve a longer context, or keep the traces that fit with " +
        `filter: "max(requests[].[in, requests[].in][][] | [?@]) < \`${
          Math.max(contextLimit - this.#mostOutput, contextLimit >> 1)
        }\`".`
      : "Serve a longer context, or remove such rows.";
    if (truncation === "error") throw new InputError(`${problem} ${remedy}`);
    const message = `${problem} Such requests get a shorter reply and then lose their end, which ` +
      `is the part that no cache holds, so they cost the server less than recorded. ${remedy}`;
    return [{ code: "lengths_cut", message }];
  }

  close(): void {
    this.#spool[Symbol.dispose]();
  }
}
