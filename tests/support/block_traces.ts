// Made-up traces of lengths and block ids, and what a server should make of them.
import assert from "node:assert/strict";
import { openSessionCorpus } from "../../coordinator/run/prepare/session_sources.ts";
import { type Plan, planSchema } from "../../shared/plan/schema.ts";
import type { Session } from "../../shared/sessions/session.ts";

export const BLOCK = 64;
export const SESSION_LOAD = { type: "trace_session_replay", stages: [{ concurrent_sessions: 1 }] };

export function ids(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, at) => first + at);
}

/** A request of whole blocks and `tail` more tokens. Its reply takes a second. */
export function request(t: number, hash_ids: number[], tail = 20, more = {}) {
  const lengths = { in: hash_ids.length * BLOCK + tail, out: 2 };
  return { t, type: "n", model: "big", ...lengths, hash_ids, api_time: 1, ...more };
}

type Request = ReturnType<typeof request>;

export function subAgent(t: number, requests: object[], more = {}) {
  return { t, type: "subagent", subagent_type: "Explore", requests, ...more };
}

export function wekaTrace(id: string, requests: object[], more = {}) {
  return { id, block_size: BLOCK, hash_id_scope: "local", requests, ...more };
}

/**
 * Its requests all differ in length. They end at, just after and far from a block's end, and they
 * replace, drop and move blocks.
 */
export function agentTrace(id: string) {
  const opening = { tool_tokens: 100, system_tokens: 40 };
  return wekaTrace(id, [
    request(0, ids(1, 3), 0),
    request(2, ids(1, 5), 2),
    request(4, ids(1, 6), 63),
    subAgent(5.5, [request(0, ids(20, 22), 1), request(2, ids(20, 24), 30)], opening),
    subAgent(5.6, [request(0, [20, 21, 30], 9), request(2, [20, 21, 30, 31], 5)], opening),
    request(10, [...ids(1, 5), 7, 8], 11),
    request(12, [1, 2, 5, 7, 8], 40),
  ], opening);
}

export function requestsOf(agent: { requests: object[] }): Request[] {
  return agent.requests.flatMap((step) =>
    "requests" in step ? requestsOf(step as typeof agent) : [step as Request]
  );
}

export function commonLength(one: readonly unknown[], other: readonly unknown[]): number {
  const differs = one.findIndex((item, at) => item !== other[at]);
  return differs < 0 ? one.length : differs;
}

/** Every request came with its length, and every two of them with just their blocks in common. */
export function assertArrived(trace: { requests: object[] }, arrived: readonly number[][]): void {
  const recorded = requestsOf(trace).sort((one, other) => one.in - other.in);
  const prompts = arrived.toSorted((one, other) => one.length - other.length);
  assert.deepEqual(prompts.map(({ length }) => length), recorded.map((it) => it.in));
  for (const [at, { hash_ids }] of recorded.entries()) {
    assert.deepEqual(
      prompts.slice(0, at).map((it) => Math.floor(commonLength(it, prompts[at]!) / BLOCK)),
      recorded.slice(0, at).map((it) => commonLength(it.hash_ids, hash_ids)),
      `the blocks of the request of ${prompts[at]!.length} tokens`,
    );
  }
}

export function sessionPlan(data: object): Plan {
  return planSchema.parse({ server: { type: "mock" }, load: SESSION_LOAD, data });
}

/** Opens a plan's corpus, and reads all of it. */
export async function readCorpus(plan: Plan, env: Record<string, string> = {}) {
  const options = { hub: { env: (name: string) => env[name] }, onEncoding() {}, onProgress() {} };
  const corpus = await openSessionCorpus(plan, options);
  assert.ok(corpus, "the plan's data has no sessions");
  const sessions: Session[] = [];
  while (sessions.length < corpus.count) sessions.push(await corpus.read(sessions.length));
  await corpus.close();
  return { corpus, sessions, codes: corpus.warnings.map(({ code }) => code) };
}

/** Each call's parents and pause. */
export function graphOf({ calls }: Session): [parents: number[], pauseMs: number][] {
  return calls.map(({ parents, pauseMs }) => [parents.toSorted(), pauseMs]);
}

/** Two traces with an opening of two blocks, one of which leaves its block size and outputs open. */
export function wekaTraces(tail: number): object[] {
  const requests = (out?: number) => [
    request(0, [1, 2, 3], 0, { in: 24 + tail, out }),
    request(1.3, [1, 2, 3, 4], 0, { in: 32 + tail, out, think_time: 0.1 }),
  ];
  return [
    wekaTrace("first", requests(4), { block_size: 8, system_tokens: 16 }),
    wekaTrace("second", requests(), { block_size: null, system_tokens: 16 }),
  ];
}
