// Which requests of a Weka trace wait for which, and for how long. Times are in seconds.
import { BadRecord } from "../../records/source_record.ts";
import { isAgent, type WekaAgent, type WekaRequest } from "./weka_trace.ts";

/** Some traces round `t` to whole seconds, so a smaller overlap is none. */
const ROUNDING = 1;
/** Far above any recorded agent. Each step looks at every open branch, and may wait for them all. */
const MOST_SIDE_BY_SIDE = 1000;
const MOST_LINKS = 1_000_000;

export interface WekaCall {
  readonly request: WekaRequest;
  readonly agent: WekaAgent;
  readonly turn: number;
  readonly start: number;
  readonly end: number;
  readonly parents: readonly WekaCall[];
  /** After the last parent's end: by the times, and by `think_time`. */
  readonly gap: number;
  readonly thought: number;
}

/** A request or a whole sub-agent that nothing has waited for yet. */
interface Branch {
  readonly end: number;
  readonly lastCalls: readonly WekaCall[];
}

function lastEnd(branches: readonly { end: number }[], otherwise: number): number {
  return branches.reduce((last, { end }) => Math.max(last, end), branches[0]?.end ?? otherwise);
}

/** Whether times count from each sub-agent's start, as a time before that start shows. */
function countsFromSubAgents({ steps }: WekaAgent): boolean {
  return steps.filter(isAgent).some((agent) => {
    const first = agent.steps[0]?.t ?? Infinity;
    return first < agent.t - ROUNDING || (first === 0 && agent.t > 0) || countsFromSubAgents(agent);
  });
}

type Step = WekaRequest | WekaAgent;

function byTime(one: Step, other: Step): number {
  return one.t - other.t;
}

/**
 * The recorder whose times count from each sub-agent gives one the time at which its result came
 * back. A `t` is taken for such an end if the duration fits between it and the reply before it.
 */
function atTheirStarts(steps: readonly Step[]): Step[] {
  let repliedAt = Infinity;
  return steps.map((step) => {
    if (!isAgent(step)) {
      repliedAt = step.t + (step.apiTime ?? 0);
      return step;
    }
    const start = step.t - (step.duration ?? 0);
    return start > repliedAt - ROUNDING
      ? { ...step, t: Math.min(step.t, Math.max(start, repliedAt)) }
      : step;
  });
}

class Graph {
  readonly calls: WekaCall[] = [];
  #links = 0;

  constructor(readonly isRelative: boolean, readonly origin: number) {}

  /** Adds an agent whose times count from `base`, and gives the calls that end it. */
  addAgent(agent: WekaAgent, base: number, spawners: readonly WekaCall[]): WekaCall[] {
    const recorded = agent.steps.toSorted(byTime);
    const steps = this.isRelative ? atTheirStarts(recorded).sort(byTime) : recorded;
    const requests = steps.filter((step): step is WekaRequest => !isAgent(step));
    let open: Branch[] = [];
    let previous: WekaCall | undefined;
    let turn = 0;
    for (const step of steps) {
      const start = base + step.t;
      const follows = previous !== undefined &&
        (isAgent(step) || start > previous.end - ROUNDING || (step.thinkTime ?? 0) > 0 ||
          continues(step, previous.request));
      const isOver = ({ end, lastCalls }: Branch): boolean =>
        lastCalls[0] === previous ? follows : end <= start + slack(step);
      const ended = open.filter(isOver).flatMap(({ lastCalls }) => lastCalls);
      // A request beside the previous one starts from where that one did.
      const awaited = new Set([...follows ? [previous!] : previous?.parents ?? spawners, ...ended]);
      const parents = withoutImplied(awaited);
      if ((this.#links += parents.length) > MOST_LINKS) {
        throw new BadRecord(`its requests wait for each other in over ${MOST_LINKS} pairs`);
      }
      let lastCalls: WekaCall[];
      if (isAgent(step)) lastCalls = this.addAgent(step, this.isRelative ? start : base, parents);
      else {
        const end = start + durationOf(step, requests[++turn]);
        const ready = lastEnd(parents, this.origin);
        // The think time runs from the agent's own last reply, and so spans its sub-agents.
        const spanned = follows ? ready - previous!.end : 0;
        const gap = Math.max(0, start - ready);
        const thought = step.thinkTime === null ? gap : Math.max(0, step.thinkTime - spanned);
        previous = { request: step, agent, turn, start, end, parents, gap, thought };
        this.calls.push(previous);
        lastCalls = [previous];
      }
      if (lastCalls.length === 0) continue;
      open = open.filter((branch) => !awaited.has(branch.lastCalls[0]!));
      open.push({ end: lastEnd(lastCalls, start), lastCalls });
      if (open.length > MOST_SIDE_BY_SIDE) {
        throw new BadRecord(
          `over ${MOST_SIDE_BY_SIDE} requests or sub-agents of one agent overlap at t = ${step.t}`,
        );
      }
    }
    return open.flatMap(({ lastCalls }) => lastCalls);
  }
}

/**
 * Drops the calls that another of them waits for. Otherwise each of many overlapping requests would
 * list all before it.
 */
function withoutImplied(calls: ReadonlySet<WekaCall>): WekaCall[] {
  const implied = new Set(calls.values().flatMap(({ parents }) => parents));
  return [...calls.difference(implied)];
}

/** How much later than its `t` a step may really have begun. */
function slack(step: Step): number {
  return !isAgent(step) && Number.isInteger(step.t) ? ROUNDING / 2 : 1e-6;
}

/** Whether a request has all of an earlier one's blocks and more, as a next turn does. */
function continues({ ids }: WekaRequest, { ids: earlier }: WekaRequest): boolean {
  return earlier.length > 0 && ids.length > earlier.length &&
    earlier.every((id, at) => id === ids[at]);
}

function durationOf(request: WekaRequest, next: WekaRequest | undefined): number {
  const implied = next && next.thinkTime !== null ? next.t - next.thinkTime - request.t : 0;
  return Math.max(0, request.apiTime ?? implied);
}

/** Every request, each after its parents. */
export function wekaCalls(main: WekaAgent): WekaCall[] {
  const origin = main.steps.reduce((first, { t }) => Math.min(first, t), Infinity);
  const graph = new Graph(countsFromSubAgents(main), origin);
  graph.addAgent(main, 0, []);
  return graph.calls;
}
