import { EXIT } from "../../../shared/errors.ts";
import { junitXml, type TestCase } from "../../formats/junit.ts";
import type { Comparisons } from "../compare_stored.ts";
import { blocksOf, type ChangeRow, outcomeOf } from "../words.ts";

type Unjudged = Extract<TestCase["outcome"], "error" | "skipped">;

function caseOf(block: string, { change, cells }: ChangeRow, unjudged: Unjudged): TestCase {
  const [name, a, b, percent, finding] = cells;
  const limit = change.limit === null ? "" : `; the limit is ${change.limit}%`;
  const isOpen = change.limit === null ? change.finding === "unknown" : change.undecided;
  return {
    name: `${block}: ${name}`,
    outcome: change.regression ? "failure" : isOpen ? unjudged : "passed",
    message: `From ${a} to ${b} (${percent}): ${finding}${limit}.`,
  };
}

/** A case for the outcome, and one for each figure that has a limit; without limits, for all. */
export function comparisonJunit(all: Comparisons): string {
  const unjudged = all.exit_code === EXIT.noVerdict ? "error" : "skipped";
  const { word, sentence } = outcomeOf(all);
  const warnings = [all, ...all.comparisons].flatMap((one) => one.warnings);
  const verdict: TestCase = {
    name: "outcome",
    outcome: all.regressions > 0 ? "failure" : all.conclusive ? "passed" : unjudged,
    message: [sentence, ...new Set(warnings.map(({ message }) => message))].join(" "),
  };
  return junitXml([
    { name: "compare", cases: [verdict] },
    ...all.comparisons.map((comparison) => ({
      name: `${comparison.names.b} against ${comparison.names.a}`,
      cases: blocksOf(comparison).flatMap(({ title, rows }) =>
        rows.filter(({ change }) => word === null || change.limit !== null)
          .map((row) => caseOf(title, row, unjudged))
      ),
    })),
  ]);
}
