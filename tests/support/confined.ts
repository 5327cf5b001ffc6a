import type { Limits } from "../../coordinator/web/service/confine.ts";
import { plansOf, readSubmitted } from "../../coordinator/web/service/submitted.ts";

/** The plan that `serve` would run for this text. */
export async function confinedPlan(text: string, folder: string, limits: Limits) {
  return plansOf(await readSubmitted({ text }, folder, limits))[0]!;
}
