// What the user is told of rows that cannot be sent.
import { InputError } from "../../../shared/errors.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import type { RowCounts } from "../../../shared/protocol/preparation.ts";
import { counted } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";

/** A length filter causes a warning once it has skipped this many rows for each that it kept. */
const ROWS_IN_VAIN = 1000;

/** Said early, since trying every row of a large file takes minutes. */
export function filterWarnings(
  dataset: string,
  { kept, filtered }: RowCounts,
  { data }: Plan,
): Warning[] {
  if (filtered < ROWS_IN_VAIN * (kept + 1)) return [];
  const filters = (["input_distribution", "output_distribution"] as const).flatMap((key) => {
    const range = data[key];
    const fixed = constantOf(range);
    if (range === undefined || (fixed !== null && key === "output_distribution")) return [];
    const lengths = fixed === null ? `${range.min} to ${range.max}` : `at least ${fixed}`;
    return `data.${key} (${lengths} tokens)`;
  });
  const message =
    `${kept === 0 ? "None" : `Only ${kept}`} of the first ${counted(kept + filtered, "row")} ` +
    `of ${dataset} met ${filters.join(" and ")}. Looking through the rest may take ` +
    "long: unless later rows differ, stop the run and widen the lengths.";
  return [{ code: "filter_rarely_met", message }];
}

/** `refusal` is why an agent could use some row not at all. */
export function nothingToSend(
  dataset: string,
  { filtered, dropped }: RowCounts,
  { data }: Plan,
  refusal: string | undefined,
): InputError {
  const remedy = data.truncation === "drop" ? " Set data.truncation to right." : "";
  const causes = [
    filtered > 0 &&
    `${counted(filtered, "row")} fell outside the lengths in data.input_distribution or ` +
      "output_distribution. Widen the lengths.",
    dropped > 0 && (refusal ?? `${counted(dropped, "row")} did not fit the context.${remedy}`),
  ].filter(Boolean);
  return new InputError([`${dataset}: no row can be sent.`, ...causes].join(" "));
}
