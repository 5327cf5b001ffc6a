import assert from "node:assert/strict";
import { startSimulator } from "../../../simulator/server.ts";
import { testFolder } from "../../support/folder.ts";
import { planFor, type PlanText, runPlan, startCoordinator } from "../../support/fleet.ts";
import { runEntry } from "../../support/process.ts";
import { EVENT_STREAM, startRawServer, WHOLE_STREAM } from "../../support/raw_server.ts";
import { DIALERS } from "../../support/target.ts";

const isLoad = ({ body }: { body: string }) => /tokens":4\b/.test(body);

/** Leaves the preflight out of `script`, which gets the load's requests alone. */
async function startLoadServer(script: Parameters<typeof startRawServer>[0] & object) {
  const server = await startRawServer((reply, turn) =>
    isLoad(server.requests.at(-1)!)
      ? script(reply, turn)
      : reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM)
  );
  return { ...server, arrivals: () => server.requests.filter(isLoad).length };
}

for (const [dialer, keys] of DIALERS) {
  Deno.test(`${dialer}: an agent asked for far too much loses nothing, and counts the rest as unsent`, async () => {
    using server = await startLoadServer((reply) =>
      reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM)
    );
    const stages = [{ rate: 1_000_000, duration: 3 }];
    const { report } = await runPlan(planFor(server.url, { load: { ...keys, stages } }), {
      code: 4,
    });
    const { requests, client_limited, spans, conclusion } = report.stages[0]!;
    assert.deepEqual([requests.lost, requests.failed, requests.cancelled], [0, 0, 0]);
    assert.equal(requests.succeeded, server.arrivals());
    assert.ok(requests.unsent > 2_000_000 && client_limited);
    assert.equal(conclusion.limited_by, "client");
    assert.ok(spans.starts!.last <= 3.01, `the last request left at ${spans.starts!.last} s`);
    assert.ok(server.seen.mostOpen < 20_000, `${server.seen.mostOpen} connections`);
  });

  Deno.test(`${dialer}: an overloaded agent stops when it is told to, and the report is written`, async () => {
    const flowing = Promise.withResolvers<void>();
    using server = await startLoadServer((reply) => {
      if (server.requests.length > 2000) flowing.resolve();
      reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM);
    });
    const load = { ...keys, stages: [{ rate: 100_000, duration: 600 }] };
    await using coordinator = await startCoordinator(planFor(server.url, { load }));
    await flowing.promise;
    coordinator.process.signal("SIGINT");
    const { report } = await coordinator.finished(130);
    const { succeeded, cancelled, failed, lost, unsent } = report.summary.requests;
    assert.deepEqual([failed, lost, report.agents[0]!.state], [0, 0, "active"]);
    // It did not go on with what had fallen due before the stop.
    assert.ok(unsent > succeeded + cancelled);
  });

  Deno.test(`${dialer}: requests without a descriptor are unsent, not failed, and ulimit is named`, async () => {
    using server = await startLoadServer((reply) =>
      setTimeout(() => reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM), 200)
    );
    const stages = [{ concurrency_level: 200, num_requests: 1000 }];
    const plan = planFor(server.url, {
      load: { ...keys, type: "concurrent", stages },
      thresholds: ["ttft.p50 < 60s"],
    });
    const { report } = await runPlan(plan, { maxOpenFiles: 100, code: 4 });
    const { succeeded, failed, unsent } = report.summary.requests;
    const arrived = server.arrivals();
    assert.deepEqual([succeeded, failed, unsent], [arrived, 0, 1000 - arrived]);
    assert.equal(report.summary.held!.for_socket, unsent);
    assert.match(report.verdict, /no socket .*ulimit -n/);
  });
}

Deno.test("a batch that is short of descriptors still answers every row, once", async () => {
  await using server = await startSimulator({ ttftMs: 200 });
  await using folder = await testFolder();
  const rows = Array.from({ length: 200 }, (_, at) => JSON.stringify({ prompt: `row ${at}` }));
  const data = { type: "file", path: await folder.write("rows.jsonl", rows.join("\n")) };
  const plan = planFor(server.url, {
    data: { ...data, output_distribution: 4 },
    tokenizer: { align: "off" },
    load: { type: "batch", concurrency_level: 200, interval: undefined },
  });
  const { report } = await runPlan(plan, { maxOpenFiles: 100 });
  assert.deepEqual([report.summary.requests.succeeded, server.log.arrivals], [200, 200]);
  assert.ok(report.summary.held!.for_socket! > 0);
});

Deno.test("a closed loop by time that is short of descriptors reports about the load it missed", async () => {
  using server = await startLoadServer((reply) =>
    setTimeout(() => reply.writeHead(200, EVENT_STREAM).end(WHOLE_STREAM), 2000)
  );
  const load = { type: "concurrent", stages: [{ concurrency_level: 100, duration: 8 }] };
  const { report } = await runPlan(planFor(server.url, { load }), { maxOpenFiles: 100, code: 4 });
  // Four turns, and some shorter ones before the first reply. A try every 100 ms would make 80.
  const turns = report.summary.requests.unsent / (100 - server.seen.mostOpen);
  assert.ok(turns >= 1 && turns < 15, `${turns} turns`);
});

Deno.test("a closed loop on a silent server ends at its time plus the grace", async () => {
  using server = await startLoadServer(() => {});
  const plan = planFor(server.url, {
    load: {
      type: "concurrent",
      stages: [{ concurrency_level: 2, duration: 1 }],
      request_timeout: 600,
      stage_teardown_grace_seconds: 1,
    },
  });
  const { report } = await runPlan(plan, { code: 1 });
  assert.deepEqual([report.summary.requests.cancelled, server.arrivals()], [2, 2]);
});

Deno.test("a plan that no machine could hold is exit 2, with the key to change", async () => {
  await using folder = await testFolder();
  const lines = [0, 1000].map((timestamp) => ({ timestamp, input_length: 8, output_length: 4 }));
  const file = await folder.write("trace.jsonl", lines.map((it) => JSON.stringify(it)).join("\n"));
  const load = { stages: [{ rate: 1, duration: 1 }] };
  const prefixes = { enable_multi_turn_chat: true, num_groups: 1e5, num_prompts_per_group: 1e5 };
  const cases: [PlanText, RegExp][] = [
    [{ load, fleet: { agents: 10_000 } }, /--agents\) is 10000.*at most \d+ local agents/],
    [
      {
        load,
        data: { type: "conversation_replay", conversation_replay: { num_conversations: 1e7 } },
      },
      /num_conversations.* at most 2000000/,
    ],
    [
      { load, data: { type: "shared_prefix", shared_prefix: prefixes } },
      /num_groups.*num_prompts_per_group.* at most 2000000/,
    ],
    [
      { load: { type: "trace_replay", trace: { file, speed: 1e-320 } } },
      /trace.speed.*over a year/,
    ],
  ];
  for (const [changes, words] of cases) {
    const plan = await folder.write(
      "plan.json",
      JSON.stringify(planFor("http://127.0.0.1:9", changes)),
    );
    const args = [plan, "--out", `${folder.path}/report`];
    const { code, stderr } = await runEntry("coordinator/main.ts", args);
    assert.match(stderr.replace(/\s+/g, " "), words);
    assert.equal(code, 2);
  }
});
