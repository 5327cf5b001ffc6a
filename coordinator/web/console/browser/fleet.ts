/// <reference lib="dom" />
import { counted } from "../../../../shared/text.ts";
import type { ListedAgent } from "../../../fleet/roll_call.ts";
import { keepingPlace } from "../../../page/browser/patch.ts";
import { poll } from "../../../page/browser/poll.ts";
import { callApi, explanationOf, type ServiceFacts } from "./api.ts";
import { badgeOf, byId, type Child, el, emptyState, noteOf, redraw } from "./elements.ts";

const STATE_TONES = { free: "good", busy: "mark", incompatible: "bad" } as const;
/** The coordinator waits 3 s for agents to answer. */
const FLEET_POLLING = { everyMs: 2000, lateMs: 8000 };

function agentRow({ id, state, weight, version }: ListedAgent): HTMLElement {
  return el("tr", { "data-key": id }, [
    el("th", { scope: "row" }, id),
    el("td", {}, badgeOf(state, STATE_TONES[state])),
    el("td", {}, version ?? "–"),
    el("td.figure", {}, String(weight ?? "–")),
  ]);
}

function regionSection(region: string | null, agents: readonly ListedAgent[]): HTMLElement {
  const free = agents.filter(({ state }) => state === "free").length;
  const about = region === null
    ? "These agents speak another protocol and cannot take part. Give them the coordinator's version."
    : `${counted(agents.length, "agent")}, ${free} free`;
  const head = [
    ["Agent", "State", "Version"].map((title) => el("th", { scope: "col" }, title)),
    el("th.figure", { scope: "col" }, "Weight"),
  ];
  const table = el("table", {}, [
    el("thead", {}, el("tr", {}, head)),
    el("tbody", {}, agents.map(agentRow)),
  ]);
  return el("section", { "data-key": JSON.stringify(region) }, [
    el("h2", {}, region ?? "Incompatible"),
    noteOf(about),
    el("div.card.sheet", {}, table),
  ]);
}

function adviceCard(title: string, advice: string, command: string): HTMLElement {
  return el("div.card", {}, emptyState(title, noteOf(advice), el("pre.command", {}, command)));
}

function fleetOf(agents: readonly ListedAgent[], { version }: ServiceFacts): Child {
  if (agents.length === 0) {
    return adviceCard(
      "No agent is at the broker",
      "Start one on each machine that is to send load. It appears here within seconds.",
      "tokenfleet agent --nats BROKER_URL --region NAME",
    );
  }
  const regions = [...Map.groupBy(agents, ({ region }) => region)]
    .sort(([a], [b]) => (a ?? "").localeCompare(b ?? ""));
  const named = regions.filter(([region]) => region !== null).length;
  return [
    noteOf(
      `${counted(agents.length, "agent")} in ${counted(named, "region")}. `,
      `The coordinator's version is ${version}.`,
    ),
    regions.map(([region, own]) => regionSection(region, own)),
  ];
}

function showFleet(content: Child): void {
  keepingPlace(() => redraw(byId("fleet"), content));
}

callApi<ServiceFacts>("/service").then((facts) => {
  if (facts.broker) {
    const show = (agents: ListedAgent[]): void => showFleet(fleetOf(agents, facts));
    return void poll(() => "/api/agents", show, FLEET_POLLING);
  }
  showFleet(adviceCard(
    "This coordinator has no broker",
    "Each run starts its own agents on the coordinator's machine, and they end with the run. " +
      "To send load from other machines and regions, start the coordinator with a NATS broker.",
    "tokenfleet serve --nats BROKER_URL",
  ));
}, (error) => showFleet(el("p.problem", {}, explanationOf(error))));
