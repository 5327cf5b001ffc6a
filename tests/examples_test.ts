import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { join } from "node:path";
import { testFolder } from "./support/folder.ts";
import { PROJECT_ROOT, runEntry } from "./support/process.ts";

// tests/real/processes/examples_test.ts runs the examples.

const EXAMPLES = join(PROJECT_ROOT, "examples");

Deno.test("`examples` copies the plans and their data, and keeps a file that was edited", async () => {
  await using folder = await testFolder();
  await folder.write("examples/demo.yaml", "mine");
  const copy = (...args: string[]) =>
    runEntry("coordinator/main.ts", ["examples", ...args], { cwd: folder.path });
  const [copied, refused] = await Promise.all([copy(), copy("examples/demo.yaml")]);
  assert.equal(copied.code, 0, copied.stderr);
  const filesIn = (cwd: string) => globSync("**", { cwd }).sort();
  assert.deepEqual(filesIn(join(folder.path, "examples")), filesIn(EXAMPLES));
  assert.equal(await Deno.readTextFile(join(folder.path, "examples/demo.yaml")), "mine");
  assert.equal(refused.code, 2);
  assert.match(refused.stderr, /^Cannot copy the examples to /);
});

const GUIDES = {
  "first-run.md": "first.yaml",
  "guides/capacity.md": "search.yaml",
  "guides/ci.md": "ci_gate.yaml",
  "guides/compare.md": "deployments.yaml",
  "guides/drill.md": "failover.yaml",
  "guides/gateway.md": "gateway.yaml",
  "guides/replay.md": "replay.yaml",
};

for (const [guide, example] of Object.entries(GUIDES)) {
  Deno.test(`docs/${guide} shows examples/${example} as it is, and runs it`, async () => {
    const page = await Deno.readTextFile(join(PROJECT_ROOT, "docs", guide));
    const shown = /^```yaml\n([^]*?)^```/m.exec(page)?.[1];
    assert.equal(shown, await Deno.readTextFile(join(EXAMPLES, example)));
    assert.ok(page.includes(`\ntokenfleet examples/${example}`));
  });
}
