import assert from "node:assert/strict";
import type { SessionCorpus } from "../../../coordinator/data/sessions/session_corpus.ts";
import { listedStages } from "../../../coordinator/run/stages/shapes.ts";
import type { Random } from "../../../shared/load/random.ts";
import type { StageShape } from "../../../shared/load/stage.ts";
import { loadSection } from "../../../shared/plan/load_section.ts";
import type { GraphCall } from "../../../shared/sessions/graph.ts";
import { emptyOutline } from "../../../shared/sessions/outline.ts";
import type { Arrival } from "./arrival.ts";

// Sessions that are only graphs, and what a server must see of them.

export type Graph = readonly GraphCall[];

export function chain(turns: number, pauseMs = 0): Graph {
  return Array.from({ length: turns }, (_, at) => (
    at === 0 ? { parents: [], pauseMs: 0 } : { parents: [at - 1], pauseMs }
  ));
}

export function someGraph(random: Random): Graph {
  return Array.from({ length: 1 + random.below(6) }, (_, at) => ({
    parents: [...Array(at).keys()].filter((parent) =>
      random.below(3) < (parent === at - 1 ? 2 : 1)
    ),
    pauseMs: random.below(2) * random.below(random.below(8) ? 300 : 8000),
  }));
}

/** `reads` counts the sessions that were read from it. */
export function corpusOf(graphs: readonly Graph[]): SessionCorpus & { reads: number } {
  const input = { kind: "blocks", inputTokens: 1, outputTokens: 1, kept: 0 } as const;
  return {
    count: graphs.length,
    source: "graphs",
    outline: emptyOutline(),
    warnings: [],
    reads: 0,
    read(ordinal) {
      this.reads++;
      const calls = graphs[ordinal]!.map((call) => ({
        ...call,
        turn: 1,
        input: { ...input, added: [] },
      }));
      return Promise.resolve({ id: `s${ordinal}`, place: "here", calls });
    },
    close() {},
  };
}

/** A stage as a plan writes it. */
export function sessionStage(stage: object): StageShape {
  return listedStages(loadSection.parse({ type: "trace_session_replay", stages: [stage] }))[0]!
    .shape;
}

export function bySession(seen: readonly Arrival[]): Arrival[][] {
  return [...Map.groupBy(seen, (one) => `${one.workload} ${one.stage} ${one.index}`).values()];
}

/** Asserts that one session kept its graph, and tells what became of it by the server's log. */
export function judgeSession(graphs: readonly Graph[], seen: readonly Arrival[]) {
  const graph = graphs[seen[0]!.ordinal!]!;
  const sent = new Map(seen.map((one) => [one.call!, one]));
  assert.equal(sent.size, seen.length, "a call was sent twice");
  assert.equal(new Set(seen.map(({ agent }) => agent)).size, 1, "a session changed agents");
  const isSkipped: boolean[] = [];
  graph.forEach(({ parents, pauseMs }, call) => {
    isSkipped.push(parents.some((at) => isSkipped[at] || sent.get(at)?.outcome === "failed"));
    for (const parent of sent.has(call) ? parents : []) {
      assert.equal(sent.get(parent)?.outcome, "succeeded", "a call did not wait for its parent");
      // An agent's clock may run a little fast.
      assert.ok(
        sent.get(call)!.at > sent.get(parent)!.endedAt! + pauseMs * 0.999 - 1e-6,
        "a pause was cut",
      );
    }
  });
  const count = (outcome: string) => seen.filter((one) => one.outcome === outcome).length;
  const outcome = count("failed") > 0
    ? "failed"
    : count("succeeded") === graph.length
    ? "succeeded"
    : "cancelled";
  return { outcome, skipped: isSkipped.filter(Boolean).length, calls: graph.length };
}
