import assert from "node:assert/strict";
import { Kind } from "../agent/api/completion_event.ts";
import { Transcript } from "../agent/reply/transcript.ts";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { createProgress } from "../coordinator/terminal/progress.ts";
import { statusOf } from "../coordinator/terminal/status.ts";
import { checkpointView, LiveView } from "../coordinator/web/live/live_view.ts";
import type { StageShape } from "../shared/load/stage.ts";
import type { Arrival } from "./support/stand_ins/arrival.ts";
import {
  closedLoop,
  near,
  rate,
  VirtualFleet,
  type VirtualFleetOptions,
} from "./support/stand_ins/virtual_fleet.ts";
import { rowsOf, textOf } from "./support/views.ts";

// What the page, the terminal and the API say of a going run, on the fleet's virtual clock.

const HANG = { ms: 1e9 };
const REGIONS = {
  agents: [{ region: "eu" }, { region: "us" }],
  plan: { fleet: { regions: { eu: {}, us: {} } } },
};

/** A stream of 11 tokens. */
function stream({ at }: Arrival, ttftMs = 100, gapMs = 20) {
  const arrivals = new Transcript();
  for (let token = 0; token < 11; token++) {
    arrivals.answer.appendText(" a");
    arrivals.add(Kind.answer, at + ttftMs + token * gapMs, 0);
  }
  return { ms: ttftMs + 10 * gapMs, tokens: 11, reply: { streamed: true, arrivals, chunks: 11 } };
}

async function watching(options: VirtualFleetOptions) {
  const real = [performance.now, Date.now] as const;
  let now = () => 0;
  performance.now = () => now();
  Date.now = () => 1e12 + now();
  const world = new VirtualFleet({
    ...options,
    plan: { api: { streaming: true }, ...options.plan },
  });
  now = () => world.time.now();
  assert.ok(await world.join());
  const record = () => world.state.record();
  const status = () => statusOf(record(), Date.now())!;
  return {
    world,
    record,
    status,
    recent: () => record().recent!,
    troubles: () => status().troubles.map(({ tone, code }) => `${tone} ${code}`),
    page: () => new LiveView().get(record, "running").parts,
    terminal() {
      let text = "";
      createProgress({ write: (more) => text += more }).update(record());
      return text;
    },
    /** Goes to half a second past this second of the run, by when its figures have come. */
    async reach(second: number) {
      const time = world.state.startAt! + 1000 * second + 500;
      await world.time.until(new Promise<void>((done) => world.time.at(time, done)), 1e6);
    },
    start: (shape: StageShape) => world.start(shape, 1e6),
    [Symbol.dispose]: () => void ([performance.now, Date.now] = real),
  };
}

function ticked(checks: string) {
  return [...checks.matchAll(/sign good.*?<b>(.*?)<\/b>/gs)].map(([, subject]) => textOf(subject!));
}

Deno.test("recent figures are those of the last ten seconds, and fall when the server hangs", async () => {
  let hangs = false;
  using run = await watching({ agents: [{}, {}], answer: (it) => hangs ? HANG : stream(it) });
  run.start(rate(10, 300));
  await run.reach(20);
  const healthy = run.recent();
  assert.deepEqual(
    [healthy.seconds, healthy.planned_per_second, healthy.sent_per_second, healthy.error_rate],
    [10, 10, 10, 0],
  );
  assert.deepEqual([healthy.requests_per_second, healthy.output_tokens_per_second], [10, 110]);
  near(healthy.ttft_p99, 0.1, 0.002);
  near(healthy.tpot_p50, 0.02, 0.001);
  near(healthy.in_flight, 3, 1);
  assert.deepEqual(run.troubles(), []);
  assert.match(run.terminal(), /last 10s: sent 10\/s of 10\/s planned, 10\/s succeeded, 110 tok/);

  hangs = true;
  await run.reach(26);
  near(run.recent().requests_per_second, 4.8, 0.2);
  assert.deepEqual(run.troubles(), ["bad server_silent"]);
  await run.reach(35);
  const hung = run.recent();
  assert.deepEqual(
    [hung.sent_per_second, hung.requests_per_second, hung.output_tokens_per_second],
    [10, 0, 0],
  );
  assert.deepEqual([hung.ttft_p50, hung.tpot_p99, hung.error_rate], [null, null, null]);
  near(hung.in_flight, 145, 2);
  near(hung.oldest_in_flight, 14.5, 0.2);
  const { message } = run.status().troubles[0]!;
  assert.match(message, /^The server seems to hang, with 14\d requests in flight: for 14s/);
  const page = run.page();
  assert.equal(Object.keys(page)[0], "trouble");
  assert.equal(textOf(page.trouble!), message);
  assert.match(page.capacity!, /<dt>Succeeded\/s<\/dt><dd>0<.*<dt>TTFT p50<\/dt><dd>-</s);
  assert.doesNotMatch(page.stages!, /Req\/s|tok\/s/);
  assert.ok(run.terminal().includes(`\nTrouble: ${message}\n`));

  hangs = false;
  await run.reach(37);
  assert.deepEqual(run.troubles(), []);
});

