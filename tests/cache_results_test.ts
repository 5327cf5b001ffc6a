import assert from "node:assert/strict";
import { Sampler } from "../agent/measure/sample.ts";
import { recordAbandoned } from "../agent/measure/user_counts.ts";
import { buildReport } from "../coordinator/judge/build_report.ts";
import { binName } from "../coordinator/report/cache.ts";
import { sumOf } from "../shared/collections.ts";
import { Random } from "../shared/load/random.ts";
import { Timing } from "../shared/metrics/catalog.ts";
import { sparseTallySchema, Tally } from "../shared/metrics/tally.ts";
import { planSchema } from "../shared/plan/schema.ts";
import { sampleRun } from "./support/sample_run.ts";
import { replyTo, say, usage } from "./support/streams.ts";

interface Request {
  input?: number;
  cached?: number;
  ideal?: number;
  turn?: number | undefined;
  ttftMs?: number;
  server?: string;
  hangsUp?: boolean;
}

const PLAN = { server: { type: "mock" }, load: { stages: [{ rate: 1, duration: 1 }] } };

function record(sampler: Sampler, tally: Tally, request: Request) {
  const { input = 1000, cached, ideal, turn, ttftMs = 10, server = "a" } = request;
  const details = cached === undefined ? null : { cached_tokens: cached };
  const end = usage(2, { prompt_tokens: input, prompt_tokens_details: details });
  const { reply, sent } = replyTo([[ttftMs, say("a")], [ttftMs + 5, say(" b") + end]]);
  const prompt = { ...sent.prompt, inputTokens: input, turnNumber: turn, idealCachedTokens: ideal };
  if (request.hangsUp) {
    return recordAbandoned(tally, sent, { ...reply, tokensAtHangUp: 1 }, new Timing());
  }
  tally.counters.succeeded++;
  sampler.record(tally, { ...sent, prompt }, { ...reply, server, requestBytes: 5 * input });
}

/** The report of one stage, whose requests came in these deltas. */
function reportOf(deltas: Request[][], thresholds: string[] = [], plan: object = {}) {
  const sampler = new Sampler(planSchema.parse({ ...PLAN, ...plan }), () => null);
  const [agent, tally] = [new Tally(), new Tally()];
  for (const requests of deltas) {
    for (const request of requests) record(sampler, agent, request);
    tally.add(sparseTallySchema.parse(JSON.parse(JSON.stringify(agent.toSparse()))));
    agent.clear();
  }
  const run = sampleRun({ stages: 1, agents: 1, plan: { thresholds } });
  const { succeeded } = tally.counters;
  const requests = { planned: succeeded, succeeded, failed: 0, cancelled: 0, unsent: 0, lost: 0 };
  return buildReport({ ...run, stages: [{ ...run.stages[0]!, tally, requests }] });
}

function times(count: number, request: Request): Request[] {
  return Array(count).fill(request);
}

function cacheWarnings(requests: Request[]) {
  return reportOf([requests]).warnings.filter(({ code }) => code.startsWith("cache_"));
}

Deno.test("a reply without cached tokens is a miss only from a server that never says 0", () => {
  const rateOf = (...requests: Request[]) =>
    reportOf(requests.map((request) => [request])).summary.cache_hit_rate;
  assert.equal(rateOf({}, {}), null);
  assert.equal(rateOf({ cached: 0 }, { cached: 0 }), 0);
  assert.equal(rateOf({}, { cached: 800 }), 0.4);
  assert.equal(rateOf({}, { cached: 900 }, { cached: 0 }), 0.45);
  assert.equal(rateOf({}, { cached: 800 }, { server: "b" }), 0.4);
  assert.equal(rateOf({ cached: 1001 }, { cached: 800 }), 0.8, "an impossible count is no miss");
});

Deno.test("a turn's hit rate counts its silent misses, unless another server's silence is among them", () => {
  const turns = [{ turn: 1 }, { turn: 2, cached: 800 }];
  const ratesOf = (requests: Request[]) =>
    reportOf([requests]).summary.by_turn!.map((bin) => bin.cache_hit_rate);
  assert.deepEqual(ratesOf(turns), [0, 0.8]);
  assert.deepEqual(ratesOf([...turns, { turn: 1, server: "b" }]), [null, 0.8]);
});

Deno.test("the ideal rate is absent if one request's is, or adapters part the cache", () => {
  const known = [{ ideal: 0 }, { ideal: 500 }];
  assert.equal(reportOf([known]).summary.ideal_cache_hit_rate, 0.25);
  assert.equal(reportOf([known, [{}]]).summary.ideal_cache_hit_rate, null);
  const lora_traffic_split = [{ name: "a", split: 0.5 }, { name: "b", split: 0.5 }];
  const adapted = reportOf([known], [], { load: { ...PLAN.load, lora_traffic_split } });
  assert.equal(adapted.summary.ideal_cache_hit_rate, null);
});

