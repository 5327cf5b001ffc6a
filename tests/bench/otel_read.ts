import assert from "node:assert/strict";
import { readTraces } from "../support/text_sessions.ts";
import { assistant, span, user } from "../support/text_traces.ts";
import { type Benchmark, type Figure, figure } from "./benchmark.ts";

async function secondsFor(calls: number): Promise<number> {
  const answer = (at: number) => `The answer is number ${at}.`;
  const spans = Array.from({ length: calls }, (_, at) => {
    const messages = [user("Count."), assistant(answer(at - 1)), user(`After ${at}?`)];
    return span(`s${at}`, [10 * at, 10 * at + 5], messages, answer(at));
  });
  const start = performance.now();
  const { sessions } = await readTraces([{ spans }]);
  assert.deepEqual(sessions[0]!.calls.at(-1)!.parents, [calls - 2]);
  return (performance.now() - start) / 1000;
}

export const otelRead: Benchmark = {
  name: "otel-read",
  work: "one OTel trace of 20,000 calls, and one of 80,000, each call holding the reply before it",
  tools: [],
  once: true,
  async measure(): Promise<Figure[]> {
    const [short, long] = [await secondsFor(20_000), await secondsFor(80_000)];
    return [
      figure("read and linked", 80_000 / long, "calls/s"),
      figure("time for four times the calls", long / short, "times", { must: ["<", 6] }),
    ];
  },
};
