import { EXIT } from "../../shared/errors.ts";
import { concluded } from "../judge/conclusions/conclusion.ts";
import { thresholdFindings } from "../judge/conclusions/findings.ts";
import type { Report } from "../report/schema.ts";
import type { TestCase, TestSuite } from "./junit.ts";

/** A run's own case, which fails exactly when its command does. */
export function verdictCase(exitCode: number, message: string): TestCase {
  const trouble = exitCode === EXIT.thresholdMissed ? "failure" : "error";
  return { name: "verdict", outcome: exitCode === EXIT.ok ? "passed" : trouble, message };
}

/** The verdict, and a case for each threshold. One that could not be judged is never a pass. */
export function suiteOf(stored: Report, name: string): TestSuite {
  const report = concluded(stored);
  const { exit_code, verdict, thresholds, stages } = report;
  const outcomes = {
    met: "passed",
    missed: "failure",
    too_few_samples: "skipped",
    no_verdict: exit_code === EXIT.ok ? "skipped" : "error",
  } as const;
  const cases = thresholdFindings(report, false).map(({ subject, word, text }, at): TestCase => (
    { name: subject, outcome: outcomes[thresholds[at]!.outcome!], message: `${word}: ${text}.` }
  ));
  const seconds = stages.reduce((latest, { end }) => Math.max(latest, end ?? 0), 0);
  return { name, seconds, cases: [verdictCase(exit_code, verdict), ...cases] };
}
