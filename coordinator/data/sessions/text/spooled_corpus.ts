import { entryOf } from "../../../../shared/collections.ts";
import type { LogRoute } from "../../../../shared/content/recorded.ts";
import type { Plan } from "../../../../shared/plan/schema.ts";
import type { ToolUse } from "../../../../shared/protocol/preparation.ts";
import { addToOutline, emptyOutline } from "../../../../shared/sessions/outline.ts";
import type { Session } from "../../../../shared/sessions/session.ts";
import { clip, counted, printable } from "../../../../shared/text.ts";
import type { Warning } from "../../../../shared/warning.ts";
import { Spool } from "../../../io/spool.ts";
import type { LeaveOut } from "../../datasets/row_notes.ts";
import { toolUseWith } from "../../datasets/row_options.ts";
import type { CorpusOptions, SessionCorpus } from "../session_corpus.ts";
import { MarkTable } from "./prefix_marks.ts";
import { SessionBuilder } from "./session_builder.ts";

/** A file may have a new kind of part in every session. */
const MOST_PARTS = 20;

/** Checked sessions of text, kept on disk. */
export class SpooledCorpus implements SessionCorpus {
  source = "";
  plan: Plan | undefined;
  toolUse: ToolUse | undefined;
  logRoutes: readonly LogRoute[] | undefined;
  readonly outline = emptyOutline();
  readonly #warnings: Warning[] = [];
  readonly #spool = new Spool<Session>();
  /** Numbers in the spool, in the order of replay. */
  readonly #order: { number: number; rank: number }[] = [];
  readonly #unsent = new Map<string, { remedy: string; first: string; last: string; in: number }>();
  #marks: MarkTable | null = null;
  #builders = 0;

  constructor(private readonly options: CorpusOptions) {}

  get count(): number {
    return this.outline.sessions;
  }

  get warnings(): Warning[] {
    const parts = [...this.#unsent].map(([part, { remedy, first, in: count }]) =>
      `${part} (${counted(count, "session")}, first at ${first}): ${remedy}.`
    );
    const message = printable(`Not sent as recorded: ${parts.join(" Also ")}`);
    const altered: Warning = { code: "sessions_altered", message };
    return [...this.#warnings, ...parts.length > 0 ? [altered] : []];
  }

  warn(...warnings: Warning[]): void {
    this.#warnings.push(...warnings);
  }

  /** Notes what the session at `place` loses. Each part comes with a remedy or a reason. */
  leaveOutAt(place: string): LeaveOut {
    return (part, remedy) => {
      if (this.#unsent.size >= MOST_PARTS && !this.#unsent.has(part)) part = "further parts";
      const noted = entryOf(this.#unsent, part, () => ({ remedy, first: place, last: "", in: 0 }));
      if (noted.last !== place) noted.in++;
      noted.last = place;
    };
  }

  builder(): SessionBuilder {
    return new SessionBuilder(this.#marks ??= new MarkTable(), this.#builders++);
  }

  /** Sessions are replayed by their `rank`, and else as they were added. */
  add(session: Session, rank = 0): void {
    this.options.hub.signal?.throwIfAborted();
    const number = this.#spool.add({ ...session, id: clip(session.id, 200).toWellFormed() });
    this.#order.push({ number, rank });
    addToOutline(this.outline, session.calls);
    for (const { input } of session.calls) {
      if (input.kind !== "messages" || session.common?.kind !== "messages") continue;
      const { tools, tool_choice = input.forces } = session.common.options[input.options!] ?? {};
      this.toolUse = toolUseWith(this.toolUse, { tools, tool_choice });
    }
    this.options.onProgress(this.count);
  }

  /** Ends the adding. Sessions are repeated until there are at least `least`. */
  finish(source: string, least = 0): this {
    this.source = source;
    this.#marks = null;
    this.#order.sort((a, b) => a.rank - b.rank);
    const held = this.#order.length;
    const passes = Math.max(1, Math.floor(least / held));
    for (const sum of ["sessions", "calls", "branching", "pauseMs"] as const) {
      this.outline[sum] *= passes;
    }
    while (this.count < least) addToOutline(this.outline, this.#read(this.count).calls);
    return this;
  }

  read(ordinal: number): Promise<Session> {
    return Promise.resolve(this.#read(ordinal));
  }

  close(): void {
    this.#spool[Symbol.dispose]();
  }

  #read(ordinal: number): Session {
    const session = this.#spool.read(this.#order[ordinal % this.#order.length]!.number);
    const copy = Math.floor(ordinal / this.#order.length);
    if (copy === 0 || session.common?.kind !== "messages") return session;
    const common = { ...session.common, isCopy: true };
    return { ...session, id: `${session.id}_dup${copy}`, common };
  }
}
