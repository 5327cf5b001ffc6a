import assert from "node:assert/strict";
import { BatchDealer } from "../../../coordinator/run/stages/batch_dealer.ts";
import type { BatchFile } from "../../../coordinator/run/stages/batch_file.ts";
import { RowSupply } from "../../../coordinator/run/supply/row_supply.ts";
import { datasetOf } from "../rows.ts";
import type { VirtualFleet } from "./virtual_fleet.ts";

/** The product's dealer and supply on a virtual fleet, with `rows` rows and no disk. */
export function startBatch(
  world: VirtualFleet,
  rows: number,
  concurrency: number,
  prompt?: string,
) {
  const dataset = datasetOf(rows, prompt);
  /** In the order that they reached the file. */
  const results: { index: number; line: number }[] = [];
  const held = new Set<number>();
  const file: Pick<BatchFile, keyof BatchFile> = {
    written: 0,
    waitingCharacters: 0,
    add(finished) {
      for (const { row: { line }, result: { index } } of finished) {
        results.push({ index, line });
        held.add(index);
      }
      while (held.has(this.written)) this.written++;
    },
    has: (index) => held.has(index),
    waiting: () => [],
    close() {},
  };
  const batch = { rows: 0, redealt: 0 };
  const stage = world.start({ kind: "batch", concurrency }, undefined, (ledger) =>
    new BatchDealer({
      fleet: world.fleet,
      ledger,
      supply: new RowSupply(dataset, world.state, false),
      file: file as BatchFile,
      concurrency,
      batch,
      onError: assert.ifError,
    }));
  return { ...stage, dataset, file, results, batch };
}
