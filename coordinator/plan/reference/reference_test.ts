import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { PROJECT_ROOT } from "../../../tests/support/process.ts";
import { editorSchema } from "./editor_schema.ts";
import { parsePlan } from "../load.ts";
import { withCurrentCommands } from "./command_tables.ts";
import { withCurrentTables } from "./plan_tables.ts";
import { SHORT_FLAGS } from "../short_flags.ts";
import { keysBelow, PLAN_SHAPE } from "../shape.ts";

const read = (path: string) => Deno.readTextFile(new URL(`../../../${path}`, import.meta.url));
const STALE = "run `deno task schema`";

/** The full name of each key that has a heading or a row, or is said to be like another. */
function keysExplainedIn(page: string): Set<string> {
  const below = new Map<string, string[]>();
  for (const [, section, text] of page.matchAll(/^####? (\S+)$([^]*?)(?=^#)/gm)) {
    const twin = /^It takes the same keys as `(.*)`/m.exec(text)?.[1];
    const named = text.match(/(?<=^\| `)[^`]+|(?<=^It takes (.*, )?`)[^`]+/gm) ?? [];
    below.set(section, twin ? below.get(twin)! : named);
  }
  return new Set([...below].flatMap(([key, names]) => [key, ...names.map((it) => `${key}.${it}`)]));
}

Deno.test("plan.schema.json is current", async () => {
  const current = JSON.parse(JSON.stringify(editorSchema()));
  assert.deepEqual(JSON.parse(await read("plan.schema.json")), current, STALE);
});

Deno.test("the plan's reference is current and explains every key", async () => {
  const page = await read("docs/plan.md");
  assert.equal(page, withCurrentTables(page), STALE);
  const explained = keysExplainedIn(page);
  assert.deepEqual(keysBelow(PLAN_SHAPE).filter((key) => !explained.has(key)), []);
  assert.doesNotMatch(page, /\| {2}\|$/m, "a key has no description");
});

Deno.test("the reference's example is a valid plan", async () => {
  const example = /```yaml\n([^`]*)```/.exec(await read("docs/plan.md"))?.[1];
  assert.equal(parsePlan(example, { name: "example", env: () => "key" }).load.stages.length, 2);
});

Deno.test("the page of commands is current, and has the flags of every program", async () => {
  const page = await read("docs/commands.md");
  assert.equal(page, await withCurrentCommands(page), STALE);
  const others = ["--max-regression", "--reports", "--weight", "--tls-key", "--dialect", "--edge"];
  for (const flag of [...Object.keys(SHORT_FLAGS), ...others]) {
    assert.match(page, new RegExp(`^\\| \`${flag}[ \`]`, "m"));
  }
});

Deno.test("the page of commands lists the variables that the source reads, and no others", async () => {
  const files = globSync("{agent,coordinator,shared,simulator}/**/*.ts", { cwd: PROJECT_ROOT });
  const source = (await Promise.all(files.filter((it) => !it.endsWith("_test.ts")).map(read)))
    .join("\n");
  const lines = source.split("\n").filter((line) => /env|Set|read\(/.test(line)).join("\n");
  const used = new Set([
    ...lines.match(/(?<=env\.)[A-Z]+_[A-Z_\d]+|(?<=")[A-Z]+_[A-Z_\d]+(?=")/g)!,
    ...source.match(/TOKENFLEET_[A-Z_]*[A-Z]\b/g)!,
  ]);
  const section = (await read("docs/commands.md")).split("## Environment variables")[1];
  const listed = new Set(section.match(/(?<=`)[A-Z]+_[A-Z_\d]+(?=`)/g));
  // The launcher's own variable, and a marker in a prompt.
  assert.deepEqual(used.difference(listed), new Set(["INIT_CWD", "TOKENFLEET_PROMPT"]));
  // Deno reads the first, and the names of the others are put together.
  assert.deepEqual(
    [...listed].filter((name) => !source.includes(name) && !/^DENO_DIR$|_PROXY$/.test(name)),
    [],
  );
});
