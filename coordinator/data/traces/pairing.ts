import { packingOf } from "../../../shared/plan/pooling.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import { isPipe } from "../../io/files.ts";
import type { Dataset } from "../datasets/dataset.ts";
import type { Places } from "./trace_builder.ts";

const PUBLIC_CORPORA = ["shareGPT", "cnn_dailymail", "billsum_conversations", "infinity_instruct"];
const CHARACTERS_AT_ONCE = 2_000_000;

/** How many records a dataset has, usable or not. Counting stops once there are over `most`. */
async function countRecords(dataset: Dataset, most: number): Promise<number> {
  try {
    let taken = 0;
    while (taken + dataset.unusable.count <= most) {
      const { length } = await dataset.take(Math.min(1000, most + 1 - taken), CHARACTERS_AT_ONCE);
      if (length === 0) break;
      taken += length;
    }
    return taken + dataset.unusable.count;
  } finally {
    await dataset.close();
  }
}

/**
 * Whether the nth record of a dataset belongs to the nth of a trace in another file. It does not in
 * one that is too short, nor in a longer one that the plan only picks rows from, nor where
 * rows are regrouped into requests.
 */
export async function pairsWithTrace(
  plan: Plan,
  { records }: Places,
  openAgain: () => Promise<Dataset>,
): Promise<{ isPaired: boolean; warnings: Warning[] }> {
  if (packingOf(plan) !== undefined) return { isPaired: false, warnings: [] };
  const { data } = plan;
  const picks = PUBLIC_CORPORA.includes(data.type) ||
    data.input_distribution !== undefined ||
    (data.output_distribution !== undefined && constantOf(data.output_distribution) === null);
  if (data.path !== undefined && await isPipe(data.path)) return { isPaired: !picks, warnings: [] };
  const count = await countRecords(await openAgain(), records);
  if (count >= records) return { isPaired: count === records || !picks, warnings: [] };
  const message = `The dataset has ${counted(count, "row")} and the trace ${
    counted(records, "row")
  }, so a row has no time of its own: the usable ones are sent in turn.`;
  return { isPaired: false, warnings: [{ code: "trace_rows_unpaired", message }] };
}
