import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { PROJECT_ROOT } from "../support/process.ts";
import { IS_FULL_SIZE } from "../support/size.ts";

// Runs every test file that has two sizes again, at its full size.

const files = globSync("{agent,coordinator,shared,simulator,tests}/**/*_test.ts", {
  cwd: PROJECT_ROOT,
})
  .filter((file) => !file.startsWith("tests/real/"))
  .map((file) => join(PROJECT_ROOT, file))
  .filter((path) => readFileSync(path, "utf8").includes('/support/size.ts"'));
assert.ok(IS_FULL_SIZE && files.some((path) => path.endsWith("/plan_keys_test.ts")));

for (const path of files.sort()) await import(pathToFileURL(path).href);
