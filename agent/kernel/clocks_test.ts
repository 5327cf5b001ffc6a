import assert from "node:assert/strict";
import { readingClock, sendingClock } from "./clocks.ts";
import { loadLibc } from "./libc.ts";

loadLibc();

for (const [name, clock] of Object.entries({ sendingClock, readingClock })) {
  Deno.test(`${name} rings never early, never inside the call, and never once cancelled`, async () => {
    const rung: string[] = [];
    const start = clock.now();
    const ring = (ms: number) =>
      new Promise<number>((resolve) =>
        clock.at(start + ms, () => resolve(rung.push(`${ms}`) && clock.now() - start - ms))
      );
    const waits = [ring(30), ring(-5), ring(0.2)];
    clock.at(start + 1, () => rung.push("cancelled"))();
    assert.deepEqual(rung, []);
    assert.ok((await Promise.all(waits)).every((lateMs) => lateMs >= -1e-3));
    assert.deepEqual(rung.sort(), ["-5", "0.2", "30"]);
  });
}

Deno.test("timers that overrun their slices leave Deno's own sockets their turn", async () => {
  using listener = Deno.listen({ hostname: "127.0.0.1", port: 0 });
  using writer = await Deno.connect({ hostname: "127.0.0.1", port: listener.addr.port });
  using reader = await listener.accept();
  let [rings, cancel] = [0, () => {}];
  function overrun(): void {
    rings++;
    for (const until = performance.now() + 120; performance.now() < until;);
    cancel = sendingClock.at(0, overrun);
  }
  overrun();
  for (let read = 0; read < 4; read++) {
    const reading = reader.read(new Uint8Array(1));
    await new Promise((resolve) => setTimeout(resolve, 0));
    await writer.write(new Uint8Array(1));
    await reading;
  }
  cancel();
  assert.ok(rings < 12, `four reads took ${rings} rings`);
});

Deno.test("a timer that always sets another for now leaves Deno's own timers their turn", async () => {
  let cancel = () => {};
  let rings = 0;
  const giveUpAt = performance.now() + 30_000;
  const hadTurn = await new Promise((resolve) => {
    const again = () => {
      if (rings++ === 0) setTimeout(() => resolve(true), 5);
      if (performance.now() > giveUpAt) resolve(false);
      else cancel = sendingClock.at(0, again);
    };
    cancel = sendingClock.at(0, again);
  });
  cancel();
  assert.ok(hadTurn);
});
