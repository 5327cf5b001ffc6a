import { join } from "node:path";
import { parsePlan } from "../../../coordinator/plan/load.ts";
import type { Report } from "../../../coordinator/report/schema.ts";
import { type CutRun, openCutRun } from "../../../coordinator/resume/cut_run.ts";
import { withoutPlanFile } from "../../../coordinator/resume/origin.ts";
import { Run } from "../../../coordinator/run/run.ts";
import { readReport } from "../../../coordinator/store/read.ts";
import { pause } from "../../../shared/clock.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { connectOneAgent, type Sent, standInForServers } from "../stand_ins/slot_services.ts";
import { useVirtualTime } from "../stand_ins/virtual_process.ts";

// Runs each plan of FOLDER/plans.json on virtual time: whole, then cut in stage 2, then resumed.

interface Try {
  report: Report;
  /** With the last stage that had begun. */
  sent: (Sent & { stage: number })[];
}
export type Observed = Record<string, Record<"whole" | "cut" | "resumed", Try>>;

const [folder = ""] = Deno.args;
const CUT_STAGE = 2;
const GAP_MS = 100_000;
const env = () => undefined;
let current: { run: Run; sent: Try["sent"]; isCut: boolean };
let agents = 0;

async function attempt(plan: Plan, isCut: boolean, cut?: CutRun): Promise<Try> {
  const connect = () => connectOneAgent(`agent-${++agents}`);
  const { run, sent } = current = {
    run: new Run(plan, { connect, cwd: folder, env, cut }),
    sent: [],
    isCut,
  };
  const report = await readReport((await run.execute()).folder);
  await pause(GAP_MS);
  return { report, sent };
}

function onLoad(request: Sent) {
  const { run, sent, isCut } = current;
  const { stages } = run.record();
  sent.push({ ...request, stage: stages.length - 1 });
  const hasEnded = stages.slice(0, CUT_STAGE).every(({ end }) => end !== null);
  const isDue = sent.filter(({ stage }) => stage === CUT_STAGE).length >= 3;
  if (isCut && hasEnded && isDue) run.interrupt("SIGINT");
}

async function main() {
  const isLoad = () => /^null$|saturation|Warming/.test(String(current.run.record().activity));
  standInForServers(folder, isLoad, onLoad);
  const plans = JSON.parse(Deno.readTextFileSync(join(folder, "plans.json")));
  const observed: Observed = {};
  for (const [name, written] of Object.entries<object>(plans)) {
    const planIn = (path: string) =>
      parsePlan({ ...written, storage: { local_storage: { path } } }, { name, env, cwd: folder });
    const whole = await attempt(planIn(`${name}-whole`), false);
    const cut = await attempt(planIn(name), true);
    await using held = await openCutRun(join(folder, name));
    const resumed = await attempt(withoutPlanFile(held.plan, name, env), false, held);
    observed[name] = { whole, cut, resumed };
  }
  Deno.writeTextFileSync(join(folder, "observed.json"), JSON.stringify(observed));
  Deno.exit(0);
}

useVirtualTime();
Deno.exitCode = 1;
main();
