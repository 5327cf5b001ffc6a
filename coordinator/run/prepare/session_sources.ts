import type { Plan } from "../../../shared/plan/schema.ts";
import { openScriptCorpus } from "../../data/sessions/blocks/script_corpus.ts";
import { openTraceSessions } from "../../data/sessions/blocks/trace_sessions.ts";
import { openWekaCorpus } from "../../data/sessions/blocks/weka_corpus.ts";
import type {
  CorpusOpener,
  CorpusOptions,
  SessionCorpus,
} from "../../data/sessions/session_corpus.ts";

const OPENERS: readonly CorpusOpener[] = [openWekaCorpus, openScriptCorpus, openTraceSessions];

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
