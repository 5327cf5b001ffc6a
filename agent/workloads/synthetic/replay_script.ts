import { PURPOSE } from "../../../shared/load/random.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { draw } from "../../prompts/lengths.ts";
import { saltOf, STREAM } from "../../prompts/word_pool.ts";
import type { Script } from "./conversations.ts";

type Settings = NonNullable<Plan["data"]["conversation_replay"]>;

/** The texts, lengths and pauses of `conversation_replay`, as pure functions of its seed. */
export function replayScript(settings: Settings): Script {
  const { seed, dynamic_system_prompt_len: dynamic, tool_call_latency_sec: pause } = settings;
  const shared = {
    salt: saltOf(seed, STREAM.system),
    id: 0,
    tokens: settings.shared_system_prompt_len,
  };
  return {
    conversations: settings.num_conversations,
    sharedTokens: (id, generation) => id === 0 && generation === 0 ? 0 : shared.tokens,
    turns: (id, generation) =>
      draw(settings.turns_per_conversation, seed, PURPOSE.turns, id, generation),
    question(id, generation, turn) {
      const salt = saltOf(seed, STREAM.question, generation, turn);
      const own = {
        salt: saltOf(seed, STREAM.dynamicSystem, generation),
        id,
        tokens: dynamic ? draw(dynamic, seed, PURPOSE.systemLength, id, generation) : 0,
      };
      const tokens = draw(settings.input_tokens_per_turn, salt, PURPOSE.inputLength, id, 0);
      return {
        system: [shared, own],
        question: { salt, id, tokens: Math.max(tokens, 1) },
        outputTokens: draw(settings.output_tokens_per_turn, salt, PURPOSE.outputLength, id, 0),
      };
    },
    pauseMs(id, generation, turn) {
      if (!pause) return 0;
      const salt = saltOf(seed, STREAM.question, generation, turn);
      return 1000 * draw(pause, salt, PURPOSE.pause, id, 0, { real: true });
    },
  };
}
