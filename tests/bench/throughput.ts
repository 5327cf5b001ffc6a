import { type Benchmark, type Figure, figure } from "./benchmark.ts";
import { type ClosedLoop, type Cost, runK6, runTokenfleet, runWrk } from "./clients.ts";
import { shortRequests, type Work } from "./product.ts";
import { startResponder, startTlsFront } from "./responder.ts";

const UNIT = "/CPU-s";

interface Variant extends Partial<Work> {
  readonly secure?: true;
}

export async function costAtFullSpeed(
  client: (load: ClosedLoop) => Promise<Cost>,
  variant: Variant = {},
): Promise<Cost> {
  await using responder = await startResponder();
  await using front = variant.secure && await startTlsFront(responder);
  const work = shortRequests((front ?? responder).url);
  return await client({ ...work, ...variant, responder, connections: 64, seconds: 3 });
}

function rate(client: string, cost: Cost, goals?: Pick<Figure, "must" | "aim">): Figure[] {
  return [
    figure(`${client}: requests`, cost.requestsPerCpuSecond, UNIT, goals),
    figure(`${client}: busy`, cost.busyPercent, "%"),
  ];
}

function ratio(ours: Cost, theirs: Cost): number {
  return ours.requestsPerCpuSecond / theirs.requestsPerCpuSecond;
}

async function besideWrk(
  variant: Variant,
  goals?: Pick<Figure, "must" | "aim">,
): Promise<Figure[]> {
  const wrk = await costAtFullSpeed(runWrk, variant);
  const ours = await costAtFullSpeed(runTokenfleet, variant);
  return [
    ...rate("wrk", wrk),
    ...rate("tokenfleet", ours, goals),
    figure("tokenfleet against wrk", 100 * ratio(ours, wrk), "%"),
  ];
}

export const completions: Benchmark = {
  name: "completions",
  work: "64 connections, 128 tokens in, 16 out at once",
  tools: ["cc", "wrk", "k6"],
  async measure(): Promise<Figure[]> {
    const wrk = await costAtFullSpeed(runWrk);
    const ours = await costAtFullSpeed(runTokenfleet);
    const k6 = await costAtFullSpeed(runK6);
    const user = await costAtFullSpeed((load) => runTokenfleet(load, { timestamps: "user" }));
    const fetched = await costAtFullSpeed((load) => runTokenfleet(load, { transport: "fetch" }));
    return [
      ...rate("wrk", wrk),
      ...rate("k6", k6),
      ...rate("tokenfleet with user timestamps", user),
      ...rate("tokenfleet over fetch", fetched),
      ...rate("tokenfleet", ours, { must: [">=", 10_000] }),
      figure("tokenfleet against wrk", 100 * ratio(ours, wrk), "%", {
        must: [">=", 50],
        aim: [">=", 70],
      }),
      figure("tokenfleet against k6", ratio(ours, k6), "x", { must: [">=", 3] }),
      figure("tokenfleet against itself over fetch", ratio(ours, fetched), "x"),
    ];
  },
};

export const recordCost: Benchmark = {
  name: "record-cost",
  work: "as completions, with per-request output and without",
  tools: ["cc"],
  async measure(): Promise<Figure[]> {
    const plain = await costAtFullSpeed(runTokenfleet);
    const recorded = await costAtFullSpeed((load) => runTokenfleet(load, { per_request: true }));
    const withKey = await costAtFullSpeed((load) =>
      runTokenfleet(load, { per_request: true, api_key: "sk-0123456789abcdefghij" })
    );
    // At full speed the agent waits for the coordinator, and so also pays for waking up.
    const atOneRate = (per_request: boolean): Promise<Cost> =>
      costAtFullSpeed((load) =>
        runTokenfleet({ ...load, seconds: 6 }, { per_request, rate: 2000 })
      );
    return [
      ...rate("without", plain),
      ...rate("with", recorded),
      figure("the agent's CPU for a request", ratio(plain, recorded), "x", {
        must: ["<=", 3],
        aim: ["<=", 1.5],
      }),
      figure("the same, with an API key to look for", ratio(plain, withKey), "x"),
      figure("both at 2,000 requests/s", ratio(await atOneRate(false), await atOneRate(true)), "x"),
    ];
  },
};

export const mix: Benchmark = {
  name: "mix",
  work: "as completions, as two workloads of 70% and 30%",
  tools: ["cc"],
  async measure(): Promise<Figure[]> {
    const plain = await costAtFullSpeed(runTokenfleet);
    const mixed = await costAtFullSpeed((load) => runTokenfleet(load, { mix: true }));
    return [
      ...rate("one workload", plain),
      ...rate("two", mixed),
      figure("two against one", 100 * ratio(mixed, plain), "%", { aim: [">=", 90] }),
    ];
  },
};

export const chat: Benchmark = {
  name: "chat",
  work: "as completions, on the chat route",
  tools: ["cc", "wrk"],
  measure: () => besideWrk({ api: "chat" }),
};

function besideChat(name: string, api: Work["api"]): Benchmark {
  return {
    name,
    work: `as completions, on the ${name} route`,
    tools: ["cc"],
    async measure(): Promise<Figure[]> {
      const chats = await costAtFullSpeed(runTokenfleet, { api: "chat" });
      const ours = await costAtFullSpeed(runTokenfleet, { api });
      return [
        ...rate("chat", chats),
        ...rate(name, ours),
        figure(`${name} against chat`, 100 * ratio(ours, chats), "%", { must: [">=", 70] }),
      ];
    },
  };
}

export const responses: Benchmark = besideChat("responses", "responses");
export const messages: Benchmark = besideChat("messages", "anthropic_messages");

export const embeddings: Benchmark = {
  name: "embeddings",
  work: "64 connections, 128 tokens in, 1,024 floats out",
  tools: ["cc"],
  async measure(): Promise<Figure[]> {
    const api = "embeddings";
    const plain = await costAtFullSpeed(runTokenfleet, { api });
    const recorded = await costAtFullSpeed(
      (load) => runTokenfleet(load, { per_request: true }),
      { api },
    );
    return [
      ...rate("tokenfleet", plain, { must: [">=", 2000] }),
      ...rate("with per-request output", recorded),
    ];
  },
};

export const tls: Benchmark = {
  name: "tls",
  work: "as completions, over TLS 1.3 through nginx",
  tools: ["cc", "wrk", "nginx", "openssl"],
  measure: () => besideWrk({ secure: true }),
};

export const longPrompts: Benchmark = {
  name: "long-prompts",
  work: "as completions, with 8,000 tokens in",
  tools: ["cc", "wrk"],
  measure: () => besideWrk({ inputTokens: 8000 }, { must: [">=", 1500], aim: [">=", 3000] }),
};
