import assert from "node:assert/strict";
import { EVENT_STREAM, startRawServer, WHOLE_STREAM } from "../../tests/support/raw_server.ts";
import { linkOf } from "../http/server_link.ts";
import { eventText } from "../../shared/metrics/packed_records.ts";
import type { Capture } from "../api/target.ts";
import { DIALECTS } from "../../shared/plan/server_section.ts";
import { startSimulator } from "../../simulator/server.ts";
import { freePort, runEntry } from "../../tests/support/process.ts";
import { certificates } from "../../tests/support/programs/certificates.ts";
import { largeTest } from "../../tests/support/size.ts";
import {
  CARRIERS,
  DIALERS,
  endpointFor,
  type PlanSections,
  promptOf,
  serverOf,
  startScriptedServer,
  testTarget,
} from "../../tests/support/target.ts";
import type { Reply } from "../api/target.ts";

const INSTANT = { ttftMs: 0, tokenGapMs: 0 };
const CHAT = [{ role: "user", content: "Hello 世界" }];
const EVENTS = 'data: {"choices":[{"text":"hi"}]}\n\ndata: [DONE]\n\n';
const good = (headers = "") =>
  `HTTP/1.1 200 OK\r\n${headers}content-length: ${EVENTS.length}\r\n\r\n${EVENTS}`;

