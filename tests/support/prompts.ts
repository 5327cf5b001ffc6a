import type { Reply } from "../../agent/api/target.ts";
import { probeServer } from "../../agent/probe/probe.ts";
import { HttpCounter } from "../../agent/probe/server_counter.ts";
import { fieldsOf } from "../../agent/prompts/parts.ts";
import type { Prompt, PromptContext } from "../../agent/prompts/prompt_source.ts";
import { calibrate } from "../../agent/workloads/calibrate.ts";
import { createPromptSource } from "../../agent/workloads/create_source.ts";
import type { Row } from "../../shared/content/rows.ts";
import type { Tokenizer } from "../../shared/content/tokenizer.ts";
import { completionUrl } from "../../shared/plan/values/server_url.ts";
import type { ServerInfo } from "../../shared/protocol/server_info.ts";
import { startSimulator } from "../../simulator/server.ts";
import { smallPlan } from "./plans.ts";
import { serverOf, testTarget } from "./target.ts";
import { realTokenizer, type TokenizerName } from "./tokenizers.ts";

type PlanParts = Record<string, Record<string, unknown>>;

export const ROW_OPTIONS = { alignAll: false, copies: false };

export function rowsOf(prompts: Row["prompt"][]): Row[] {
  return prompts.map((prompt, at) => ({ line: at + 1, prompt }));
}

export function dataset(data: Record<string, unknown> = {}) {
  return { type: "file", path: "rows.jsonl", ...data };
}

export function codesOf({ warnings }: { warnings: { code: string }[] }): string[] {
  return warnings.map((warning) => warning.code);
}

function planOf(url: string, parts: PlanParts) {
  return smallPlan(url, { ...parts, load: { base_seed: 7, ...parts.load } });
}

/** A context with a tokenizer and no server to ask. */
export function offlineContext(
  parts: PlanParts,
  tokenizer: Tokenizer | null,
  limits: Partial<ServerInfo> = {},
): PromptContext {
  const refuse = () => Promise.reject(new Error("There is no server to ask."));
  return {
    plan: planOf("http://127.0.0.1:1", { ...parts, tokenizer: { align: "off" } }),
    server: serverOf("vllm", { model: "model", ...limits }),
    counter: { calls: 0, countText: refuse, countPrompt: refuse, countByCompletion: refuse },
    tokenizer,
    corpus: null,
    trace: null,
    signal: new AbortController().signal,
  };
}

export async function offlineSource(...options: Parameters<typeof offlineContext>) {
  const context = offlineContext(...options);
  return await createPromptSource(context, await calibrate(context));
}

/** A simulator that answers at once. */
export async function instantServer(
  tokenizer: TokenizerName,
  options: Parameters<typeof startSimulator>[0] = {},
) {
  const timing = { ttftMs: 0, tokenGapMs: 0 };
  return await startSimulator({ ...timing, tokenizer: await realTokenizer(tokenizer), ...options });
}

/** Prepares prompts for the server at `url`, as an agent does. */
export async function promptsFor(
  url: string,
  tokenizerName: TokenizerName | null,
  parts: PlanParts,
  extras: Partial<PromptContext> = {},
) {
  const plan = planOf(url, parts);
  const endpoint = { plan, baseUrl: url, clientCertificate: null };
  const { signal } = new AbortController();
  const { server } = await probeServer(endpoint, { signal });
  const context: PromptContext = {
    plan,
    server,
    counter: new HttpCounter(endpoint, server, { concurrency: 4, signal }),
    tokenizer: tokenizerName && await realTokenizer(tokenizerName),
    corpus: null,
    trace: null,
    signal,
    ...extras,
  };
  const calibration = await calibrate(context);
  /** One more agent's source, from the calibration as the bus would deliver it. */
  const another = () => createPromptSource(context, JSON.parse(JSON.stringify(calibration)));
  const source = await another();

  /** Sends a prompt, which must succeed, and gives the server's counts and its reply. */
  async function send(prompt: Prompt) {
    const response = await fetch(completionUrl(url, plan.api.type), {
      method: "POST",
      headers: { authorization: `Bearer ${plan.server.api_key}` },
      body: JSON.stringify({
        model: server.model,
        ...fieldsOf(prompt),
        max_tokens: prompt.outputTokens,
      }),
    });
    const { usage, choices, ...rest } = await response.json();
    if (!response.ok) throw new Error(`HTTP ${response.status}: ${JSON.stringify(rest)}`);
    return {
      promptTokens: usage.prompt_tokens as number,
      outputTokens: usage.completion_tokens as number,
      text: (choices[0].text ?? choices[0].message.content ?? "") as string,
    };
  }

  /** Sends the first requests of stage 0, and gives the lengths the server billed and those meant. */
  async function bill(count: number) {
    const prompts = Array.from({ length: count }, (_, index) => source.take(0, index)!);
    const billed: number[] = [];
    for (const prompt of prompts) billed.push((await send(prompt)).promptTokens);
    return { prompts, billed, meant: prompts.map((prompt) => prompt.inputTokens) };
  }

  return { context, calibration, source, another, send, bill };
}

/** Prepares as an agent does, and sends with the load's own client. */
export async function agentFor(
  url: string,
  parts: PlanParts,
  tokenizer: TokenizerName | null = "gpt2",
) {
  const prepared = await promptsFor(url, tokenizer, parts);
  const { plan, server } = prepared.context;
  const client = testTarget({ plan, baseUrl: url, clientCertificate: null }, server, {
    keepText: true,
  });
  async function sendFirst(count: number): Promise<Reply[]> {
    const replies: Reply[] = [];
    for (let at = 0; at < count; at++) replies.push(await client.ask(prepared.source.take(0, at)!));
    return replies;
  }
  return { ...prepared, ...client, server, sendFirst };
}
