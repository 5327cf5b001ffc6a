import assert from "node:assert/strict";
import { editorSchema } from "./editor_schema.ts";
import { parsePlan } from "../load.ts";
import { withCurrentTables } from "./reference.ts";
import { keysBelow, PLAN_SHAPE } from "../shape.ts";

const read = (path: string) => Deno.readTextFile(new URL(`../../../${path}`, import.meta.url));
const STALE = "run `deno task schema`";

Deno.test("plan.schema.json is current", async () => {
  const current = JSON.parse(JSON.stringify(editorSchema()));
  assert.deepEqual(JSON.parse(await read("plan.schema.json")), current, STALE);
});

Deno.test("the plan's reference is current and explains every key", async () => {
  const page = await read("docs/plan.md");
  assert.equal(page, withCurrentTables(page), STALE);
  for (const key of keysBelow(PLAN_SHAPE)) {
    const [section, ...rest] = key.split(".");
    assert.ok(page.includes(rest.length > 0 ? `| \`${rest.join(".")}\` |` : `### ${section}`), key);
  }
  assert.doesNotMatch(page, /\| {2}\|$/m, "a key has no description");
});

Deno.test("the reference's example is a valid plan", async () => {
  const example = /```yaml\n([^`]*)```/.exec(await read("docs/plan.md"))?.[1];
  assert.equal(parsePlan(example, { name: "example", env: () => "key" }).load.stages.length, 2);
});
