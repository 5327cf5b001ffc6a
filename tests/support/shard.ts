// Deno gives each test file a thread of its own, which compiles the product and loads tokenizers
// anew. That was half of the suite's time, so `deno task test` runs the few files of tests/shards/
// instead, and each of them takes in its share of the test files.
import { readdirSync } from "node:fs";
import { basename } from "node:path";
import { pathToFileURL } from "node:url";
import { QUICK_TEST_FILES } from "./test_files.ts";

const shards = readdirSync(new URL("../shards", import.meta.url)).sort();
const own = shards.indexOf(basename(Deno.mainModule));

/** One test there takes as long as a whole shard. */
const LONGEST = "plan_keys_test.ts";

for (const [at, path] of QUICK_TEST_FILES.entries()) {
  const shard = basename(path) === LONGEST ? 0 : 1 + at % (shards.length - 1);
  if (shard === own) await import(pathToFileURL(path).href);
}
