import { readContent, readTokenIds } from "../../shared/content/forms/read.ts";
import { readOptions } from "../../shared/content/forms/read_options.ts";
import { type ChatMessage, piecesOf } from "../../shared/content/request.ts";
import { generates } from "../../shared/plan/values/apis.ts";
import type { PromptSample } from "../../shared/protocol/preparation.ts";
import type { CalibrationData } from "../prompts/calibration_data.ts";
import { fieldsOf } from "../prompts/parts.ts";
import type { Prompt, PromptContext } from "../prompts/prompt_source.ts";
import { excerptOf } from "../tokens/excerpt.ts";
import { canAskServer, countsWholePrompts, serverMeter } from "../tokens/meter.ts";
import { listSample } from "./pooled/list_sample.ts";

function messageText(message: ChatMessage): string {
  const pieces = piecesOf(message).map((it) => typeof it === "string" ? it : `[${it.kind}]`);
  const calls = message.tool_calls?.map(({ function: call }) => `${call.name}(${call.arguments})`);
  return `${message.role}: ${[...pieces, ...calls ?? []].join(" ")}`;
}

/** A prompt as `check` shows it, with the server's count of it where that can be had. */
export async function sampleOf(
  context: PromptContext,
  data: CalibrationData,
  prompt: Prompt,
): Promise<PromptSample> {
  const { inputTokens, outputTokens, truncated, media, inputs } = prompt;
  const facts = { inputTokens, outputTokens, truncated, media, inputs };
  if (!generates(context.plan.api)) {
    const { text, serverTokens } = await listSample(context, data.framing.single, prompt);
    return { excerpt: excerptOf(text), serverTokens, ...facts };
  }
  const fields = fieldsOf(prompt.brief?.() ?? prompt);
  const [content, options] = [readContent(fields), readOptions(fields)];
  const text = typeof content === "string" ? content : content.map(messageText).join("\n");
  // A failing route has been warned of already; here it only leaves the count absent.
  const isText = !prompt.media?.length && !readTokenIds(fields);
  const serverTokens = isText && canAskServer(context) && countsWholePrompts(context)
    ? await serverMeter(context, data).prompt(content, options).catch(() => null)
    : null;
  return { excerpt: excerptOf(text), serverTokens, ...facts };
}
