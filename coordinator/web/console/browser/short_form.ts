/// <reference lib="dom" />
import { counted } from "../../../../shared/text.ts";
import type { ListedAgent } from "../../../fleet/roll_call.ts";
import { callApi, explanationOf, type PlanProblem, type ServiceFacts } from "./api.ts";
import { byId, el, fill } from "./elements.ts";

/** Each field of `POST /api/plans`, and the keys that it sets in the plan. */
const FIELD_KEYS: Readonly<Record<string, RegExp>> = {
  url: /^server\.base_url/,
  model: /^server\.model_name/,
  api: /^api\b/,
  rate: /^load\.stages.*\.rate/,
  concurrency: /^load\.stages.*\.concurrency_level/,
  duration: /^load\.stages.*\.duration/,
  input_tokens: /^data\.input_distribution/,
  output_tokens: /^data\.output_distribution/,
  regions: /^fleet\.regions|\.shares/,
  label: /^label/,
  repeats: /^experiment\.repeats/,
};

function inputOf(name: string): HTMLInputElement {
  return byId<HTMLInputElement>(name);
}

function filledIn(inputs: readonly HTMLInputElement[]): HTMLInputElement[] {
  return inputs.filter((input) => input.value?.trim() && !input.closest("[hidden]"));
}

/** The body of `POST /api/plans`. */
export function formValues(): object {
  const fields = filledIn(Object.keys(FIELD_KEYS).map(inputOf));
  const shares = filledIn(Array.from(byId("shares").querySelectorAll("input")))
    .map(({ dataset, value }) => [dataset.region, value.trim()]);
  return {
    ...Object.fromEntries(fields.map(({ id, value }) => [id, value.trim()])),
    ...shares.length > 0 && { regions: Object.fromEntries(shares) },
  };
}

export function fieldOf({ key }: PlanProblem): string | undefined {
  return Object.keys(FIELD_KEYS).find((name) => name === key || FIELD_KEYS[name]!.test(key ?? ""));
}

/** The form's user has not seen the plan's key that a message begins with. */
export function fieldMessage({ message }: PlanProblem): string {
  return message.replace(/^\w+[.[]\S* must /, "Must ");
}

/** Marks the fields that have problems, and no others. */
export function markFields(problems: readonly PlanProblem[]): void {
  for (const name of Object.keys(FIELD_KEYS)) {
    const own = problems.filter((problem) => fieldOf(problem) === name);
    fill(byId(`${name}-problem`), [...new Set(own.map(fieldMessage))].join(" "));
    byId(name).ariaInvalid = String(own.length > 0);
  }
}

function showFieldsThatApply(): void {
  for (const name of ["rate", "concurrency"]) {
    inputOf(name).parentElement!.hidden = inputOf("kind").value !== name;
  }
  const { dataset } = byId<HTMLSelectElement>("api").selectedOptions[0]!;
  inputOf("output_tokens").parentElement!.hidden = dataset.generates === "false";
}

function shareRow([region, agents]: [string | null, ListedAgent[]], at: number): HTMLElement {
  const id = `share-${at}`;
  return el("div.row", {}, [
    el(
      "label",
      { for: id },
      el("b", {}, region),
      el("span.note", {}, ` ${counted(agents.length, "agent")}`),
    ),
    el("input", { id, "data-region": region!, inputmode: "decimal", placeholder: "Share" }),
  ]);
}

async function showServiceFacts(): Promise<void> {
  const { broker, allowed_targets } = await callApi<ServiceFacts>("/service");
  const targets = ["localhost", ...allowed_targets].join(", ");
  fill(byId("url-hint"), `This coordinator may send load to: ${targets}.`);
  const agents = (await callApi<ListedAgent[]>("/agents")).filter(({ region }) => region !== null);
  fill(byId("shares"), [...Map.groupBy(agents, ({ region }) => region)].map(shareRow));
  const withoutAgents = broker
    ? "No agent is at the broker. A run needs at least one."
    : "This coordinator has no broker, so the load comes from its own machine.";
  fill(
    byId("regions-hint"),
    agents.length === 0 ? withoutAgents : "Leave these empty to use every agent, or give each " +
      "region that is to take part its share of the load, such as 1 and 3.",
  );
}

byId("kind").onchange = byId("api").onchange = showFieldsThatApply;
showFieldsThatApply();
showServiceFacts().catch((error) => fill(byId("regions-hint"), explanationOf(error)));
