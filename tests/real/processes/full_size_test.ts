import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { IS_FULL_SIZE } from "../../support/size.ts";
import { QUICK_TEST_FILES } from "../../support/test_files.ts";

// Runs every test file that has two sizes again, at its full size.

const files = QUICK_TEST_FILES
  .filter((path) => readFileSync(path, "utf8").includes('/support/size.ts"'));
assert.ok(IS_FULL_SIZE && files.some((path) => path.endsWith("/plan_keys_test.ts")));

for (const path of files) await import(pathToFileURL(path).href);