for (const [carrier, load] of CARRIERS) {
  const { transport } = load;
  const test = (name: string, body: () => Promise<void>) => Deno.test(`${carrier}: ${name}`, body);
  const endpoint = (url: string, sections: PlanSections = {}) =>
    endpointFor(url, { ...sections, load: { ...load, ...sections.load } });

  test("every dialect, API and mode agrees with the server's log", async () => {
    for (const dialect of DIALECTS) {
      await using sim = await startSimulator({ ...INSTANT, dialect });
      for (const type of ["completion", "chat"]) {
        for (const streaming of [true, false]) {
          using client = testTarget(
            endpoint(sim.url, { api: { type, streaming } }),
            serverOf(dialect),
            { keepText: true },
          );
          const reply = await client.ask(promptOf(type === "chat" ? CHAT : "Hello 世界", 12));
          const seen = sim.log.requests.at(-1)!;
          assert.equal(client.target.transport, transport);
          assert.deepEqual(
            [reply.failure, reply.text, reply.promptTokens, reply.outputTokens, reply.chunks],
            [null, seen.output, seen.promptTokens, 12, streaming ? 12 : 0],
            `${dialect} ${type} ${streaming}`,
          );
          assert.equal(reply.streamed, streaming);
          assert.equal(
            reply.requestBytes,
            new TextEncoder().encode(JSON.stringify(seen.body)).length,
          );
          assert.equal("ignore_eos" in seen.body, !["tgi", "ollama", "openai"].includes(dialect));
        }
      }
    }
  });

  test("the body and headers follow the plan, which cannot break the framing", async () => {
    await using sim = await startSimulator({ ...INSTANT, apiKey: "sk-right", adapters: ["lora"] });
    const schema = { type: "object" };
    const headers = {
      "X-Slo-Ttft-Ms": "200",
      Host: "pool.example",
      Connection: "upgrade",
      Expect: "100-continue",
    };
    using client = testTarget(endpoint(sim.url, {
      server: { api_key: "sk-right", extra_body: { temperature: 0, ignore_eos: false } },
      api: {
        headers,
        response_format: { json_schema: schema },
        session_id_header_key: "Content-Length",
      },
    }));
    assert.equal((await client.ask(promptOf("Hi", 10, "7"), "lora")).failure, null);
    const seen = sim.log.requests[0]!;
    assert.deepEqual(seen.body, {
      model: "lora",
      prompt: "Hi",
      max_tokens: 10,
      stream: true,
      stream_options: { include_usage: true },
      ignore_eos: false,
      temperature: 0,
      response_format: { type: "json_schema", json_schema: { name: "structured_output", schema } },
    });
    assert.deepEqual([seen.headers["x-slo-ttft-ms"], seen.headers.host, seen.headers.expect], [
      "200",
      "pool.example",
      undefined,
    ]);
  });

  test("a conversation's id and token go with its later turns only", async () => {
    using server = startScriptedServer(() => ({ send: good("X-Token: pod-3\r\n") }), "::1");
    const api = { session_id_header_key: "X-Id", session_token_header_key: "X-Token" };
    using client = testTarget(endpoint(`${server.url}/team/a`, { api }));
    for (const session of ["one", "one", "two\r\n", null]) {
      await client.ask(promptOf("Hi", 1, session));
    }
    assert.deepEqual(
      server.requests.map((request) => request.match(/^x-(id|token): [^\r]*/gm)?.sort()),
      [["x-id: one"], ["x-id: one", "x-token: pod-3"], ["x-id: two%0D%0A"], undefined],
    );
    assert.match(
      server.requests[0]!,
      /^POST \/team\/a\/v1\/completions HTTP\/1.1\r\n.*host: \[::1\]:\d+\r/s,
    );
  });

  test("concurrency 10 takes about 10 connections, and no reply gets another's text", async () => {
    await using sim = await startSimulator(INSTANT);
    using client = testTarget(endpoint(sim.url), serverOf("vllm"), { keepText: true });
    const texts = new Map<unknown, string | null>();
    await Promise.all(Array.from({ length: 10 }, async (_, user) => {
      for (let turn = 0; turn < 20; turn++) {
        texts.set(
          `${user} ${turn}`,
          (await client.ask(promptOf(`${user} ${turn}`, 1 + turn))).text,
        );
      }
    }));
    assert.deepEqual(
      texts,
      new Map(sim.log.requests.map((seen) => [seen.body.prompt, seen.output])),
    );
    assert.ok(sim.log.connections <= (transport === "socket" ? 10 : 20), `${sim.log.connections}`);
  });

  test("requests too large for one write do not overwrite each other", async () => {
    using server = startScriptedServer(() => ({ send: good() }));
    using client = testTarget(endpoint(server.url));
    await client.target.connectAhead(2, new AbortController().signal);
    const prompts = ["a", "b"].map((letter) => letter.repeat(6_000_000));
    await Promise.all(prompts.map((prompt) => client.ask(promptOf(prompt))));
    const arrived = server.requests.map((request) =>
      JSON.parse(request.split("\r\n\r\n")[1]!).prompt
    );
    assert.ok(prompts.every((prompt) => arrived.includes(prompt)));
  });

  test("a server that closes after each stream loses no request and gets none twice", async () => {
    for (const dialect of ["vllm", "llamacpp"] as const) {
      await using sim = await startSimulator({ ...INSTANT, dialect, closeAfterStream: true });
      using client = testTarget(endpoint(sim.url), serverOf(dialect));
      for (let i = 0; i < 30; i++) {
        const reply = await client.ask();
        assert.equal(reply.failure, null);
        assert.ok(!reply.retried || dialect !== "llamacpp");
      }
      assert.equal(sim.log.arrivals, 30);
    }
  });

  test("only a reused connection that closes before any reply is retried, and only once", async () => {
    let answers = true;
    using server = startScriptedServer((turn) =>
      answers && turn === 0 ? { send: good() } : { send: "", close: true }
    );
    using client = testTarget(endpoint(server.url));
    const summary = (
      reply: Reply,
    ) => [reply.outcome, reply.retried, server.requests.splice(0).length];
    assert.deepEqual(summary(await client.ask()), ["succeeded", false, 1]);
    assert.deepEqual(summary(await client.ask()), ["succeeded", true, 2]);
    using second = testTarget(endpoint(server.url));
    assert.deepEqual(summary(await second.ask()), ["succeeded", false, 1]);
    answers = false;
    assert.deepEqual(summary(await second.ask()), ["failed", true, 2]);
    assert.deepEqual(summary(await second.ask()), ["failed", false, 1]);
  });

  test("each fault gets its label, and the next request succeeds", async () => {
    await using sim = await startSimulator(INSTANT);
    using client = testTarget(endpoint(sim.url));
    const faults = [
      ["status", "429 - Rate Limit", /^Simulated failure$/],
      ["error_event", "Error in Response", /^Simulated failure$/],
      ["redirect", "307 - other", /\/moved.*never followed/],
      ["reset", "Connection Error", /./],
      ["endless", "Response Too Large", /far past/],
    ] as const;
    for (const [kind, label, message] of faults) {
      sim.configure({ fault: { kind }, tokenGapMs: kind === "reset" ? 20 : 0, log: false });
      const { outcome, failure } = await client.ask();
      assert.deepEqual([outcome, failure?.label], ["failed", label]);
      assert.match(failure!.message, message);
      sim.configure({ fault: null });
      assert.equal((await client.ask()).failure, null);
    }
    assert.equal(sim.log.arrivals, faults.length * 2);
  });

  test("a redirect is not followed", async () => {
    using server = startScriptedServer(() => ({
      send: "HTTP/1.1 307 Moved\r\nlocation: /b\r\ncontent-length: 0\r\n\r\n",
    }));
    using client = testTarget(endpoint(server.url));
    assert.deepEqual([(await client.ask()).failure?.type, server.requests.length], [
      "HTTP Error 307",
      1,
    ]);
  });

  test("a dead port and another protocol are labelled failures", async () => {
    using down = testTarget(endpoint(`http://127.0.0.1:${freePort()}`));
    await down.target.connectAhead(500, new AbortController().signal);
    const { failure } = await down.ask();
    assert.equal(failure?.label, "Connection Error");
    assert.match(failure.message, /refused/i);
    using server = startScriptedServer(() => ({ send: "SSH-2.0-OpenSSH\r\n" }));
    using other = testTarget(endpoint(server.url));
    assert.equal((await other.ask()).failure?.label, "Invalid Response");
  });

  test("each silent stream times out at its own deadline", async () => {
    await using sim = await startSimulator({ ...INSTANT, fault: { kind: "stall" } });
    using client = testTarget(endpoint(sim.url, { load: { request_timeout: 0.3 } }));
    const first = client.ask();
    await Promise.race([sim.log.arrived(1), first]);
    for (const reply of [...await Promise.all([first, client.ask()]), await client.ask()]) {
      assert.deepEqual([reply.failure?.label, reply.failure?.type], ["Timeout", "TimeoutError"]);
      assert.ok(reply.endedAt - reply.startedAt >= 299.999);
    }
  });

  test("cancelAll ends every request once, before it returns, and hangs up", async () => {
    await using sim = await startSimulator({ ...INSTANT, fault: { kind: "stall" } });
    using client = testTarget(endpoint(sim.url));
    const outcomes: string[] = [];
    const call = {
      prompt: promptOf("Hi"),
      adapter: null,
      onReply: (reply: Reply) => void outcomes.push(reply.outcome),
    };
    for (let i = 0; i < 3; i++) client.target.send(call);
    await sim.log.arrived(3);
    client.target.cancelAll();
    assert.equal(outcomes.length, 3);
    await sim.log.finished(3);
    sim.configure({ fault: null });
    assert.equal((await client.ask()).outcome, "succeeded");
    assert.deepEqual(outcomes, ["cancelled", "cancelled", "cancelled"]);
    client.target.close();
    assert.equal((await client.ask()).outcome, "cancelled");
  });

  test("text is kept only if it is asked for", async () => {
    await using sim = await startSimulator(INSTANT);
    using plain = testTarget(endpoint(sim.url));
    using keeping = testTarget(endpoint(sim.url), undefined, { keepText: true });
    const texts = [(await plain.ask()).text, (await keeping.ask()).text];
    assert.deepEqual(texts, [null, sim.log.requests[1]!.output]);
  });

  test("a capture holds the wire, and neither it nor a message holds a secret", async () => {
    await using sim = await startSimulator(INSTANT);
    const server = { api_key: "sk-secret", extra_body: { user_key: "sk-other" } };
    using client = testTarget(endpoint(sim.url, { server }), serverOf("vllm"), { capture: true });
    const { capture } = await client.ask();
    assert.deepEqual(JSON.parse(new TextDecoder().decode(capture!.request)), {
      ...sim.log.requests[0]!.body,
      user_key: "[redacted]",
    });
    const textOf = ({ chunks, response }: Capture) =>
      chunks.map((chunk) => eventText(chunk, response))
        .map((json) => JSON.parse(json).choices[0].text).join("");
    assert.equal(textOf(capture!), sim.log.requests[0]!.output);
    // By now the events are scanned, not parsed.
    const second = (await client.ask()).capture!;
    assert.equal(textOf(second), sim.log.requests[1]!.output);
    for (const { usage, response } of [capture!, second]) {
      const counts = JSON.parse(eventText(usage, response)).usage;
      assert.partialDeepStrictEqual(counts, { prompt_tokens: 2, completion_tokens: 4 });
    }
    sim.configure({ fault: { kind: "status", status: 401, message: "bad key sk-secret" } });
    const refused = await client.ask();
    assert.equal(refused.failure?.message, "bad key [redacted]");
    assert.match(new TextDecoder().decode(refused.capture!.response), /bad key \[redacted\]/);
  });

  test("TLS verifies the server and presents the client's certificate", async () => {
    const { ca, caFile, server, client } = await certificates();
    await using sim = await startSimulator({ ...INSTANT, tls: { ...server, clientCa: ca } });
    const clientCertificate = { cert: client.cert, key: client.key };
    using distrustful = testTarget({ ...endpoint(sim.url), clientCertificate });
    assert.match((await distrustful.ask()).failure!.message, /certificate|issuer/i);
    // Trust is set for a whole process, so the rest runs in another.
    const run = async (certificate: object | null) => {
      const env = {
        DENO_CERT: caFile,
        ENDPOINT: JSON.stringify({ ...endpoint(sim.url), clientCertificate: certificate }),
      };
      const { stdout, stderr } = await runEntry("tests/support/scripts/send_twice.ts", [], { env });
      assert.equal(stderr, "");
      return JSON.parse(stdout);
    };
    assert.deepEqual((await run(null)).outcomes, ["failed", "failed"]);
    const { outcomes, connects, reachable } = await run(clientCertificate);
    assert.deepEqual([outcomes, reachable, sim.log.arrivals], [
      ["succeeded", "succeeded"],
      true,
      2,
    ]);
    assert.deepEqual(
      connects.flat().map((time: number) => time > 0),
      transport === "socket" ? [true, true] : [],
    );
  });
}

