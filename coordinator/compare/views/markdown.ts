import type { Warning } from "../../../shared/warning.ts";
import {
  markdownDocument,
  markdownList,
  markdownTable,
  markdownText,
} from "../../formats/markdown.ts";
import type { Comparison } from "../compare.ts";
import type { Comparisons } from "../compare_stored.ts";
import { blocksOf, type ChangeRow, outcomeOf, sidesText } from "../words.ts";

function warningList(warnings: readonly Warning[]): string {
  return markdownList(warnings.map(({ message }) => `Warning: ${message}`));
}

function tables(comparison: Comparison, isShown: (row: ChangeRow) => boolean): string[] {
  return blocksOf(comparison).flatMap(({ title, rows }) => {
    const cells = rows.filter(isShown).map((row) => row.cells);
    const headings = [title, "A", "B", "Change", "Finding"];
    return cells.length > 0 ? markdownTable(headings, cells, ["Finding"]) : [];
  });
}

/** For a pull request: what changed is in view, and the rest is folded away. */
export function comparisonMarkdown(all: Comparisons): string {
  const { word, sentence } = outcomeOf(all);
  return markdownDocument([
    `# tokenfleet compare${word ? `: ${word}` : ""}`,
    markdownText(sentence),
    warningList(all.warnings),
    ...all.comparisons.flatMap((comparison) => [
      `## ${markdownText(`${comparison.names.b} against ${comparison.names.a}`)}`,
      markdownText(sidesText(comparison)),
      warningList(comparison.warnings),
      ...tables(comparison, (row) => row.isNews),
      "<details><summary>The other figures</summary>",
      ...tables(comparison, (row) => !row.isNews && !row.isDetail),
      "</details>",
    ]),
  ]);
}
