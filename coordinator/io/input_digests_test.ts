import assert from "node:assert/strict";
import { testFolder } from "../../tests/support/folder.ts";
import { InputDigests } from "./input_digests.ts";
import { changedInputs, type InputFile, listedInputs } from "./input_files.ts";

// The test vector of FIPS 180-2 for a million times "a".
const MILLION = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";

Deno.test("a digest is the whole file's or none, and samples stand in for it", async () => {
  await using folder = await testFolder();
  await using digests = new InputDigests();
  for (const [name, letter] of ["a", "a", "b", "a"].entries()) {
    digests.note("dataset", await folder.write(`${name}.txt`, letter.repeat(1e6)));
  }
  digests.note("dataset", "/dev/null");
  await digests.catchUp(1e6 + 1);
  const [whole, same, other, overwritten, device] = digests.files;
  assert.deepEqual([whole!.sha256, same!.sha256, other!.sha256], [MILLION, null, null]);
  assert.deepEqual(changedInputs([whole!], [same!, other!]), []);
  assert.equal(changedInputs([whole!], [other!]).length, 1);
  assert.deepEqual(changedInputs([whole!], [device!]), []);
  await folder.write("3.txt", "c".repeat(2e6));
  await digests.catchUp();
  assert.deepEqual([same!.sha256, overwritten!.sha256, device!.sha256], [MILLION, null, null]);
});

Deno.test("a change or an addition among thousands of files shows in a short list", () => {
  const files = (count: number, odd = -1): InputFile[] =>
    listedInputs(Array.from({ length: count }, (_, at) => (
      { role: "sessions", name: `${at}`, bytes: 1, sha256: at === odd ? "x" : "y", sampled: "z" }
    )));
  assert.equal(files(3000).length, 101);
  const changes = [files(3000), files(3000, 2500), files(3001), files(50)]
    .map((others) => changedInputs(files(3000), others).length);
  assert.deepEqual(changes, [0, 1, 1, 1]);
});
