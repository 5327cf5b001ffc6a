import { globSync } from "node:fs";
import { join } from "node:path";
import { PROJECT_ROOT } from "./process.ts";

/** The paths of the test files that `deno task test` runs. */
export const QUICK_TEST_FILES = globSync("**/*_test.ts", {
  cwd: PROJECT_ROOT,
  exclude: ["tests/real", "**/node_modules"],
}).sort().map((file) => join(PROJECT_ROOT, file));