Deno.test("a region or a workload that hangs alone is named, and has its own figures", async () => {
  const cases = [
    ["in region eu,", "regions", "eu", "us", (it: Arrival) => it.agent === "a0"],
    ["in workload rag,", "workloads", "rag", "chat", (it: Arrival) => it.workload === "rag"],
  ] as const;
  for (const [where, split, hung, sound, hangs] of cases) {
    using run = await watching({
      ...REGIONS,
      plan: { ...REGIONS.plan, workloads: [{ name: "chat" }, { name: "rag" }] },
      answer: (it) => it.at > 10_000 && hangs(it) ? HANG : stream(it),
    });
    run.start(rate(20, 300));
    await run.reach(25);
    const parts = run.recent()[split];
    assert.deepEqual([parts[hung]!.requests_per_second, parts[hung]!.ttft_p50], [0, null]);
    assert.deepEqual([parts[sound]!.requests_per_second, run.recent().requests_per_second], [
      10,
      10,
    ]);
    assert.ok(run.status().troubles[0]!.message.includes(`hang ${where}`), where);
  }
});

Deno.test("what is merely slow, sparse or idle is never trouble", async () => {
  const streaming = (ttftMs: number) => ({ at }: Arrival, now: number) =>
    now - at > ttftMs ? now : null;
  const cases: Record<string, [StageShape, Omit<VirtualFleetOptions, "agents">]> = {
    "long replies": [closedLoop(4, { duration: 100 }), {
      answer: (it) => stream(it, 100, 4500),
      lastTokenAt: streaming(100),
    }],
    "a slow first token": [closedLoop(16, { duration: 100 }), {
      answer: (it) => stream(it, 20_000),
      lastTokenAt: streaming(20_000),
    }],
    "long replies that are not streamed": [closedLoop(16, { duration: 100 }), {
      answer: () => ({ ms: 25_000 }),
    }],
    "a low rate": [rate(0.05, 100), { answer: (it) => stream(it, 3000) }],
    "a low rate whose waits vary": [rate(0.1, 100), {
      answer: (it) => stream(it, it.index % 3 === 2 ? 8000 : 200),
    }],
    "no load": [rate(0, 100), {}],
  };
  for (const [name, [shape, options]] of Object.entries(cases)) {
    using run = await watching({ agents: [{}], ...options });
    run.start(shape);
    for (let second = 1; second < 80; second++) {
      await run.reach(second);
      assert.deepEqual(run.troubles(), [], `${name}, at ${second} s`);
    }
    if (name === "long replies") assert.equal(run.recent().output_tokens_per_second, null);
  }
});

Deno.test("a hang is told without an earlier reply, and again after an earlier hang", async () => {
  {
    using run = await watching({ agents: [{}], answer: () => HANG });
    run.start(rate(5, 300));
    await run.reach(31);
    assert.deepEqual(run.troubles(), ["doubtful server_silent"]);
  }
  {
    using run = await watching({
      agents: [{}],
      answer: () => HANG,
      lastTokenAt: (_, now) => Math.min(now, 20_000),
    });
    run.start(closedLoop(2, { duration: 300 }));
    await run.reach(31);
    assert.deepEqual(run.troubles(), ["bad server_silent"]);
  }
  using run = await watching({
    agents: [{}],
    answer: (it) =>
      it.at > 90_000 ? HANG : stream(it, it.at > 20_000 ? Math.max(100, 80_000 - it.at) : 100),
  });
  run.start(rate(5, 300));
  await run.reach(97);
  assert.deepEqual(run.troubles(), ["bad server_silent"]);
});

Deno.test("a stage whose every request fails is red at once, whatever the last stage met", async () => {
  using run = await watching({
    agents: [{}],
    plan: { thresholds: ["error_rate < 1%", "ttft.p50 < 1s"] },
    answer: (it) => it.stage === 0 ? stream(it) : { ms: 5, failed: true },
  });
  await run.start(rate(20, 10)).finish();
  run.start(rate(20, 300));
  await run.reach(13);
  assert.deepEqual(run.troubles(), ["bad requests_failing"]);
  const { trouble, checks, verdict } = run.page();
  assert.match(
    textOf(trouble!),
    /^(\d+) of \1 requests failed in the last \ds, with Timeout: late$/,
  );
  assert.match(verdict!, /banner bad/);
  assert.match(checks!, /sign bad.*error_rate &lt; 1%<\/b> So far: 100%/s);
  assert.deepEqual(ticked(checks!), ["Prompt lengths", "Output tokens", "Fleet"]);
});

