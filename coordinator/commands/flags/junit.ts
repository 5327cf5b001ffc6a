import type { Command } from "commander";
import { EXIT, messageOf, UserError } from "../../../shared/errors.ts";
import { junitXml, type TestSuite } from "../../formats/junit.ts";
import { suiteOf, verdictCase } from "../../formats/run_junit.ts";
import { userPath } from "../../plan/paths.ts";
import type { Report } from "../../report/schema.ts";
import { namedFile } from "../../store/named_file.ts";

/** Takes each run's report as it ends, or the ending of a run that left none. */
export type OnVerdict = (name: string, run: Report | Pick<Report, "exit_code" | "verdict">) => void;

export function addJunitFlag(command: Command, remark: string = ""): Command {
  return command.option("--junit <FILE>", `write the verdict and thresholds as JUnit XML${remark}`);
}

/** The file is written however the work ends, so that a CI system never reads an earlier one. */
export async function withJunit(
  command: Command,
  work: (onVerdict: OnVerdict) => Promise<number>,
): Promise<number> {
  const path: string | undefined = command.getOptionValue("junit");
  if (path === undefined) return await work(() => {});
  const write = await namedFile("--junit", userPath(path));
  const suites: TestSuite[] = [];
  const exits = new Set<number>([EXIT.ok]);
  const onVerdict: OnVerdict = (name, run) => {
    exits.add(run.exit_code);
    suites.push(
      "format" in run
        ? suiteOf(run, name)
        : { name, cases: [verdictCase(run.exit_code, run.verdict)] },
    );
  };
  try {
    const exit_code = await work(onVerdict);
    if (!exits.has(exit_code)) onVerdict("command", { exit_code, verdict: `Exit ${exit_code}.` });
    return exit_code;
  } catch (error) {
    const verdict = error instanceof UserError ? messageOf(error) : "tokenfleet itself failed.";
    onVerdict("command", { exit_code: EXIT.couldNotRun, verdict });
    throw error;
  } finally {
    await write(junitXml(suites));
  }
}
