import assert from "node:assert/strict";
import type { Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import { planSchema } from "../../../shared/plan/schema.ts";
import type { Params } from "../../../shared/protocol/calls.ts";
import { datasetOf, outcomeOf } from "../../../tests/support/rows.ts";
import { type Member, MemberGone } from "../../fleet/member.ts";
import { RunState } from "../../results/run_state.ts";
import { RowSupply } from "./row_supply.ts";

interface Habits {
  keeps?(row: Row): boolean;
  mismatches?(row: Row): boolean;
  /** It is full once it holds this many. */
  room?: number;
  /** A running stage takes this many rows between any two calls. */
  sends?: number;
  /** It is lost when it is first offered a row. */
  vanishes?: boolean;
}

/** Stands in for an agent's store of rows. */
function agent(
  { keeps = () => true, mismatches = () => false, room = Infinity, sends = 0, vanishes }: Habits =
    {},
) {
  return {
    state: "active",
    rows: [] as Row[],
    used: 0,
    aligns: false,
    call(_method: string, { rows, alignAll }: Params<"add_rows">) {
      if (vanishes && rows.length > 0) this.state = "lost";
      if (this.state === "lost") return Promise.reject(new MemberGone("gone"));
      const kept = rows.filter(keeps);
      const filtered = rows.length - kept.length;
      this.used = Math.min(this.rows.length, this.used + sends);
      const held = this.rows.push(...kept);
      this.aligns = alignAll;
      return Promise.resolve(outcomeOf(
        { kept: kept.length, filtered, mismatched: kept.filter(mismatches).length },
        {
          held,
          unused: held - this.used,
          taken: this.used,
          full: held >= room,
          warnings: filtered > 0 ? [{ code: "filtered", message: `line ${rows[0]!.line}` }] : [],
        },
      ));
    },
  };
}

type Agent = ReturnType<typeof agent>;

function supplyOf(rows: number, data = {}) {
  const plan = { data, server: { type: "mock" }, load: { stages: [{ rate: 1, duration: 1 }] } };
  const state = new RunState(planSchema.parse(plan));
  const dataset = datasetOf(rows);
  const supply = new RowSupply(dataset, state, false);
  function fill(agents: Agent[], needs: number[], signal = new AbortController().signal) {
    const members = agents as unknown as Member[];
    return supply.fill(new Map(members.map((member, at) => [member, needs[at]!])), signal);
  }
  return { supply, dataset, state, fill };
}

function holdings(agents: Agent[]) {
  return agents.map(({ rows }) => rows.length);
}

Deno.test("each agent gets the rows it needs, each row goes to one, and no more are read", async () => {
  const { supply, dataset, state, fill } = supplyOf(10_000);
  const agents = [agent(), agent(), agent()];
  await fill(agents, [1, 30, 1200]);
  assert.deepEqual([holdings(agents), dataset.read, supply.isSpent], [[1, 30, 1200], 1231, false]);
  const rows = agents.flatMap(({ rows }) => rows);
  assert.equal(new Set(rows.map(({ line }) => line)).size, 1231);
  assert.ok(rows.every(({ line, ordinal }) => ordinal === line - 1));
  assert.equal(state.record().dataset!.rows.kept, 1231);
});

Deno.test("an agent that sends while it is supplied gets its need once, not all the file", async () => {
  const { dataset, fill } = supplyOf(10_000);
  await fill([agent({ sends: 3 })], [400]);
  assert.equal(dataset.read, 400);
});

Deno.test("a later stage is dealt only what the unused rows do not cover", async () => {
  const { fill } = supplyOf(1000);
  const agents = [agent(), agent()];
  await fill(agents, [10, 10]);
  agents[0]!.used = 7;
  await fill(agents, [10, 10]);
  assert.deepEqual(holdings(agents), [17, 10]);
});

Deno.test("filtered rows are made up for, counted, and warned of once", async () => {
  const { dataset, state, fill } = supplyOf(10_000);
  const picky = agent({ keeps: ({ line }) => line % 10 === 0 });
  await fill([picky], [50]);
  assert.ok(dataset.read >= 500 && dataset.read < 550, `${dataset.read} rows were read`);
  const { dataset: found, warnings } = state.record();
  const kept = Math.floor(dataset.read / 10);
  assert.deepEqual([found!.rows.kept, found!.rows.filtered], [kept, dataset.read - kept]);
  assert.deepEqual(warnings, [{ code: "filtered", message: "line 1" }]);
});

Deno.test("a short file is spread over a fleet too large to be dealt to at once", async () => {
  const { supply, fill } = supplyOf(192);
  const agents = Array.from({ length: 48 }, () => agent());
  await fill(agents, agents.map(() => 100));
  assert.deepEqual([holdings(agents), supply.isSpent], [Array(48).fill(4), true]);
  assert.equal(new Set(agents.flatMap(({ rows }) => rows.map(({ line }) => line))).size, 192);
});

Deno.test("agents that the file runs out before get copies, which are not counted", async () => {
  const { state, fill } = supplyOf(2);
  const agents = [agent(), agent(), agent(), agent()];
  await fill(agents, [5, 5, 5, 5]);
  assert.deepEqual([holdings(agents), state.record().dataset!.rows.kept], [[1, 1, 1, 1], 2]);
});

Deno.test("a file without a usable row is refused, with the counts", async () => {
  await assert.rejects(
    supplyOf(30).fill([agent({ keeps: () => false })], [5]),
    (error) => error instanceof InputError && /rows\.txt: no row.*30 rows fell/.test(error.message),
  );
});

Deno.test("a filter that no row of a million meets shows progress, and draws an early word", async () => {
  const data = { path: "rows.txt", input_distribution: { type: "uniform", min: 900, max: 990 } };
  const { dataset, state, fill } = supplyOf(1_000_000, data);
  const stop = new AbortController();
  function keeps({ line }: Row) {
    if (line === 2000) stop.abort(new Error("seen enough"));
    return false;
  }
  await assert.rejects(fill([agent({ keeps })], [10], stop.signal), /seen enough/);
  const { activity, warnings } = state.record();
  assert.ok(dataset.read <= 2500);
  assert.match(activity!, /0 of up to 10 rows, 1,\d{3} passed over/);
  assert.match(
    warnings.find(({ code }) => code === "filter_rarely_met")!.message,
    /^None of the first 1,\d{3} rows of rows\.txt met data\.input_distribution \(900 to 990 tokens/,
  );
});

Deno.test("a full or lost agent is dealt no more, and holds up no other", async () => {
  const { dataset, fill } = supplyOf(10_000);
  const agents = [agent({ room: 8 }), agent({ vanishes: true }), agent()];
  await fill(agents, [100, 100, 100]);
  // The lost one took its first hand of 4 with it.
  assert.deepEqual([holdings(agents), dataset.read], [[8, 0, 100], 112]);
});

Deno.test("one agent's mismatch has every agent align, also one that needs no more rows", async () => {
  for (const mismatched of [false, true]) {
    const agents = [agent(), agent({ mismatches: ({ line }) => mismatched && line === 41 })];
    await supplyOf(1000).fill(agents, [1, 40]);
    assert.deepEqual(agents.map(({ aligns }) => aligns), [mismatched, mismatched]);
  }
});

Deno.test("a batch's first mismatch has the whole fleet align", async () => {
  const { supply } = supplyOf(0);
  const other = agent();
  for (const mismatched of [0, 1]) {
    await supply.countNumbered(outcomeOf({ kept: 1, mismatched }), [other as unknown as Member]);
    assert.equal(other.aligns, mismatched > 0);
  }
});

Deno.test("a run that has ended reads no rows", async () => {
  const { dataset, fill } = supplyOf(1000);
  await assert.rejects(fill([agent()], [10], AbortSignal.abort(new Error("ended"))), /ended/);
  assert.equal(dataset.read, 0);
});
