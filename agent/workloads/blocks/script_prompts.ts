import type { ScriptCommon } from "../../../shared/sessions/script_input.ts";
import { MOST_CALLS } from "../../../shared/sessions/session.ts";
import { JoinedPrompt } from "../../prompts/parts.ts";
import type { Prompt, Turn, TurnReply } from "../../prompts/prompt_source.ts";
import type { SessionPrompts } from "../../prompts/session_prompts.ts";
import type { WorkloadContext } from "../../prompts/workload.ts";
import { Conversations, type Script } from "../synthetic/conversations.ts";
import { replayScript } from "../synthetic/replay_script.ts";
import { SharedPrefix } from "../synthetic/shared_prefix.ts";

/** A script of one conversation, whose turns and pauses its session decides. */
function alone(script: Script, { conversation, generation }: ScriptCommon): Script {
  return {
    conversations: 1,
    sharedTokens: () => script.sharedTokens(conversation, generation),
    turns: () => Infinity,
    pauseMs: () => 0,
    question: (_, __, turn) => script.question(conversation, generation, turn),
  };
}

/** Prompts for the sessions of `conversation_replay` and `shared_prefix`, with their live replies. */
export function scriptPrompts(context: WorkloadContext): SessionPrompts {
  const { type, conversation_replay, shared_prefix } = context.plan.data;
  const script = type === "shared_prefix"
    ? new SharedPrefix(context, shared_prefix!)
    : replayScript(conversation_replay!);
  return {
    open(session, { stage, index, name }) {
      const talk = new Conversations(context, alone(script, session.common as ScriptCommon));
      talk.adopt([0], false);
      let latest: Turn;
      return Promise.resolve({
        prompt(call: number): Prompt {
          // Under `cache_bust` this number gives each request its own opening.
          const prompt = talk.take(stage, index * MOST_CALLS + call)!;
          const { inputTokens, outputTokens, exact, truncated, idealCachedTokens } = prompt;
          const facts = { inputTokens, outputTokens, exact, truncated, idealCachedTokens };
          latest = prompt.turn!;
          return new JoinedPrompt([prompt], { ...facts, session: name, turnNumber: call + 1 });
        },
        replied: (_: number, reply: TurnReply): void => latest.finish(reply),
      });
    },
  };
}
