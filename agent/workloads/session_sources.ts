import { entryOf } from "../../shared/collections.ts";
import type { Calibration } from "../../shared/protocol/preparation.ts";
import type { SessionCall } from "../../shared/sessions/session.ts";
import type { CalibrationData } from "../prompts/calibration_data.ts";
import type { PromptContext } from "../prompts/prompt_source.ts";
import type { SessionPrompts } from "../prompts/session_prompts.ts";
import type { WorkloadContext } from "../prompts/workload.ts";
import type { TimeSlicer } from "../tokens/time_slicer.ts";
import { blockPrompts } from "./blocks/block_prompts.ts";
import { scriptPrompts } from "./blocks/script_prompts.ts";
import type { RowMeters } from "./dataset/row_aligner.ts";
import { MessagePrompts } from "./messages/message_prompts.ts";
import { TextCounts } from "./messages/text_counts.ts";

/** What the prompts of sessions are made with. */
export interface SessionTools {
  readonly context: PromptContext;
  readonly workloadContext: WorkloadContext;
  readonly calibration: Calibration;
  readonly data: CalibrationData;
  readonly slicer: TimeSlicer;
  meters(): Promise<RowMeters>;
}

type Kind = SessionCall["input"]["kind"];
type Maker = (tools: SessionTools) => SessionPrompts | Promise<SessionPrompts>;

const MAKERS: Partial<Record<Kind, Maker>> = {
  script: ({ workloadContext }) => scriptPrompts(workloadContext),
  blocks: ({ workloadContext }) => blockPrompts(workloadContext),
  messages: async ({ context, workloadContext, calibration, data, slicer, meters }) => {
    const counts = new TextCounts(context, await meters(), data.framing, calibration);
    return new MessagePrompts(workloadContext, counts, slicer);
  },
};

/** Opens each session by the kind of its calls. */
export function sessionPromptsOf(tools: SessionTools): SessionPrompts {
  const made = new Map<Kind, ReturnType<Maker>>();
  return {
    async open(session, key) {
      const { kind } = session.calls[0]!.input;
      return (await entryOf(made, kind, () => MAKERS[kind]!(tools))).open(session, key);
    },
  };
}
