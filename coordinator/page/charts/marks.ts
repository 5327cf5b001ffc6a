import { stepAt } from "../../judge/conclusions/capacity.ts";
import { kneeOf } from "../../judge/conclusions/knee.ts";
import type { Report } from "../../report/schema.ts";

/** A word for each stage that the charts and the table single out, by its index. */
export type Marks = ReadonlyMap<number, string>;

export function marksOf(report: Report): Marks {
  const { search, stages } = report;
  const index = search ? stepAt(stages, search)?.index : kneeOf(report)?.stage;
  return new Map(typeof index === "number" ? [[index, search ? "result" : "knee"]] : []);
}
