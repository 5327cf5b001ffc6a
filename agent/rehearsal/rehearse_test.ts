import assert from "node:assert/strict";
import { runEntry } from "../../tests/support/process.ts";
import { rehearse } from "./rehearse.ts";

const PLAIN = { keepText: false, capture: false };
const PATIENT_MS = 60_000;
const { signal } = new AbortController();

/** The closed loop sends all of its requests; the open one may run out of time on a busy machine. */
function assertSent(successes: number, closedLoop: number, openLoop: number) {
  assert.ok(successes > closedLoop && successes <= closedLoop + openLoop, `${successes} succeeded`);
}

Deno.test("a rehearsal grows with the stage, up to a bound, and leaves no socket open", {
  sanitizeResources: true,
}, async () => {
  assert.equal(await rehearse(0, PLAIN, signal, PATIENT_MS), 0);
  assertSent(await rehearse(2, PLAIN, signal, PATIENT_MS), 32, 16);
  assertSent(await rehearse(2, { keepText: true, capture: true }, signal, PATIENT_MS), 32, 16);
  assertSent(await rehearse(10_000, PLAIN, signal, PATIENT_MS), 1500, 64);
});

Deno.test("a rehearsal ends with its run, or when its time is up", async () => {
  assert.equal(await rehearse(1000, PLAIN, AbortSignal.abort(), PATIENT_MS), 0);
  assert.ok(await rehearse(1000, PLAIN, signal, 0) < 1500);
});

Deno.test("an agent that may not listen goes without a rehearsal", async () => {
  const successes = async (permission: string) => {
    const options = { denoFlags: [permission] };
    const { code, stdout, stderr } = await runEntry("tests/support/rehearse_once.ts", [], options);
    assert.deepEqual([code, stderr], [0, ""]);
    return Number(stdout);
  };
  assertSent(await successes("--allow-net"), 16, 8);
  assert.equal(await successes("--allow-net=127.0.0.1:8000"), 0);
});
