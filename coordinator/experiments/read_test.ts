import assert from "node:assert/strict";
import { InputError } from "../../shared/errors.ts";
import { testFolder } from "../../tests/support/folder.ts";
import { experimentFolderAt, readExperiment } from "./read.ts";

const HEAD = {
  format: 1,
  version: "1",
  id: "a",
  label: null,
  started_at: "2030-01-01T00:00:00Z",
  ending: "running",
  exit_code: 4,
  repeats: 1,
  confidence: 0.95,
  seed: 1,
  warnings: [],
  rulings: [],
};
const RESULTS = { capacity: null, figures: {}, stages: [] };
const CELL = {
  ...{ index: 0, name: "a", variant: null, matrix: {}, settings: {}, contest: 0, runs: [0] },
  ...{ seeks_load: false, gpus: null, hourly_price: null, target_rate: null, sizing: null },
  ...RESULTS,
};
const RUN = {
  ...{ index: 0, cell: 0, repeat: 0, seed: 1, salt: 2, folder: "run-1", outcome: "finished" },
  ...{ exit_code: 0, verdict: "", seconds: 1, warnings: [] },
  ...RESULTS,
};

Deno.test("a damaged experiment is refused at its first problem", async () => {
  await using folder = await testFolder();
  const whole = { ...HEAD, cells: [CELL], runs: [RUN] };
  assert.equal(await experimentFolderAt(folder.path), null);
  const file = await folder.write("experiment.json", JSON.stringify(whole));
  assert.equal(await experimentFolderAt(file), folder.path);
  assert.deepEqual(await readExperiment(folder.path), whole);
  const damages: [object, RegExp][] = [
    [{ format: 2 }, /Upgrade/],
    [{ runs: Array(400_000).fill({}) }, /damaged at runs\.0\.index/],
    [{ runs: Array(1_000_000).fill({}) }, /mostly empty brackets/],
    [{ runs: [RUN, RUN] }, /damaged at runs\.1\.index/],
    [{ runs: [{ ...RUN, repeat: 1 }] }, /damaged at runs\.0\.repeat/],
    [{ rulings: [{ contest: 0, winner: 1, text: "" }] }, /damaged at rulings\.0\.winner/],
    [{ runs: [{ ...RUN, folder: "../elsewhere" }] }, /damaged at runs\.0\.folder/],
    [{ runs: [{ ...RUN, cell: 1 }] }, /damaged at runs\.0\.cell/],
    [{ runs: [] }, /damaged at cells\.0/],
  ];
  for (const [damage, message] of damages) {
    await folder.write("experiment.json", JSON.stringify({ ...whole, ...damage }));
    await assert.rejects(
      readExperiment(folder.path),
      (error: Error) => error instanceof InputError && message.test(error.message),
    );
  }
});
