import type { Plan } from "../../../shared/plan/schema.ts";
import { openScriptCorpus } from "../../data/sessions/blocks/script_corpus.ts";
import { openTraceSessions } from "../../data/sessions/blocks/trace_sessions.ts";
import { openWekaCorpus } from "../../data/sessions/blocks/weka_corpus.ts";
import { openOtelTraces } from "../../data/sessions/otel/otel_corpus.ts";
import { openDatasetSessions } from "../../data/sessions/rows/dataset_corpus.ts";
import { openLogSessions } from "../../data/sessions/rows/log_corpus.ts";
import type {
  CorpusOpener,
  CorpusOptions,
  SessionCorpus,
} from "../../data/sessions/session_corpus.ts";
import { InputError } from "../../../shared/errors.ts";
import { runsSessions, takesTheRest } from "../../../shared/plan/load_section.ts";
import { counted } from "../../../shared/text.ts";
import type { WorkloadState } from "../../results/workload_state.ts";

const OPENERS: readonly CorpusOpener[] = [
  openWekaCorpus,
  openScriptCorpus,
  openTraceSessions,
  openOtelTraces,
  openLogSessions,
  openDatasetSessions,
];

/** Null where the data holds no sessions, so that each of its requests is a session by itself. */
export async function openSessionCorpus(
  plan: Plan,
  options: CorpusOptions,
): Promise<SessionCorpus | null> {
  for (const open of OPENERS) {
    const corpus = await open(plan, options);
    if (corpus !== null) return corpus;
  }
  return null;
}

/** Gives a count to each stage that plays the rest of the corpus, or all of it if none is left. */
export function withSessionCounts(plan: Plan, corpus: Pick<SessionCorpus, "count"> | null): Plan {
  let taken = 0;
  const stages = plan.load.stages.map((stage, at) => {
    const { session_rate: rate, end_session_rate: endRate = rate, duration } = stage;
    if (!takesTheRest(stage)) {
      const due = rate !== undefined && duration ? (rate + endRate!) / 2 * duration : Infinity;
      const count = Math.min(stage.num_sessions ?? Infinity, Math.floor(due * (1 + 1e-12)));
      // How many a timed loop will play is not known, so a later stage takes a whole round.
      taken = count < Infinity ? taken + count : 0;
      return stage;
    }
    if (corpus === null) {
      throw new InputError(
        `load.stages.${at} needs num_sessions, since the plan has no one corpus of sessions ` +
          "for it to play to its end.",
      );
    }
    const num_sessions = corpus.count - taken % corpus.count;
    taken = 0;
    return { ...stage, num_sessions };
  });
  return { ...plan, load: { ...plan.load, stages } };
}

/** The plan is returned with a count or a duration in every stage of sessions. */
export async function readPlanSessions(
  given: Plan,
  hub: CorpusOptions["hub"],
  onEncoding: CorpusOptions["onEncoding"],
  state: WorkloadState,
  resources: AsyncDisposableStack,
): Promise<{ plan: Plan; sessions: SessionCorpus | null }> {
  if (!runsSessions(given.load)) return { plan: given, sessions: null };
  const sessions = await openSessionCorpus(given, {
    hub,
    onEncoding,
    onProgress: (count) => state.activity = `Reading the sessions: ${counted(count, "session")}`,
  });
  const isMixed = state.workload !== undefined;
  if (sessions !== null) {
    resources.defer(() => sessions.close());
    state.findings.sessions = { source: sessions.source, outline: sessions.outline };
    state.warn(...sessions.warnings);
  } else if (!isMixed) {
    const message = `The data of type ${given.data.type} holds no sessions, so each request is a ` +
      "session by itself.";
    state.warn({ code: "no_sessions", message });
  }
  const plan = withSessionCounts(sessions?.plan ?? given, isMixed ? null : sessions);
  state.revisePlan(plan);
  return { plan, sessions };
}
