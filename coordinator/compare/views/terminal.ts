import type { Warning } from "../../../shared/warning.ts";
import type { Comparison } from "../compare.ts";
import type { Comparisons } from "../compare_stored.ts";
import { blocksOf, type ChangeRow, outcomeOf, sidesText } from "../words.ts";
import { labelled, page, type Screen, table } from "../../terminal/layout.ts";

function warningLines(warnings: readonly Warning[], screen: Screen): string[] {
  return warnings.flatMap(({ message }) => labelled(screen, "Warning ", message, "doubtful"));
}

/** Among several comparisons, each shows only what changed. */
function blocks(comparison: Comparison, isAlone: boolean, screen: Screen): string[][] {
  const isShown = (row: ChangeRow): boolean => isAlone ? !row.isDetail : row.isNews;
  const tables = blocksOf(comparison).flatMap(({ title, rows }) => {
    const shown = rows.filter(isShown)
      .map(({ cells, tone }) => ({ cells, tone: tone === "plain" ? "dim" as const : tone }));
    return shown.length > 0 ? [table(screen, [title, "A", "B", "Change", ""], shown)] : [];
  });
  const nothing = tables.length === 0 ? " No figure differs beyond noise." : "";
  return [
    labelled(screen, "", sidesText(comparison) + nothing),
    ...tables,
    warningLines(comparison.warnings, screen),
  ];
}

/** What `compare` prints, without a final line break. The outcome is last, where the eye lands. */
export function renderComparisons(all: Comparisons, screen: Screen): string {
  const { word, tone, sentence } = outcomeOf(all);
  return page([
    ...all.comparisons.flatMap((one) => blocks(one, all.comparisons.length === 1, screen)),
    warningLines(all.warnings, screen),
    labelled(screen, word ? `${word}  ` : "", sentence, tone === "plain" ? undefined : tone),
  ]);
}
