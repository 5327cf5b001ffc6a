// The preflight of every cell of an experiment.
import { UserError } from "../../shared/errors.ts";
import { counted, printable } from "../../shared/text.ts";
import type { ExperimentPlan } from "../experiments/plan/expand.ts";
import { sizeText } from "../experiments/plan/size.ts";
import { openEveryFile, warningsBefore } from "../experiments/run/preflight.ts";
import { SharedFleet } from "../experiments/run/shared_fleet.ts";
import { renderCheck, unconfirmed } from "../terminal/check.ts";
import type { Screen } from "../terminal/layout.ts";
import { type Line, render } from "../terminal/summary_lines.ts";
import { type CheckOptions, tryPlan } from "./plan.ts";

/** The experiment's size and its warnings, below any other lines. */
export function renderOutline(planned: ExperimentPlan, screen: Screen, above: Line[] = []): string {
  const warnings = warningsBefore(planned)
    .map(({ message }): Line => ["Warning", message, "doubtful"]);
  return render(screen, [...above, ["Planned", sizeText(planned)], ...warnings]).join("\n");
}

/** What can be said without opening a file or contacting anything. */
export function renderValidExperiment(planned: ExperimentPlan, screen: Screen): string {
  const cells = planned.cells.map(({ name }): Line => ["Cell", name]);
  return `${renderOutline(planned, screen, cells)}\n` +
    "The plan is valid. Its data files and servers were not checked.";
}

/** Returns whether every cell is ready to run. The first that is ready is shown in full. */
export async function checkCells(planned: ExperimentPlan, options: CheckOptions): Promise<boolean> {
  const [{ cells }, { screen, print }] = [planned, options];
  await openEveryFile(planned, options);

  await using fleet = new SharedFleet(options.connect, cells);
  const lines: Line[] = [];
  let isShown = false;
  for (const { name, plan } of cells) {
    try {
      const { record, checked } = await tryPlan(plan, { ...options, connect: fleet.connect });
      const [doubt] = unconfirmed(record);
      lines.push(doubt ? ["Not ready", `${name}: ${doubt}`, "bad"] : ["Ready", name, "good"]);
      if (doubt || isShown) continue;
      isShown = true;
      print(printable(`The cell ${name}:`));
      print(`${renderCheck(record, checked, screen, false)}\n`);
    } catch (error) {
      options.signal.throwIfAborted();
      if (!(error instanceof UserError)) throw error;
      lines.push(["Not ready", `${name}: ${error.message}`, "bad"]);
    }
  }
  const unready = lines.filter(([, , tone]) => tone === "bad").length;
  print(renderOutline(planned, screen, lines));
  print(
    unready === 0
      ? "The experiment is ready to run. No load was sent."
      : `The plan is valid, but ${unready} of ${counted(cells.length, "cell")} cannot run now.`,
  );
  return unready === 0;
}
