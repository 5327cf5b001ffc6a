import assert from "node:assert/strict";
import { testFolder } from "./support/folder.ts";
import { expectedOf, leavesOf } from "./support/plan_keys/trials.ts";
import { runVirtual } from "./support/scripts/run_virtual.ts";
import type { Finding, Reach } from "./support/scripts/try_plan_keys.ts";
import { sized } from "./support/size.ts";

async function linesOf(script: string, ...args: string[]) {
  await using folder = await testFolder();
  const output = await runVirtual(script, folder.path, ...args);
  return output.trim().split("\n").map((line) => JSON.parse(line));
}

const reach = sized<Reach>({ quick: "somewhere", full: "everywhere" });

Deno.test(`every plan key changes what a run does, or is warned of, ${reach}`, async () => {
  // PLAN_KEYS=PATTERN runs the keys that match, each in all of the contexts.
  const pattern = Deno.env.get("PLAN_KEYS") ?? "";
  const findings: Finding[] = await linesOf("try_plan_keys.ts", reach, pattern);
  const faults = findings.filter(({ outcome }) => outcome === "fault");
  assert.deepEqual(faults.map(({ key, context, detail }) => `${key} (${context}): ${detail}`), []);

  const keys = leavesOf().map(([key]) => key);
  assert.ok(keys.includes("load.stages.0.rate") && keys.includes("data.input_distribution.skew"));
  const unproven = keys.filter((key) => key.match(pattern)).filter((key) =>
    !findings.some((found) => found.key === key && found.outcome === expectedOf(key))
  );
  assert.deepEqual(unproven, [], "no context shows what these keys do");
  const isTriedInMix = findings.some(({ key }) => key === "workloads.0.server.model_name");
  assert.equal(isTriedInMix, new RegExp(pattern).test("server.model_name"));
});

Deno.test("replies of 130 s are waited for under a longer time-out, unless the grace is set", async () => {
  const answered = { succeeded: 2, failed: 0, cancelled: 0 };
  const cancelled = { succeeded: 0, failed: 0, cancelled: 2 };
  assert.deepEqual(Object.fromEntries(await linesOf("await_slow_replies.ts")), {
    "concurrent, by count": answered,
    "concurrent, by time": answered,
    "constant": answered,
    "poisson": answered,
    "trace": answered,
    "batch": answered,
    "search": answered,
    "sweep": { ...answered, succeeded: 1 },
    "a time-out of 200 s": answered,
    "a time-out of 125 s": { succeeded: 0, failed: 2, cancelled: 0 },
    "a grace of 120 s": cancelled,
    "no time-out": cancelled,
  });
});
