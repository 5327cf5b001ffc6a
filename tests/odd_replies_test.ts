// Whole runs against servers whose replies hide their times, or whose word cannot be true.
import assert from "node:assert/strict";
import { pause } from "../shared/clock.ts";
import { planFor, type PlanText, startCoordinator } from "./support/fleet.ts";
import { serveLocally } from "./support/stand_ins/http_server.ts";
import { FINISH, paced, type Read, say, usage } from "./support/streams.ts";

const word = () => say(" word");

/** A server that gives the load, which asks for `asked` tokens, the replies of the script in turn. */
async function run(asked: number, script: Read[][], changes: PlanText = {}, code = 0) {
  let turn = 0;
  await using server = serveLocally(async (request) => {
    const { pathname } = new URL(request.url);
    if (pathname === "/v1/models") return Response.json({ data: [{ id: "odd" }] });
    if (pathname !== "/v1/completions") return new Response(null, { status: 404 });
    const { max_tokens, stream, prompt } = await request.json();
    const counts = { prompt_tokens: prompt.split(" ").length, completion_tokens: 1 };
    if (!stream) {
      return Response.json({ choices: [{ text: "a", finish_reason: "length" }], usage: counts });
    }
    const reads = max_tokens === asked ? script[turn++]! : [[0, word() + usage(1)] as Read];
    async function* body() {
      let last = 0;
      for (const [ms, text] of reads) {
        await pause(ms - last);
        last = ms;
        yield new TextEncoder().encode(text);
      }
    }
    return new Response(ReadableStream.from(body()), {
      headers: { "content-type": "text/event-stream" },
    });
  });
  await using coordinator = await startCoordinator(planFor(server.url, {
    data: { type: "random", input_distribution: 16, output_distribution: asked },
    load: { type: "concurrent", stages: [{ concurrency_level: 4, num_requests: script.length }] },
    report: { hourly_price: 3600, request_lifecycle: { per_request: true } },
    ...changes,
  }));
  const { report, stdout, stderr } = await coordinator.finished(code);
  const warning = (code: string) => report.warnings.find((it) => it.code === code)?.message ?? "";
  const lines = await coordinator.readLines("per_request.jsonl");
  return { report, summary: report.summary, warning, lines, screen: stdout + stderr };
}

Deno.test("replies that come whole have no TPOT, and a threshold on it does not pass", async () => {
  const held: Read[] = [[200, word().repeat(40) + usage(40)]];
  const oneChunk: Read[] = [[200, say(" word".repeat(40)) + usage(40)]];
  const thresholds = ["tpot.p99 < 15ms"];
  const { report, summary, warning, lines, screen } = await run(40, [held, oneChunk, held, held], {
    thresholds,
  }, 4);
  assert.deepEqual([summary.tpot, summary.chunk_gap, report.thresholds[0]!.passed], [
    null,
    null,
    false,
  ]);
  assert.deepEqual(summary.streams!.no_tpot, {
    one_token: 0,
    one_chunk: 1,
    at_once: 3,
    read_late: 0,
    tokens_unplaced: 0,
  });
  assert.deepEqual(lines.map(({ tpot }) => tpot), [null, null, null, null]);
  assert.match(warning("stream_buffered"), /4 of 4 requests came at once.*no TPOT.*TTFT/);
  // Agents on a busy machine may have read late, and are then told to rule that out first.
  const isBusy = summary.event_loop_lag!.p50 >= 0.005;
  assert.match(warning("stream_buffered"), isBusy ? /add agents, then look/ : /proxy_buffering/);
  assert.match(screen, /came at once/);
});

Deno.test("what a reply hides or misstates is kept out of the figures, and warned of", async () => {
  const reply = (events: number, end: string, event = word): Read[] => [
    ...paced(events, 20, 10, event),
    [10 + 10 * events, FINISH + end],
  ];
  const { summary, warning, lines } = await run(20, [
    reply(20, usage(4_294_967_295)),
    reply(20, usage(1)),
    reply(20, usage(20, { prompt_tokens: 2 ** 40 })),
    reply(20, usage(20, { prompt_tokens_details: { cached_tokens: 5000 } })),
    reply(5, usage(20, { completion_tokens_details: { reasoning_tokens: 15 } })),
    reply(20, usage(20), () => say({ pieces: ["word"] })),
    reply(60, usage(60)),
    [[0, '{"code":5003,"msg":"quota used up"}']],
  ]);
  const { tokens, seconds, errors } = summary;
  assert.deepEqual([tokens.input, tokens.output, tokens.cached], [7 * 16, 180, null]);
  assert.equal(summary.output_tokens_per_sec, 180 / seconds!);
  assert.ok(Math.abs(summary.cost!.per_million_output_tokens! * 180 / seconds! - 1e6) < 1);
  assert.deepEqual(lines.map((line) => line.input_tokens), Array(8).fill(16));
  assert.match(warning("usage_impossible"), /output tokens in 2 of 7.*prompt tokens in 1 .*cached/);
  assert.match(warning("reasoning_unseen"), /1 of 7.*TTFT includes this unseen reasoning/);
  assert.match(warning("tokens_unseen"), /1 of 7.*billed and not seen/);
  assert.match(warning("outputs_long"), /1 of 7 outputs came longer than asked/);
  assert.equal(warning("output_counted_by_agent") + warning("outputs_short"), "");
  assert.deepEqual(errors[0]!.messages, [{ message: "quota used up", count: 1 }]);
});
