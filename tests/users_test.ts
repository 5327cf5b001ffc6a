import assert from "node:assert/strict";
import { startSimulator } from "../simulator/server.ts";
import { planFor, runPlan, startCoordinator } from "./support/fleet.ts";
import { EVENT_STREAM, startRawServer, WHOLE_STREAM } from "./support/raw_server.ts";

const data = { type: "random", input_distribution: 16, output_distribution: 12 };

/** Refuses all of the load but its first request, and logs when each came. */
async function startRefusing() {
  const times: number[] = [];
  const server = await startRawServer((reply) => {
    const isLoad = /tokens":4\b/.test(server.requests.at(-1)!.body);
    if (isLoad && times.push(performance.now()) > 1) {
      reply.writeHead(429, { "retry-after": "2" }).end("busy");
    } else reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM);
  });
  return { ...server, times };
}

Deno.test("users who are told to wait do so where the plan says, and otherwise a warning names the key", async () => {
  async function refused(load: object) {
    await using server = await startRefusing();
    const closed = { type: "concurrent", stages: [{ concurrency_level: 8, duration: 3 }] };
    const plan = planFor(server.url, { load: { ...closed, ...load } });
    const { report } = await runPlan(plan, { agents: 2 });
    const warning = report.warnings.find(({ code }) => code === "no_back_off")?.message;
    return { refusals: server.times.length - 1, report, warning };
  }
  const polite = await refused({ on_error: { pause: 0.1, retry_after: true } });
  // Each user is refused at 0 s and at 2 s.
  assert.deepEqual([polite.refusals, polite.warning], [16, undefined]);
  const { back_offs, back_off_seconds } = polite.report.summary.users!;
  assert.deepEqual([back_offs, back_off_seconds], [16, 32]);
  const paused = await refused({ on_error: { pause: 1.6 } });
  assert.equal(paused.refusals, 16);
  const eager = await refused({});
  assert.ok(eager.refusals > 100);
  assert.match(eager.warning!, /load\.on_error/);
  const open = { type: "constant", stages: [{ rate: 20, duration: 1 }] };
  assert.equal((await refused({ ...open, on_error: { pause: 5 } })).refusals, 19);
});

for (const transport of ["socket", "fetch"]) {
  Deno.test(`on ${transport}, the seed says who hangs up; they are no errors and keep their TTFT`, async () => {
    async function hungUp(agents: number, base_seed: number) {
      await using server = await startSimulator({ tokenGapMs: 200 });
      await using coordinator = await startCoordinator(
        planFor(server.url, {
          data,
          load: {
            transport,
            base_seed,
            abandon: { share: 0.3, after_tokens: 3 },
            stages: [{ rate: 50, duration: 2 }],
          },
          report: { request_lifecycle: { per_request: true } },
          thresholds: ["error_rate < 1%", "ttft.p90 < 30s"],
        }),
        { agents },
      );
      const { report, stdout } = await coordinator.finished(0);
      const left = server.log.requests.filter(({ outcome }) => outcome === "disconnected");
      const { requests: { abandoned, cancelled, succeeded }, ttft, error_rate } = report.summary;
      assert.deepEqual([abandoned, cancelled, succeeded], [
        left.length,
        left.length,
        100 - left.length,
      ]);
      assert.ok(left.length >= 15 && left.length <= 45, `${left.length} hung up`);
      assert.ok(left.every(({ chunkTimes }) => chunkTimes.length >= 3));
      assert.deepEqual([ttft!.count, error_rate, report.conclusion!.word], [100, 0, "passed"]);
      assert.match(stdout, new RegExp(`${left.length} hung up`));
      const lines = (await coordinator.readLines("per_request.jsonl")).filter((it) => it.abandoned);
      assert.ok(lines.every((line) => line.ttft > 0 && line.output_tokens >= 3));
      return lines.map(({ index }) => index).sort();
    }
    const chosen = await hungUp(1, 7);
    assert.deepEqual(await hungUp(2, 7), chosen);
    assert.notDeepEqual(await hungUp(1, 8), chosen);
  });

  Deno.test(`on ${transport}, a user on a new connection shares it with nobody`, async () => {
    await using server = await startSimulator();
    const stages = [{ concurrency_level: 2, num_requests: 60 }];
    await using coordinator = await startCoordinator(planFor(server.url, {
      api: { request_id_header: "x-request-id" },
      load: { transport, type: "concurrent", new_connection_share: 0.25, base_seed: 1, stages },
      report: { request_lifecycle: { per_request: true } },
    }));
    const { report } = await coordinator.finished(0);
    const lines = await coordinator.readLines("per_request.jsonl");
    const fresh = lines.filter((line) => line.new_connection).map(({ request_id }) => request_id);
    const byPort = Map.groupBy(server.log.requests, ({ clientPort }) => clientPort);
    const alone = [...byPort.values()].filter((requests) => requests.length === 1)
      .map(([request]) => request!.headers["x-request-id"]);
    assert.ok(fresh.length >= 7 && fresh.length <= 25 && fresh.every((id) => alone.includes(id)));
    assert.ok(byPort.size <= fresh.length + 6, `${byPort.size} connections`);
    assert.equal(report.summary.users!.new_connections, fresh.length);
  });
}

Deno.test("users who give up on slow replies free their slot, and cannot make a server pass", async () => {
  const onRequest = ({ index }: { index: number }) => index % 2 ? { ttftMs: 60_000 } : undefined;
  await using server = await startSimulator({ onRequest });
  const { report } = await runPlan(
    planFor(server.url, {
      load: {
        type: "concurrent",
        abandon: { share: 1, after_seconds: 2 },
        stages: [{ concurrency_level: 10, num_requests: 40 }],
      },
      thresholds: ["ttft.p90 < 10s"],
    }),
    { code: 4 },
  );
  const { requests, users } = report.summary;
  assert.deepEqual([requests.abandoned, users!.abandoned_before_first_token], [20, 20]);
  assert.match(report.verdict, /users hung up on replies that may have been too slow/);
});
