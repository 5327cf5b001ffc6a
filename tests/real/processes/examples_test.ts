import assert from "node:assert/strict";
import { join } from "node:path";
import type { Report } from "../../../coordinator/report/schema.ts";
import { assertAddsUp } from "../../support/fleet.ts";
import { testFolder } from "../../support/folder.ts";
import { PROJECT_ROOT, runEntry } from "../../support/process.ts";

const EXAMPLES = join(PROJECT_ROOT, "examples");
const SHORT = ["--duration=0.5"];

/** For each example, the flags that shorten it and something that its report must show. */
const CASES: Record<string, [flags: string[], shows: (report: Report) => boolean]> = {
  "agent_traces.yaml": [[], ({ summary }) => summary.tokens.input === 4 * 4087],
  "batch.yaml": [[], ({ batch }) => batch!.rows === 12],
  "bursts.yaml": [SHORT, ({ summary }) => summary.requests.planned === 2 * 12],
  "cache.yaml": [SHORT, ({ summary }) => Math.abs(summary.ideal_cache_hit_rate! - 0.6) < 0.02],
  "ci_gate.yaml": [SHORT, ({ thresholds }) => thresholds.length === 3],
  "concurrent.yaml": [SHORT, ({ summary }) => summary.input_tokens!.mean === 200],
  "conversations.yaml": [["--requests=16"], ({ summary }) => summary.input_tokens!.max > 630],
  "demo.yaml": [SHORT, ({ summary }) => summary.requests.planned === 5 + 12 + 25],
  "embeddings.yaml": [SHORT, ({ summary }) => summary.tokens.input === (2 + 5) * 16 * 200],
  "first.yaml": [
    [...SHORT, "--thresholds=[ttft.p99 < 30s]"],
    ({ summary }) => summary.requests.planned === 5 + 15,
  ],
  "images.yaml": [SHORT, ({ summary }) => summary.input_tokens!.min >= 100 + 240],
  "lora.yaml": [SHORT, ({ adapters }) => Object.keys(adapters).join() === "billing,support"],
  "mix.yaml": [
    ["--load.stages=[{rate: 20, duration: 0.5}]"],
    ({ summary }) => summary.tokens.input === 7 * 200 + 3 * 3000,
  ],
  "recorded_sessions.yaml": [
    [],
    ({ summary }) => summary.tokens.output === 2 * (24 + 40 + 40 + 60),
  ],
  "replay.yaml": [
    ["--speed=20", "--server.mock.capacity=100", "--thresholds=[error_rate < 1%]"],
    ({ summary }) => summary.tokens.output === 100 * 32,
  ],
  "search.yaml": [
    [
      "--load.search={max_rate: 24, stage_duration: 0.5}",
      // A busy machine could miss the example's own limit on TTFT.
      "--thresholds=[ttft.p99 < 30s]",
    ],
    ({ search }) => search!.rate! >= 12,
  ],
  "sessions.yaml": [
    ["--load.think_time.scale=0.01"],
    ({ summary }) => summary.sessions!.succeeded === 8 + 6 && summary.requests.planned === 14 * 5,
  ],
  "shared_prefix.yaml": [SHORT, ({ summary }) => summary.input_tokens!.min > 1050],
  "sharegpt.yaml": [SHORT, ({ summary }) => summary.prompts.reused === 1],
  "sizing.yaml": [
    ["--load.search={max: 8, stage_duration: 1.5}", "--thresholds=[ttft.p90 < 30s]"],
    ({ search, stages }) => search!.value! >= 4 && stages[0]!.tokens_per_sec_per_gpu! > 0,
  ],
  "stages.yaml": [SHORT, ({ summary }) => summary.requests.planned === 5 + 15],
  "sweep.yaml": [
    ["--load.sweep={num_requests: 160, timeout: 2, stage_duration: 1, num_stages: 2}"],
    ({ stages, sweep }) => stages[1]!.planned_rate! > 1 && sweep !== null,
  ],
  "trace.yaml": [[], ({ summary }) => summary.tokens.input === 10_003],
};

/** These need more: drills_test, failover_test, experiments_test and guides_test run them. */
const DRILLS = [
  "experiment.yaml",
  "autoscaling.yaml",
  "failover.yaml",
  "follow_the_sun.yaml",
  "gateway.yaml",
  "deployments.yaml",
];

Deno.test("every example has a case", async () => {
  const names = await Array.fromAsync(Deno.readDir(EXAMPLES), ({ name }) => name);
  assert.deepEqual(
    names.filter((name) => name.endsWith(".yaml")).sort(),
    [...Object.keys(CASES), ...DRILLS].sort(),
  );
});

for (const [name, [flags, shows]] of Object.entries(CASES)) {
  Deno.test(`examples/${name} runs from any folder`, async () => {
    await using folder = await testFolder();
    const args = [
      join(EXAMPLES, name),
      "--out=report",
      "--agents=1",
      "--load.interval=0",
      ...flags,
    ];
    const { code, stdout, stderr } = await runEntry("coordinator/main.ts", args, {
      cwd: folder.path,
    });
    assert.equal(code, 0, stdout + stderr);
    const report = JSON.parse(await Deno.readTextFile(join(folder.path, "report/report.json")));
    assertAddsUp(report);
    assert.equal(report.summary.requests.succeeded, report.summary.requests.planned);
    assert.ok(shows(report), stdout);
  });
}