Deno.test("a threshold on a rate is not broken by the requests under way", async () => {
  const plan = { thresholds: ["requests_per_sec > 4"] };
  using run = await watching({ agents: [{}], plan, answer: (it) => stream(it, 4000) });
  run.start(rate(5, 60)).finish();
  await run.reach(8);
  assert.match(textOf(run.page().checks!), /So far: unknown until the stage ends/);
  await run.reach(70);
  run.start(rate(5, 60));
  await run.reach(78);
  // 300 requests, of which the last ends 4.2 s after 59.8 s.
  assert.match(textOf(run.page().checks!), /So far: 4\.69 at worst, in stage 0/);
  assert.match(run.page().capacity!, /last updated at \d\d:\d\d:\d\d UTC/);
});

Deno.test("a killed agent is silent within seconds, then lost, and nothing of it is under way", async () => {
  using run = await watching({ ...REGIONS, answer: (it) => stream(it) });
  run.start(rate(10, 300));
  await run.reach(10);
  assert.deepEqual(rowsOf(run.page().regions!)[0]!.slice(1, 4), [
    "Planned",
    "Under way",
    "Succeeded",
  ]);
  run.world.agents[0]!.machine.frozenUntil = Infinity;
  await run.reach(14);
  assert.deepEqual(run.troubles(), ["doubtful agent_silent"]);
  assert.equal(run.recent().regions.eu, null);
  assert.ok(!ticked(run.page().checks!).includes("Fleet"));

  await run.reach(40);
  const { trouble, checks, verdict, regions } = run.page();
  assert.equal(rowsOf(regions!)[0]![2], "Lost or under way");
  assert.equal(
    textOf(trouble!),
    "Agent a0 (eu) is lost, which leaves 1 agent.No agent is left in eu.",
  );
  assert.match(verdict!, /2 agents, then 1/);
  const [, lost, open] = checks!.match(/(\d+) lost, (\d+) under way/)!;
  near(Number(lost), 5 * 30.5, 3);
  near(Number(open), 4, 2);
  assert.equal(run.recent().requests_per_second, 5);

  run.world.agents[1]!.machine.frozenUntil = Infinity;
  await run.reach(45);
  assert.equal(run.record().recent, undefined);
});

Deno.test("the run's time left is told in a stage and in a pause, which has no figures", async () => {
  using run = await watching({ agents: [{}], answer: (it) => stream(it) });
  const shapes = [rate(5, 20), rate(5, 60), closedLoop(1, { duration: 100 })];
  Object.assign(run.world.state, { program: { shapes, pauseSeconds: 30 }, stageCount: 3 });
  run.start(shapes[0]!).finish();
  await run.reach(5);
  assert.equal(run.status().secondsLeft, 15 + 30 + 60 + 30 + 100);
  await run.reach(30);
  assert.match(
    run.terminal(),
    /^Pausing between stages, next stage in 20s, run ends in about 3m 30s/,
  );
  assert.match(textOf(run.page().verdict!), /next stage in 20s.*The run ends in about 3m 30s/s);
  assert.deepEqual([run.record().recent, run.troubles()], [undefined, []]);

  shapes[2] = closedLoop(1, { num_requests: 100 });
  assert.equal(run.status().secondsLeft, null);
});

Deno.test("another process's run is shown as running, with nothing lost and nothing met", async () => {
  using run = await watching({
    ...REGIONS,
    plan: { ...REGIONS.plan, thresholds: ["error_rate < 50%"] },
    answer: (it) => stream(it, 2000),
  });
  run.start(rate(5, 300));
  await run.reach(10);
  const { parts, final } = checkpointView(buildReport(run.record()));
  assert.match(parts.verdict!, /badge plain">running</);
  const { plan: _, ...shown } = parts;
  assert.doesNotMatch(textOf(Object.values(shown).join(" ")), /(?<!none )lost|unsent/i);
  assert.match(textOf(parts.checks!), /0 failed, \d+ under way/);
  assert.deepEqual([final, ticked(parts.checks!)], [false, [
    "Prompt lengths",
    "Output tokens",
    "Fleet",
  ]]);
});