for (const [dialer, load] of DIALERS) {
  const test = (name: string, body: () => Promise<void>) => Deno.test(`${dialer}: ${name}`, body);

  test("large requests over TLS do not overwrite each other", async () => {
    const { caFile, server } = await certificates();
    const arrived: string[] = [];
    const options = { hostname: "127.0.0.1", port: 0, cert: server.cert, key: server.key };
    await using listener = Deno.serve({ ...options, onListen() {} }, async (request) => {
      const { prompt } = await request.json();
      const isPure = prompt === prompt[0].repeat(prompt.length);
      arrived.push(`${prompt.length} of ${isPure ? prompt[0] : "several letters"}`);
      return new Response(EVENTS);
    });
    const endpoint = endpointFor(`https://127.0.0.1:${listener.addr.port}`, { load });
    const env = { DENO_CERT: caFile, ENDPOINT: JSON.stringify(endpoint) };
    const { stderr } = await runEntry("tests/support/scripts/send_large.ts", [], { env });
    assert.deepEqual([stderr, arrived.sort()], ["", ["6000000 of a", "6000000 of b"]]);
  });

  test("connections opened ahead are the ones used", async () => {
    await using sim = await startSimulator(INSTANT);
    using client = testTarget(endpointFor(sim.url, { load }));
    const { signal } = new AbortController();
    await client.target.connectAhead(3, signal);
    await client.target.connectAhead(5, signal);
    assert.deepEqual(client.connects.map(([, tlsMs]) => tlsMs), Array(5).fill(null));
    await Promise.all(Array.from({ length: 5 }, () => client.ask()));
    assert.equal(sim.log.connections, 5);
  });

  test("a connection is not reused past the server's keep-alive, or after stray bytes", async () => {
    for (
      const send of [good("keep-alive: timeout=0\r\n"), good("connection: close\r\n"), `${good()}x`]
    ) {
      using server = startScriptedServer(() => ({ send }));
      using client = testTarget(endpointFor(server.url, { load }));
      assert.deepEqual([(await client.ask()).failure, (await client.ask()).failure], [null, null]);
      assert.equal(client.connects.length, 2);
    }
  });

  test("a name that does not resolve, and a port where nobody listens, are connection errors", async () => {
    const unknown = endpointFor("http://nowhere.test", { load });
    linkOf(unknown, () => Promise.reject(new Error("getaddrinfo ENOTFOUND nowhere.test")));
    const port = freePort();
    const cases = [
      ...dialer === "kernel" ? [[unknown, "getaddrinfo ENOTFOUND nowhere.test"] as const] : [],
      [endpointFor(`http://127.0.0.1:${port}`, { load }), `connect ECONNREFUSED 127.0.0.1:${port}`],
      [endpointFor(`http://[::1]:${port}`, { load }), `connect ECONNREFUSED ::1:${port}`],
    ] as const;
    for (const [endpoint, message] of cases) {
      using client = testTarget(endpoint);
      assert.partialDeepStrictEqual((await client.ask()).failure, {
        label: "Connection Error",
        message,
      });
    }
  });

  test("a request larger than the socket's buffers arrives whole, over IPv6 too", async () => {
    using server = await startRawServer(undefined, { host: "::1" });
    using client = testTarget(endpointFor(server.url, { load }));
    const prompts = ["a", "b"].map((letter) =>
      Array.from({ length: 1e6 }, (_, at) => letter + at).join("")
    );
    const replies = await Promise.all(prompts.map((prompt) => client.ask(promptOf(prompt))));
    assert.deepEqual(replies.map(({ outcome }) => outcome), ["succeeded", "succeeded"]);
    const arrived = server.requests.map(({ body }) => JSON.parse(body).prompt).sort();
    assert.ok(arrived[0] === prompts[0] && arrived[1] === prompts[1]);
  });

  largeTest(
    `${dialer}: replies that never end a line are bounded together, and the next reply is unharmed`,
    async () => {
      const piece = "x".repeat(256 * 1024);
      let isEndless = true;
      using server = await startRawServer(async (reply) => {
        reply.writeHead(200, EVENT_STREAM);
        if (!isEndless) return reply.end(WHOLE_STREAM);
        // Three megabytes each are within the limit for one event.
        for (let sent = 0; sent < 12; sent++) await new Promise((done) => reply.write(piece, done));
      });
      using client = testTarget(endpointFor(server.url, { load }));
      const { failure } = await Promise.race(Array.from({ length: 50 }, () => client.ask()));
      assert.equal(failure!.label, "Response Too Large");
      assert.match(failure!.message, /together hold over 134217728 bytes/);
      isEndless = false;
      assert.equal((await client.ask()).outcome, "succeeded");
    },
  );
}

Deno.test("auto goes through a proxy that the environment names", async () => {
  using proxy = startScriptedServer(() => ({ send: good() }));
  const url = `http://127.0.0.1:${freePort()}`;
  const env = {
    HTTP_PROXY: proxy.url,
    NO_PROXY: "",
    no_proxy: "",
    ENDPOINT: JSON.stringify(endpointFor(url)),
  };
  const { stdout } = await runEntry("tests/support/scripts/send_twice.ts", [], { env });
  assert.deepEqual(JSON.parse(stdout).outcomes, ["succeeded", "succeeded"]);
  assert.ok(proxy.requests[0]!.startsWith(`POST ${url}/v1/completions `));
});