Deno.test("bins hold what a plain grouping of the successes gives, however they are parted", () => {
  for (let seed = 0; seed < 40; seed++) {
    const random = new Random(seed);
    const pick = <Item>(items: Item[]) =>
      items[random.below(Math.min(items.length, 1 + seed % 8))]!;
    const deltas = Array.from({ length: 5 }, () =>
      Array.from({ length: random.below(5) }, () => ({
        input: pick([128, 129, 256, 257, 4096, 2 ** 20, 2 ** 20 + 1]),
        turn: pick([10, undefined, 11, 20, 21, 640, 641, 90_000]),
        cached: random.below(2) * 64,
        ttftMs: 1 + random.below(500),
        hangsUp: random.below(10) === 0,
      })));
    const { summary } = reportOf(deltas);
    const successes = deltas.flat().filter(({ hangsUp }) => !hangsUp);
    for (
      const [bins, key] of [[summary.by_turn!, "turn"], [
        summary.by_input_tokens!,
        "input",
      ]] as const
    ) {
      assert.equal(sumOf(bins, ({ count }) => count), successes.filter((it) => it[key]).length);
      for (const { from, to, count, ttft, tpot, cache_hit_rate } of bins) {
        const own = successes.filter((it) => it[key]! >= from && it[key]! <= (to ?? Infinity));
        assert.deepEqual([count, ttft!.count, tpot!.count], Array(3).fill(own.length));
        assert.equal(Math.round(ttft!.mean * count * 1000), sumOf(own, (it) => it.ttftMs));
        assert.equal(cache_hit_rate, sumOf(own, (it) => it.cached) / sumOf(own, (it) => it.input));
      }
    }
  }
});

Deno.test("a thousand turns make 17 bins, and requests that share a bin send no second histogram", () => {
  const turns = Array.from({ length: 1000 }, (_, at) => ({ turn: at + 1 }));
  assert.equal(
    reportOf([turns]).summary.by_turn!.map(binName).join(" "),
    "1 2 3 4 5 6 7 8 9 10 11–20 21–40 41–80 81–160 161–320 321–640 641+",
  );
  const [sampler, tally] = [new Sampler(planSchema.parse(PLAN), () => null), new Tally()];
  for (const input of [130, 200, 256]) record(sampler, tally, { input });
  assert.deepEqual(tally.toSparse().bins, { only: [-1, 1] });
});

Deno.test("advice on a gap leaves out what whole blocks explain", () => {
  const inBlocks = (size: number) =>
    [1, 2].flatMap((blocks) =>
      times(20, {
        input: (blocks + 1) * size,
        ideal: (blocks + 1) * size - 1,
        cached: blocks * size,
      })
    );
  for (const size of [16, 128, 528]) assert.deepEqual(cacheWarnings(inBlocks(size)), []);
  assert.deepEqual(cacheWarnings(times(40, { input: 100, ideal: 90, cached: 0 })), []);
  const halfMissed = [...times(20, { ideal: 800, cached: 800 }), ...times(20, { ideal: 800 })];
  assert.match(cacheWarnings(halfMissed)[0]!.message, /held 40% .* allow 80%.* different replicas/);
  assert.match(cacheWarnings(times(40, { ideal: 800, cached: 0 }))[0]!.message, /caching is on/);
  const halfKnown = [
    ...times(20, { ideal: 100, cached: 96 }),
    ...times(20, { ideal: 900, server: "b" }),
  ];
  assert.deepEqual(cacheWarnings(halfKnown).map(({ code }) => code), ["cache_partly_reported"]);
});

Deno.test("a threshold on the hit rate blames the server only for what the prompts allowed", () => {
  const ruling = (threshold: string, requests: Request[]) => {
    const { outcome, limited_by, unit } = reportOf([requests], [threshold]).thresholds[0]!;
    assert.equal(unit, "share");
    return `${outcome} ${limited_by}`;
  };
  const half = times(5, { ideal: 800, cached: 500 });
  assert.equal(ruling("cache_hit_rate > 40%", half), "met nobody");
  assert.equal(ruling("cache_hit_rate < 0.6", half), "met nobody");
  assert.equal(ruling("cache_hit_rate > 70%", half), "missed server");
  assert.equal(ruling("cache_hit_rate > 90%", half), "missed plan");
  assert.equal(ruling("ideal_cache_hit_rate > 90%", half), "missed plan");
  assert.equal(ruling("cache_hit_rate > 40%", [{}]), "no_verdict nobody");
  assert.equal(ruling("cache_hit_rate > 40%", [...half, { server: "b" }]), "no_verdict nobody");
  assert.equal(ruling("ideal_cache_hit_rate > 40%", [{}]), "no_verdict nobody");
  const within = planSchema.safeParse({ ...PLAN, thresholds: ["cache_hit_rate > 5% within 1s"] });
  assert.match(within.error!.message, /whole stage/);
});
