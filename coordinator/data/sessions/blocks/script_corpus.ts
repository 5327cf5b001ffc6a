// The sessions of `conversation_replay` and multi-turn `shared_prefix`. Agents make their text.
import { setImmediate } from "node:timers/promises";
import { InputError } from "../../../../shared/errors.ts";
import { PURPOSE, Random } from "../../../../shared/load/random.ts";
import type { Distribution, Plan } from "../../../../shared/plan/schema.ts";
import { constantOf, sampleDistribution } from "../../../../shared/plan/values/distribution.ts";
import { fixedAt } from "../../../../shared/plan/values/distribution_schema.ts";
import { addToOutline, emptyOutline } from "../../../../shared/sessions/outline.ts";
import { MOST_CALLS, type Session } from "../../../../shared/sessions/session.ts";
import type { CorpusOpener } from "../session_corpus.ts";

const USUAL_TURNS = 10;
/** Going through the conversations for their outline gives way to timers after this many turns. */
const TURNS_AT_ONCE = 100_000;

interface Script {
  readonly seed: number;
  readonly count: number;
  readonly turns: Distribution;
  readonly pause?: Distribution | undefined;
}

function scriptOf({ data, load }: Plan): Script | null {
  const { type, conversation_replay: talk, shared_prefix: prefix } = data;
  if (type === "conversation_replay" && talk) {
    const { seed, num_conversations: count } = talk;
    return { seed, count, turns: talk.turns_per_conversation, pause: talk.tool_call_latency_sec };
  }
  if (type !== "shared_prefix" || !prefix?.enable_multi_turn_chat) return null;
  return {
    seed: prefix.seed ?? load.base_seed,
    count: prefix.num_groups * prefix.num_prompts_per_group,
    turns: fixedAt(prefix.turns_per_conversation ?? USUAL_TURNS),
  };
}

function sessionAt({ seed, count, turns, pause }: Script, ordinal: number): Session {
  const [conversation, generation] = [ordinal % count, Math.floor(ordinal / count)];
  const random = new Random(seed, PURPOSE.turns, conversation, generation);
  const length = Math.min(Math.max(sampleDistribution(turns, random), 1), MOST_CALLS);
  random.reseed(seed, PURPOSE.pause, conversation, generation);
  const id = `conversation-${conversation}-${generation}`;
  return {
    id,
    place: id,
    common: { kind: "script", conversation, generation },
    calls: Array.from({ length }, (_, at) => ({
      parents: at === 0 ? [] : [at - 1],
      pauseMs: at > 0 && pause ? 1000 * sampleDistribution(pause, random, { real: true }) : 0,
      turn: at + 1,
      input: { kind: "script" },
    })),
  };
}

export const openScriptCorpus: CorpusOpener = async (plan, { hub }) => {
  const script = scriptOf(plan);
  if (script === null) return null;
  const { type } = plan.data;
  if ((constantOf(script.turns) ?? script.turns.max) > MOST_CALLS) {
    throw new InputError(
      `data.${type}.turns_per_conversation may give over ${MOST_CALLS} turns, which is the most ` +
        "that a session can have. Lower it.",
    );
  }
  const outline = emptyOutline();
  for (let ordinal = 0, rested = 0; ordinal < script.count; ordinal++) {
    addToOutline(outline, sessionAt(script, ordinal).calls);
    if (outline.calls - rested < TURNS_AT_ONCE) continue;
    rested = outline.calls;
    await setImmediate();
    hub.signal?.throwIfAborted();
  }
  return {
    count: script.count,
    isEndless: true,
    source: `generated conversations of ${type}`,
    outline,
    warnings: [],
    read: (ordinal) => Promise.resolve(sessionAt(script, ordinal)),
    close(): void {},
  };
};
