import assert from "node:assert/strict";
import { certificates } from "../../tests/support/programs/certificates.ts";
import { startRawServer } from "../../tests/support/raw_server.ts";
import { CARRIERS, endpointFor, testTarget } from "../../tests/support/target.ts";
import { callOnce } from "../probe/server_calls.ts";
import { Addresses } from "./addresses.ts";
import { linkOf } from "./server_link.ts";

const { signal } = new AbortController();
const HOSTS = ["127.0.0.2", "127.0.0.3", "::1"];

async function startReplicas(tls?: { cert: string; key: string }) {
  // A connection holds the port on 127.0.0.1, so that no other test's server answers to the name.
  const listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  const holder = await Deno.connect({ hostname: "127.0.0.1", port: listener.addr.port });
  const { port } = holder.localAddr;
  const servers = await Promise.all(
    HOSTS.map((host) => startRawServer(undefined, { host, port, tls })),
  );
  const resources = new DisposableStack();
  for (const resource of [listener, holder, ...servers]) resources.use(resource);
  return {
    servers,
    port,
    takeCounts: () => servers.map(({ requests }) => requests.splice(0).length),
    [Symbol.dispose]: () => resources.dispose(),
  };
}

function named(url: string, load: object, addresses: string[], authorities: string[] = []) {
  const endpoint = { ...endpointFor(url, { load }), authorities };
  linkOf(endpoint, () => Promise.resolve(addresses));
  return endpoint;
}

for (const [carrier, load] of CARRIERS) {
  Deno.test(`${carrier}: requests take a name's addresses in turn, and skip a dead one`, async () => {
    using replicas = await startReplicas();
    const endpoint = named(`http://localhost:${replicas.port}`, load, ["127.0.0.9", ...HOSTS]);
    assert.equal(
      (await callOnce(endpoint, "/v1/models", undefined, { signal, timeoutMs: 20_000 })).status,
      200,
    );
    using client = testTarget(endpoint);
    await client.target.connectAhead(3, signal);
    const replies = [];
    for (let i = 0; i < 12; i++) replies.push(await client.ask());
    assert.deepEqual(
      replies.map(({ outcome, address }) => `${outcome} ${address}`).sort(),
      HOSTS.flatMap((host) => Array(4).fill(`succeeded ${host}`)),
    );
    assert.partialDeepStrictEqual(replicas.servers[1]!.requests[0], {
      host: `localhost:${replicas.port}`,
      path: "/v1/completions",
    });
    assert.deepEqual(replicas.takeCounts(), [4, 4, 4]);

    replicas.servers[1]![Symbol.dispose]();
    const later = await Promise.all(Array.from({ length: 12 }, () => client.ask()));
    assert.deepEqual(later.map(({ failure }) => failure), Array(12).fill(null));
    const [first, gone, last] = replicas.takeCounts();
    assert.ok(first! >= 4 && last! >= 4 && gone === 0 && first! + last! === 12);

    replicas[Symbol.dispose]();
    assert.equal((await client.ask()).failure?.label, "Connection Error");
  });

  Deno.test(`${carrier}: a name with one address is not told apart`, async () => {
    using server = await startRawServer();
    using client = testTarget(named(`http://localhost:${server.port}`, load, ["127.0.0.1"]));
    await client.target.connectAhead(1, signal);
    assert.partialDeepStrictEqual(await client.ask(), { outcome: "succeeded", address: null });
  });
}

Deno.test("over TLS each address is verified as the name, and fetch says that it cannot spread", async () => {
  const { ca, server } = await certificates();
  using replicas = await startReplicas(server);
  const url = `https://localhost:${replicas.port}`;
  using client = testTarget(named(url, {}, HOSTS, [ca]));
  assert.deepEqual(await client.target.findAddresses(), []);
  for (let i = 0; i < 6; i++) assert.equal((await client.ask()).failure, null);
  assert.deepEqual(replicas.takeCounts(), [2, 2, 2]);
  for (
    const [addresses, codes] of [[HOSTS, ["addresses_not_spread"]], [["127.0.0.9", "::1"], []]]
  ) {
    using fetching = testTarget(named(url, { transport: "fetch" }, addresses!, [ca]));
    assert.deepEqual((await fetching.target.findAddresses()).map(({ code }) => code), codes);
  }
});

Deno.test("addresses come and go with the name's, and a failed lookup changes nothing", async () => {
  using replicas = await startReplicas();
  const answers = [HOSTS.slice(0, 2), HOSTS.slice(0, 2), null, HOSTS.slice(1)];
  const addresses = new Addresses("localhost", replicas.port, () => {
    const answer = answers.shift();
    return answer ? Promise.resolve(answer) : Promise.reject(new Error("no answer"));
  });
  const liveAt = (seconds: number) => addresses.refresh(seconds * 1000).then(() => addresses.live);
  assert.deepEqual(await liveAt(0), HOSTS.slice(0, 2));
  addresses.drop(HOSTS[0]!);
  assert.deepEqual(await liveAt(1), [HOSTS[1]]);
  assert.deepEqual(await liveAt(10), HOSTS.slice(0, 2));
  assert.deepEqual(await liveAt(20), HOSTS.slice(0, 2));
  assert.deepEqual(await liveAt(30), HOSTS.slice(1));
});
