import type { LogRoute } from "../../../shared/content/recorded.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import type { ToolUse } from "../../../shared/protocol/preparation.ts";
import type { CorpusOutline } from "../../../shared/sessions/outline.ts";
import type { Session } from "../../../shared/sessions/session.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { HubOptions } from "../hub/settings.ts";

/** A plan's sessions. Opening checks each of them once, and keeps only where it is. */
export interface SessionCorpus {
  /** At least 1. */
  readonly count: number;
  /** It makes a new session for any ordinal, so going past `count` reuses nothing. */
  readonly isEndless?: boolean;
  /** For `check` and the report: "Weka traces in traces/". */
  readonly source: string;
  /** `data.output_distribution` has rows to apply to. */
  readonly lacksOutputs?: boolean;
  readonly outline: CorpusOutline;
  readonly warnings: readonly Warning[];
  /** The plan as it is to be run, where the data decides some of it. */
  readonly plan?: Plan | undefined;
  /** Set where its calls have tools. */
  readonly toolUse?: ToolUse | undefined;
  /** Set where its calls are the bodies of a log. */
  readonly logRoutes?: readonly LogRoute[] | undefined;
  /** Any ordinal below `count`, in any order and more than once, but one call at a time. */
  read(ordinal: number): Promise<Session>;
  /** Warns of requests that are too long for the servers, or refuses them with an InputError. */
  checkFit?(contextLimit: number | null): Warning[];
  close(): Promise<void> | void;
}

export interface CorpusOptions {
  readonly hub: HubOptions;
  onEncoding(path: string, encoding: string): void;
  onProgress(sessions: number): void;
}

/** Null if the plan's data is not of its kind. */
export type CorpusOpener = (plan: Plan, options: CorpusOptions) => Promise<SessionCorpus | null>;

/** Has `fill` add the sessions. If it throws or returns null, the corpus's file is closed. */
export async function filled<Corpus extends SessionCorpus, Result extends Corpus | null>(
  corpus: Corpus,
  fill: (corpus: Corpus) => Promise<Result>,
): Promise<Result> {
  let result: Result | undefined;
  try {
    return result = await fill(corpus);
  } finally {
    if (!result) await corpus.close();
  }
}
