import { join } from "node:path";
import { cacheFolder } from "../../../coordinator/broker/programs.ts";
import { freePort, PROJECT_ROOT, TestProcess } from "../process.ts";
import { startTree } from "./process_tree.ts";
import { eventually } from "./service.ts";

const START_MS = 300_000;

/** What each total is called on the /metrics page of vLLM 0.10.2, after `vllm:`. */
const SERIES = {
  promptTokens: "prompt_tokens_total",
  generationTokens: "generation_tokens_total",
  requests: "request_success_total",
  cacheHits: "prefix_cache_hits_total",
  // One sample for each step of a request after its first, so a mean is weighted by tokens.
  tpotSeconds: "time_per_output_token_seconds_sum",
  tpotCount: "time_per_output_token_seconds_count",
};

export type VllmTotals = Record<keyof typeof SERIES, number>;

interface VllmOptions {
  /** The served model name; "tiny" by default. */
  model?: string;
  /** More flags for `vllm serve`. The context is 8,192 tokens unless they say otherwise. */
  args?: string[];
}

export interface VllmServer extends AsyncDisposable {
  url: string;
  model: string;
  /** The server's own counts since it started, or since an earlier reading. */
  totals(since?: VllmTotals): Promise<VllmTotals>;
  close(): Promise<void>;
}

/** The weights are all near zero, so these fields of a request decide its reply. */
export const FORCED_REPLIES = {
  /** " the" and " a", in any order. */
  words: { allowed_token_ids: [279, 264] },
  /** Four words, then only end-of-turn tokens, which have no text. Needs `ignore_eos`. */
  specialTokens: {
    allowed_token_ids: [279, 264, 151645],
    min_tokens: 4,
    logit_bias: { 151645: 50 },
  },
  /** The four bytes of an emoji, a token each, over and over: the penalty makes them take turns. */
  partialUtf8: {
    allowed_token_ids: [172, 253, 246, 222],
    logit_bias: { 172: 1.6, 253: 1.2, 246: 0.8, 222: 0.4 },
    frequency_penalty: 2,
    temperature: 0,
  },
  /**
   * For chats of up to 150 tokens: `<think>`, 10 words, `</think>`, then words. The word is
   * "assistant", which the template holds, so it is penalized from the start; a tag only once used.
   */
  reasoning: {
    allowed_token_ids: [151667, 151668, 77091],
    logit_bias: { 151667: 6, 151668: 4.76, 77091: 100 },
    repetition_penalty: 20,
    frequency_penalty: 0.025,
    temperature: 0,
  },
};

export async function installedFolder(): Promise<string> {
  const tools = join(cacheFolder(), "tools");
  const folder = join(tools, "vllm");
  if (await Deno.stat(join(folder, "installed")).catch(() => null)) return folder;
  throw new Error(`vLLM is not installed. Install it with: tests/support/vllm/install.sh ${tools}`);
}

async function readTotals(url: string, since?: VllmTotals): Promise<VllmTotals> {
  const page = await (await fetch(`${url}/metrics`)).text();
  const totals = Object.entries(SERIES).map(([key, name]) => {
    const samples = [...page.matchAll(new RegExp(`^vllm:${name}\\{.*\\} (\\S+)$`, "gm"))];
    if (samples.length === 0) throw new Error(`${url}/metrics has no vllm:${name}`);
    const total = samples.reduce((sum, [, value]) => sum + Number(value), 0);
    return [key, total - (since?.[key as keyof VllmTotals] ?? 0)];
  });
  return Object.fromEntries(totals);
}

/** The real vLLM server on a CPU, with dummy weights around the Qwen3 tokenizer. */
export async function startVllm(options: VllmOptions = {}): Promise<VllmServer> {
  const { model = "tiny", args = [] } = options;
  const folder = await installedFolder();
  const port = freePort();
  const url = `http://127.0.0.1:${port}`;
  const serve = join(PROJECT_ROOT, "tests/support/vllm/serve.sh");
  const server = new TestProcess(serve, [folder, `${port}`, "--served-model-name", model, ...args]);
  const close = await startTree(server, async () => {
    await server.waitFor(/Application startup complete/, START_MS);
    // It says so just before it listens.
    await eventually("vLLM", async () => {
      const reply = await fetch(`${url}/health`);
      await reply.body?.cancel();
      return reply.ok;
    });
  });
  const totals = (since?: VllmTotals) => readTotals(url, since);
  return { url, model, totals, close, [Symbol.asyncDispose]: close };
}
