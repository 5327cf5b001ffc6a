import { type Dataset, openDataset } from "../../coordinator/data/datasets/dataset.ts";
import { smallPlan } from "./plans.ts";

export function parquetFixture(name: string): string {
  return `${import.meta.dirname}/../fixtures/parquet/${name}.parquet`;
}

/** Opens the dataset of a plan with this `data` section. */
export function openData(
  data: object,
  api = "completion",
  env: Record<string, string> = {},
): Promise<Dataset> {
  const plan = smallPlan("http://127.0.0.1", {
    api: { type: api },
    data: { type: "file", ...data },
  });
  return openDataset(plan, { env: (name) => env[name] });
}

/** Every prompt, as completions get it. */
export async function promptsOf(data: object, env?: Record<string, string>): Promise<unknown[]> {
  const dataset = await openData(data, "completion", env);
  const rows = await dataset.take(Infinity, Infinity);
  // A fault after the first rows shows only now.
  await dataset.take(1, 1);
  return rows.map((row) => row.prompt);
}
