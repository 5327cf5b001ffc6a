import assert from "node:assert/strict";
import { InputError } from "../errors.ts";
import { Random } from "../load/random.ts";
import { type GraphCall, SessionGraph } from "./graph.ts";
import { orderCalls } from "./order_calls.ts";

function calls(...each: [parents: number[], pauseMs?: number][]): GraphCall[] {
  return each.map(([parents, pauseMs = 0]) => ({ parents, pauseMs }));
}

/** A turn, two sub-agents of which one has two turns, and a turn that joins them. */
const AGENTS = calls([[], 5], [[0], 10], [[0], 20], [[1], 1], [[2, 3], 100]);

Deno.test("a call falls due its pause after the last of its parents has ended", () => {
  const graph = new SessionGraph(AGENTS);
  assert.deepEqual(graph.start(1000), [{ call: 0, at: 1005 }]);
  assert.deepEqual(graph.succeed(0, 1100), [{ call: 1, at: 1110 }, { call: 2, at: 1120 }]);
  assert.deepEqual(graph.succeed(1, 1200), [{ call: 3, at: 1201 }]);
  assert.deepEqual(graph.succeed(2, 1500), []);
  // Read after the other, though it ended before.
  assert.deepEqual(graph.succeed(3, 1499), [{ call: 4, at: 1600 }]);
  assert.deepEqual([graph.isOver, graph.outcome], [false, "cancelled"]);
  graph.succeed(4, 1700);
  assert.deepEqual([graph.isOver, graph.outcome], [true, "succeeded"]);
});

Deno.test("a failure skips what depends on it, each call once, and nothing else", () => {
  const graph = new SessionGraph(AGENTS);
  graph.succeed(0, 0);
  assert.equal(graph.fail(1), 2);
  assert.equal(graph.isOver, false);
  assert.equal(graph.fail(2), 0);
  assert.deepEqual([graph.isOver, graph.outcome, graph.skipped], [true, "failed", 2]);
});

Deno.test("a call that is given up skips nothing, and cancels its session", () => {
  const graph = new SessionGraph(AGENTS);
  graph.succeed(0, 0);
  graph.drop(1);
  assert.deepEqual(graph.succeed(2, 0), []);
  assert.deepEqual([graph.isOver, graph.outcome, graph.skipped], [true, "cancelled", 0]);
});

Deno.test("think time scales a pause first, and then caps it", () => {
  const roots = calls([[], 100], [[], 9000]);
  const times = (scale: number, max?: number) =>
    new SessionGraph(roots, { scale, max }).start(0).map(({ at }) => at);
  assert.deepEqual([times(0.5), times(0.5, 2), times(0), times(1, 0)], [
    [50, 4500],
    [50, 2000],
    [0, 0],
    [0, 0],
  ]);
});

Deno.test("in seeded graphs, exactly the calls whose ancestors all succeed fall due", () => {
  for (let seed = 0; seed < 300; seed++) {
    const random = new Random(seed);
    const all = Array.from({ length: 1 + random.below(15) }, (_, at) => ({
      parents: [...Array(at).keys()].filter(() => random.below(4) === 0),
      pauseMs: 0,
    }));
    const fails = all.map(() => random.below(6) === 0);
    const reached: boolean[] = [];
    for (const { parents } of all) reached.push(parents.every((at) => reached[at] && !fails[at]));
    const graph = new SessionGraph(all);
    const [open, sent] = [graph.start(0), [] as number[]];
    while (open.length > 0) {
      assert.equal(graph.isOver, false);
      const { call } = open.splice(random.below(open.length), 1)[0]!;
      sent.push(call);
      if (fails[call]) graph.fail(call);
      else open.push(...graph.succeed(call, 0));
    }
    assert.deepEqual(sent.sort((a, b) => a - b), [...all.keys()].filter((at) => reached[at]));
    assert.deepEqual([graph.isOver, graph.skipped], [true, all.length - sent.length]);
  }
});

function named(after: Record<string, string>) {
  return Object.entries(after).map(([name, parents]) => ({ name, after: [...parents] }));
}

Deno.test("calls are put after their parents, and otherwise stay in order", () => {
  const ordered = orderCalls(named({ j: "baa", a: "", b: "a", z: "" }), "f");
  assert.deepEqual(ordered.map(({ call, parents }) => `${call.name}${parents.join("")}`), [
    "a",
    "b0",
    "j10",
    "z",
  ]);
});

Deno.test("a cycle, a missing parent, a repeated name and an empty session are refused by place", () => {
  const refusals: [ReturnType<typeof named>, RegExp][] = [
    [named({ r: "", a: "rb", b: "a" }), /cycle \("a" waits for "b" waits for "a"\)/],
    [named({ a: "a" }), /cycle \("a" waits for "a"\)/],
    [named({ a: "x" }), /"a" waits for "x", which the session lacks/],
    [[...named({ a: "" }), ...named({ a: "" })], /two calls are named "a"/],
    [[], /has no call/],
  ];
  for (const [given, cause] of refusals) {
    assert.throws(
      () => orderCalls(given, "t.json:3"),
      (error) =>
        error instanceof InputError && /^t.json:3: /.test(error.message) &&
        cause.test(error.message),
    );
  }
});

Deno.test("the longest chain is ordered and skipped without recursion", () => {
  const length = 100_000;
  const backwards = Array.from({ length }, (_, at) => (
    { name: `${at}`, after: at + 1 < length ? [`${at + 1}`] : [] }
  ));
  const chain = orderCalls(backwards, "f").map(({ parents }) => ({ parents, pauseMs: 0 }));
  assert.equal(new SessionGraph(chain).fail(0), length - 1);
});
