// Deno gives each test file a thread of its own, which compiles the product and loads tokenizers
// anew. That adds over a third to the suite's CPU time, so `deno task test` runs the few files of tests/shards/
// instead, and each of them takes in its share of the test files.
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { QUICK_TEST_FILES } from "./test_files.ts";

const shards = readdirSync(new URL("../shards", import.meta.url)).sort();
const own = shards.indexOf(basename(Deno.mainModule));

/** These two take as long as a whole shard. */
const LONGEST = ["end_to_end_test.ts", "plan_keys_test.ts"];

for (const [at, path] of QUICK_TEST_FILES.entries()) {
  const shard = LONGEST.includes(basename(path)) ? 0 : 1 + at % (shards.length - 1);
  if (shard === own) await import(pathToFileURL(path).href);
}
