import { redactPlan } from "../../shared/plan/safety/secrets.ts";
import type { Plan } from "../../shared/plan/schema.ts";
import { goodputLimits } from "../../shared/plan/traits.ts";
import type { Warning } from "../../shared/warning.ts";
import type { Member } from "../fleet/member.ts";
import type { AgentRecord, WorkloadFindings, WorkloadRecord } from "./record.ts";

export type Writable<Value> = { -readonly [Key in keyof Value]: Value[Key] };

/** Where the work for one workload tells what it does and finds. In a plain run, the run's state. */
export interface WorkloadState {
  /** Its name in a mix, which every call and order for it carries. */
  readonly workload?: string;
  /** Without secrets. */
  readonly plan: Plan;
  readonly findings: Writable<WorkloadFindings>;
  activity: string | null;
  revisePlan(plan: Plan): void;
  withoutSecrets(text: string): string;
  warn(...warnings: readonly Warning[]): void;
  event(type: string, message: string, agent?: string | null): void;
  setReadiness(member: Member, readiness: AgentRecord["readiness"]): void;
}

interface Run extends WorkloadState {
  warnOf(workload: string, warnings: readonly Warning[]): void;
}

export function noFindings(): WorkloadFindings {
  return { servers: [], routes: [], tokenizer: null, dataset: null, traces: [] };
}

export function aboutWorkloads(names: readonly string[], text: string): string {
  return `Workload${names.length > 1 ? "s" : ""} ${names.join(", ")}: ${text}`;
}

/** One workload of a mix. It keeps its findings apart, and puts its name to all that it says. */
export class NamedWorkloadState implements WorkloadState {
  readonly findings: Writable<WorkloadFindings> = noFindings();
  plan: Plan;

  readonly #run: Run;
  readonly #share: number;
  readonly #goodputLimits: WorkloadRecord["goodputLimits"];

  constructor(run: Run, readonly workload: string, share: number, plan: Plan) {
    this.#run = run;
    this.#share = share;
    this.#goodputLimits = goodputLimits(plan);
    this.plan = redactPlan(plan);
  }

  get activity(): string | null {
    return this.#run.activity;
  }

  set activity(text: string | null) {
    this.#run.activity = text && aboutWorkloads([this.workload], text);
  }

  revisePlan(plan: Plan): void {
    this.plan = redactPlan(plan);
  }

  withoutSecrets(text: string): string {
    return this.#run.withoutSecrets(text);
  }

  warn(...warnings: readonly Warning[]): void {
    this.#run.warnOf(this.workload, warnings);
  }

  event(type: string, message: string, agent: string | null = null): void {
    this.#run.event(type, aboutWorkloads([this.workload], message), agent);
  }

  setReadiness(member: Member, readiness: AgentRecord["readiness"]): void {
    this.#run.setReadiness(member, readiness);
  }

  record(): WorkloadRecord {
    const { workload: name, plan, findings } = this;
    return { name, share: this.#share, plan, goodputLimits: this.#goodputLimits, ...findings };
  }
}

function firstOfEach<Item>(items: readonly Item[], keyOf: (item: Item) => unknown): Item[] {
  return [...Map.groupBy(items, (item) => JSON.stringify(keyOf(item))).values()]
    .map(([first]) => first!);
}

/** What a mix's workloads have among them. A dataset or a trace belongs to one alone. */
export function commonFindings(workloads: readonly WorkloadRecord[]): WorkloadFindings {
  const [tokenizer, ...others] = firstOfEach(
    workloads.map(({ tokenizer }) => tokenizer),
    (found) => found?.fingerprint.sha256,
  );
  return {
    ...noFindings(),
    servers: firstOfEach(
      workloads.flatMap(({ servers }) => servers),
      ({ baseUrl, info }) => [baseUrl, info.model],
    ),
    routes: firstOfEach(workloads.flatMap(({ routes }) => routes), ({ region }) => region),
    tokenizer: others.length === 0 ? tokenizer! : null,
  };
}
