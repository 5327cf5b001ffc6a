/// <reference lib="dom" />
import { counted } from "../../../../shared/text.ts";
import type { Tone } from "../../../report/schema.ts";
import type { RunStatus } from "../../runs/shown_run.ts";
import { callApi, explanationOf, type PlanProblem, Refused, runAddress } from "./api.ts";
import { goToLine, markLines, offerPlan, planArea } from "./editor.ts";
import { byId, type Child, el, fill, noteOf } from "./elements.ts";
import { fieldMessage, fieldOf, formValues, markFields } from "./short_form.ts";
import { planRouteOf, sourceList } from "./sources.ts";

const keyInput = byId<HTMLInputElement>("key");
const outcome = byId("outcome");
/** While one action is under way, the buttons do nothing. */
let isBusy = false;

function setBusy(busy: boolean): void {
  isBusy = busy;
  for (const id of ["check", "start", "to-yaml", "load"]) byId(id).ariaDisabled = String(busy);
}

function tell(tone: Tone | "mark", title: string, ...content: Child[]): void {
  outcome.className = `card ${tone}`;
  fill(outcome, el("h2", {}, title), content);
}

function buttonFor(name: string, text: string, onclick: () => void): HTMLElement {
  return Object.assign(el(name, { type: "button" }, text), { onclick });
}

/** Where a problem is, if that is known, and how to get there. */
function placeOf(problem: PlanProblem, isYaml: boolean): HTMLElement | null {
  const [{ line }, name] = [problem, fieldOf(problem)];
  if (isYaml) return line ? buttonFor("button.link", `Line ${line}`, () => goToLine(line)) : null;
  if (name === undefined) return null;
  const label = document.querySelector(`label[for="${name}"], #${name}-title`)!.textContent!;
  return buttonFor("button.link", label, () => byId(name).focus());
}

function showProblems(problems: readonly PlanProblem[], isYaml: boolean): void {
  (isYaml ? markLines : markFields)(problems);
  const items = problems.map((problem) => {
    const place = placeOf(problem, isYaml);
    // A message about the whole text has a file's name for its subject.
    const message = place && !isYaml
      ? fieldMessage(problem)
      : problem.message.replace(/^(is|has) /, "The plan $&");
    return el("li", {}, place && [place, ": "], message);
  });
  tell("bad", `The plan has ${counted(problems.length, "problem")}`, el("ul", {}, items));
  outcome.querySelector("button")?.click();
}

/** Does one thing at a time. `work` gives true if it leaves the page, which then stays busy. */
async function act(doing: string, work: (isYaml: boolean) => Promise<true | void>): Promise<void> {
  if (isBusy) return;
  const isYaml = byId<HTMLInputElement>("as-yaml").checked;
  setBusy(true);
  markLines([]);
  markFields([]);
  tell("plain", doing);
  try {
    if (await work(isYaml)) return;
  } catch (error) {
    if (error instanceof Refused && error.problems.length > 0) showProblems(error.problems, isYaml);
    else tell("bad", "That did not work", el("p.lines", {}, explanationOf(error)));
  }
  setBusy(false);
  if (!document.activeElement?.closest('[aria-invalid="true"]')) {
    outcome.scrollIntoView({ block: "nearest" });
  }
}

async function planOfForm(): Promise<string> {
  const headers = { "content-type": "application/json" };
  const body = JSON.stringify(formValues());
  return (await callApi<{ plan: string }>("/plans", { method: "POST", headers, body })).plan;
}

/** The only place where the key leaves its field. */
async function submission(isYaml: boolean): Promise<RequestInit> {
  const key = keyInput.value.trim();
  if (/[^ -~]/.test(key)) {
    throw new Refused(400, { error: "The API key has a character that is not plain ASCII." });
  }
  const headers = { "content-type": "application/yaml", ...key && { "tokenfleet-api-key": key } };
  return { method: "POST", headers, body: isYaml ? planArea.value : await planOfForm() };
}

/** Null if a run is going. */
async function unlessTaken<Reply>(call: Promise<Reply>): Promise<Reply | null> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof Refused && error.status === 409) return null;
    throw error;
  }
}

async function check(isYaml: boolean): Promise<void> {
  const request = await submission(isYaml);
  const checked = await unlessTaken(callApi<{ ready: boolean; text: string }>("/check", request));
  if (checked === null) {
    await callApi("/check?offline=true", request);
    const why = "The server was not tried, because that would disturb the run that is going.";
    return tell("doubtful", "The plan is valid", noteOf(why));
  }
  const lines = checked.text.trimEnd().split("\n").map((line) => el("div", {}, line));
  const findings = el("pre", { tabindex: "0" }, lines);
  if (checked.ready) return tell("good", "Ready to run", findings);
  const keyAdvice = checked.text.includes("server.api_key") &&
    noteOf("Here, server.api_key is the API key field.");
  tell("doubtful", "Not ready to run", findings, keyAdvice);
}

async function start(isYaml: boolean, mayWait: boolean): Promise<true | void> {
  const request = await submission(isYaml);
  const starting = callApi<RunStatus>(mayWait ? "/runs?queue=true" : "/runs", request);
  const run = await (mayWait ? starting : unlessTaken(starting));
  if (run !== null) {
    location.assign(runAddress(run.id));
    return true;
  }
  const wait = buttonFor("button.primary", "Wait in the queue", () => {
    void act("Joining the queue…", (isYaml) => start(isYaml, true));
  });
  const why = "Runs take turns, because two at once would measure each other. " +
    "Yours can wait, and starts by itself when its turn comes.";
  tell("mark", "Another run is going", el("p", {}, why), el("p", {}, wait));
  wait.focus();
}

function showInEditor(plan: string, ...remarks: Child[]): void {
  if (!offerPlan(plan)) return tell("plain", "Your YAML was kept");
  tell(
    "plain",
    "The plan is in the editor",
    noteOf("Change it as you like, then check or start it."),
    remarks,
  );
}

async function load(route: string): Promise<void> {
  const { plan, secrets = [] } = await callApi<{ plan: string; secrets?: string[] }>(route);
  const advice = `Secrets are not stored, so the plan lacks ${secrets.join(", ")}. ` +
    "Type the server's key into the API key field, and write any other secret into the plan.";
  showInEditor(plan, secrets.length > 0 && el("p", {}, advice));
}

byId("new").onsubmit = (event): void => {
  event.preventDefault();
  void act("Checking…", check);
};
byId("new").oninput = ({ target }): void => {
  if (target !== sourceList && outcome.matches(".good")) tell("plain", "Changed since the check");
};
byId("start").onclick = (): Promise<void> => act("Starting…", (isYaml) => start(isYaml, false));
byId("to-yaml").onclick = (): Promise<void> =>
  act("Writing the plan…", async () => showInEditor(await planOfForm()));
byId("load").onclick = (): void => {
  if (sourceList.value === "") sourceList.focus();
  else void act("Loading…", () => load(sourceList.value));
};
// The browser may keep the page as it is, for its Back button.
addEventListener("pagehide", () => keyInput.value = "");
addEventListener("pageshow", ({ persisted }) => {
  if (!persisted) return;
  setBusy(false);
  tell("plain", "Check before you start");
});

const pastRun = new URLSearchParams(location.search).get("from");
if (pastRun) void act("Loading…", () => load(planRouteOf(pastRun)));
