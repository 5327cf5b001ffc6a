import assert from "node:assert/strict";
import { join } from "node:path";
import { BLOCK, ids, request, wekaTrace } from "../support/block_traces.ts";
import { planFor } from "../support/fleet.ts";
import { testFolder } from "../support/folder.ts";
import { type Benchmark, type Figure, figure } from "./benchmark.ts";
import { lastReading, peakMegabytes } from "./machine.ts";
import { startFleet } from "./product.ts";
import { startResponder } from "./responder.ts";

const CONTEXT_BLOCKS = Math.ceil(100_000 / BLOCK);
const TURNS = 3;
const TOKEN_GAP_MS = 500;

interface Work {
  readonly traces: number;
  readonly open: number;
  readonly outputTokens: number;
}

async function peaksOf({ traces, open, outputTokens }: Work) {
  await using folder = await testFolder();
  const path = join(folder.path, "traces.jsonl");
  const requests = ids(0, TURNS - 1).map((turn) =>
    request(2 * turn, ids(1, CONTEXT_BLOCKS + 10 * turn), 20, { out: outputTokens })
  );
  for (let at = 0; at < traces; at++) {
    const trace = wekaTrace(`trace-${at}`, requests, { system_tokens: 12_000 });
    await Deno.writeTextFile(path, `${JSON.stringify(trace)}\n`, { append: true });
  }
  await using responder = await startResponder(TOKEN_GAP_MS, { contextTokens: 131_072 });
  await using fleet = await startFleet();
  await using run = await fleet.start(planFor(responder.url, {
    api: { type: "completion" },
    data: { weka_trace_replay: { trace_files: [path] } },
    load: {
      type: "trace_session_replay",
      stages: [{ concurrent_sessions: open, num_sessions: open }],
    },
  }));
  const [coordinator, { report }] = await Promise.all([
    lastReading(run.process.pid),
    run.finished(0),
    outputTokens > 1 && responder.until(({ openStreams }) => openStreams === open),
  ]);
  assert.equal(report.summary.sessions?.succeeded, open);
  assert.equal(report.summary.tokens.input, open * requests.reduce((sum, it) => sum + it.in, 0));
  return { agent: peakMegabytes(fleet.agentPids[0]!), coordinator: coordinator.peakMegabytes };
}

export const openSessions: Benchmark = {
  name: "open-sessions",
  work: "1,000 Weka sessions of 100,000-token contexts on one agent, all in flight together",
  tools: ["cc"],
  once: true,
  async measure(): Promise<Figure[]> {
    const { agent, coordinator } = await peaksOf({ traces: 1000, open: 1000, outputTokens: 24 });
    return [
      figure("agent: peak memory", agent, "MB", { must: ["<", 500] }),
      figure("coordinator: peak memory", coordinator, "MB"),
    ];
  },
};

export const sessionCorpus: Benchmark = {
  name: "session-corpus",
  work: "10 sessions out of 2,000 such traces (41 MB), and out of 20,000 (410 MB)",
  tools: ["cc"],
  once: true,
  async measure(): Promise<Figure[]> {
    const small = await peaksOf({ traces: 2000, open: 10, outputTokens: 1 });
    const large = await peaksOf({ traces: 20_000, open: 10, outputTokens: 1 });
    return [
      figure("coordinator: peak for 2,000 traces", small.coordinator, "MB"),
      figure("coordinator: more for 20,000", large.coordinator - small.coordinator, "MB", {
        must: ["<", 40],
      }),
    ];
  },
};
