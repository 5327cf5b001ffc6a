import { GOODPUT_KEYS, metricNamed } from "../../../shared/metrics/catalog.ts";
import { isIdleStage, runsSessions } from "../../../shared/plan/load_section.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { conversationCount } from "../../../shared/plan/traits.ts";
import { sendsTextAsWritten } from "../../data/salt.ts";
import { isLevel } from "../../../shared/plan/values/search.ts";
import { minimumStageInterval } from "../../server_metrics/collector.ts";
import { hasSloHeader } from "./request_scopes.ts";
import { beside, nowhere, type Scope } from "./scope.ts";

/** What inference-perf saves when its user has set nothing. */
const THEIR_DEFAULTS = { workerConcurrency: 100, workerConnections: 2500 };

function isOpenLoop({ load }: Plan): boolean {
  return load.type !== "concurrent" && load.type !== "batch";
}

function hasAdapters({ load }: Plan): boolean {
  return load.lora_traffic_split !== undefined;
}

export const RUN_SCOPES: readonly Scope[] = [
  {
    keys: ["load.salt"],
    rule: "a file's prompts are sent as written, unless `data.cache_bust` is set",
    applies: (plan) =>
      !sendsTextAsWritten(plan) || plan.data.multimodal !== undefined ||
      plan.api.type === "rerank" ||
      // A session that is played again gets words of its own.
      runsSessions(plan.load),
  },
  {
    keys: ["load.stages"],
    rule: "`trace_replay` takes its arrivals from the trace",
    applies: ({ load }) => load.type !== "trace_replay",
    asksNothing: ({ isSaved }) => isSaved,
  },
  {
    keys: ["load.stages.*.rate", "load.stages.*.duration"],
    rule: "a `concurrent` stage that has both `rate` and `num_requests` runs by `num_requests` " +
      "alone, as in inference-perf",
    applies: (setting) => isOpenLoop(setting) || beside(setting, "rate") === undefined,
    asksNothing: ({ isSaved }) => isSaved,
  },
  ...(["min", "max"] as const).map((end): Scope => ({
    keys: [`load.search.${end}_rate`],
    rule: `\`${end}\` takes its place, and a level is bounded only by that`,
    applies: ({ load: { search } }) =>
      search === undefined || (search[end] === undefined && !isLevel(search.over)),
  })),
  {
    keys: ["load.drain"],
    rule: "only listed stages and a sweep's can follow on the clock, and it takes at least two",
    applies: ({ load }) => load.stages.length > 1 || load.sweep !== undefined,
  },
  {
    keys: ["load.interval"],
    rule: "only a load of several stages has pauses",
    applies: ({ load }) => load.stages.length > 1 || (load.sweep ?? load.search) !== undefined,
    asksNothing: ({ value }) => value === 0,
  },
  {
    keys: ["load.interval"],
    rule: "where Prometheus must tell stages apart, a pause lasts a little longer than its " +
      "`scrape_interval` at the least",
    applies: (plan) => plan.load.interval >= minimumStageInterval(plan),
    asksNothing: ({ value }) => value === 0,
  },
  {
    keys: ["load.stage_teardown_grace_seconds"],
    rule: "a batch waits for every reply, up to `load.request_timeout`",
    applies: ({ load }) => load.type !== "batch",
    asksNothing: ({ load }) => load.stage_teardown_grace_seconds >= load.request_timeout,
  },
  {
    keys: ["load.stage_teardown_grace_seconds"],
    rule: "a stage of sessions with no `duration` or `timeout` plays each of them to its end",
    applies: ({ load }) =>
      !runsSessions(load) || load.stages.length === 0 ||
      load.stages.some(({ duration, timeout }) => (duration ?? timeout) !== undefined),
    asksNothing: ({ load }) => load.stage_teardown_grace_seconds >= load.request_timeout,
  },
  {
    keys: ["load.worker_max_concurrency"],
    rule: "`concurrent` and `batch` loads keep their `concurrency_level` in flight",
    applies: isOpenLoop,
    asksNothing: ({ value }) => value === THEIR_DEFAULTS.workerConcurrency,
  },
  {
    keys: ["load.on_error"],
    rule:
      "only a closed loop's slot or a conversation waits, and an open loop's schedule never changes",
    applies: (plan) =>
      runsSessions(plan.load)
        ? plan.load.search?.over === "concurrent_sessions" ||
          plan.load.stages.some(({ session_rate }) => session_rate === undefined)
        : !isOpenLoop(plan) || conversationCount(plan) > 0,
  },
  {
    keys: ["load.think_time"],
    rule: "only the sessions of `trace_session_replay` have pauses to shape",
    applies: ({ load }) => runsSessions(load),
  },
  {
    keys: ["load.abandon.after_tokens", "load.abandon.after_seconds"],
    rule: "with a `share` of 0 no user hangs up",
    applies: ({ load }) => load.abandon?.share !== 0,
  },
  {
    keys: ["load.num_workers"],
    rule: "it counts local agents unless `fleet.agents` does, and otherwise only multiplies a " +
      "cap set by `worker_max_concurrency`",
    applies: (setting) =>
      (setting.isLocal && setting.fleet.agents === undefined) ||
      (isOpenLoop(setting) && setting.load.worker_max_concurrency !== undefined),
    asksNothing: ({ isSaved, fleet, value }) => isSaved || value === fleet.agents,
  },
  {
    keys: ["load.worker_max_tcp_connections"],
    rule: "each request in flight has its own connection",
    applies: nowhere,
    asksNothing: ({ value }) => value === THEIR_DEFAULTS.workerConnections,
  },
  {
    keys: ["circuit_breakers.*"],
    rule: "a breaker is off until `load.circuit_breakers` names it",
    applies: ({ load, circuit_breakers, path }) =>
      load.circuit_breakers.includes(circuit_breakers[Number(path[1])]!.name),
  },
  {
    keys: ["fleet.outage_seconds"],
    rule: "local agents need no broker, so it applies only with `--nats` or `--ssh`",
    applies: ({ isLocal }) => !isLocal,
  },
  {
    keys: ["fleet.wait_seconds"],
    rule: "without `fleet.agents`, a run at a broker takes the agents that answer at once",
    applies: ({ takesAll, fleet }) => !takesAll || Boolean(fleet.wake?.length),
  },
  {
    keys: ["fleet.regions.*.share", "load.stages.*.shares"],
    rule: "a lone region has the whole load",
    applies: ({ fleet }) => Object.keys(fleet.regions ?? {}).length > 1,
  },
  {
    keys: ["fleet.regions.*.share"],
    rule: "a stage's `shares` take its place",
    applies: ({ load: { stages } }) =>
      stages.length === 0 || stages.some((stage) => !stage.shares && !isIdleStage(stage)),
  },
  {
    keys: [
      "load.stages.*.shares",
      "load.stages.*.burstiness",
      "load.stages.*.concurrent_sessions",
      "load.stages.*.timeout",
    ],
    rule: "an idle stage sends nothing",
    applies: ({ load: { stages }, path }) => {
      const stage = stages[Number(path[2])];
      return stage === undefined || !isIdleStage(stage);
    },
  },
  {
    keys: ["fleet.wake_token"],
    rule: "it is sent only to the agents in `fleet.wake`",
    applies: ({ fleet }) => Boolean(fleet.wake?.length),
  },
  {
    keys: ["metrics.prometheus", "metrics.scrape"],
    rule: "the section is read only by the `metrics.type` of its name",
    applies: ({ metrics, path }) => metrics?.type === path[1],
  },
  {
    keys: ["report.prometheus"],
    rule: "there are server metrics only under `metrics.type` `prometheus` or `scrape`",
    applies: ({ metrics }) => (metrics?.type ?? "default") !== "default",
  },
  {
    keys: ["report.request_lifecycle.per_adapter", "report.request_lifecycle.per_adapter_stage"],
    rule: "there are adapters only under `load.lora_traffic_split`",
    applies: hasAdapters,
  },
  {
    keys: ["summary", "per_stage", "per_session"].map((key) => `report.session_lifecycle.${key}`),
    rule: "only `load.type: trace_session_replay` counts sessions",
    applies: ({ load }) => runsSessions(load),
  },
  {
    keys: ["report.request_lifecycle.percentiles"],
    rule:
      "only the summary, stage and adapter files of `report.request_lifecycle`, and the session files, hold them",
    applies(plan: Plan): boolean {
      const { summary, per_stage, per_adapter, per_adapter_stage } = plan.report.request_lifecycle;
      const { session_lifecycle: sessions = { summary: true, per_stage: true } } = plan.report;
      if (runsSessions(plan.load) && (sessions.summary || sessions.per_stage)) return true;
      return summary || per_stage || (hasAdapters(plan) && (per_adapter || per_adapter_stage));
    },
  },
  {
    keys: ["report.request_lifecycle.use_server_output_tokens"],
    rule: "the server's count is always used when it sends one",
    applies: nowhere,
    asksNothing: ({ isSaved }) => isSaved,
  },
  {
    keys: GOODPUT_KEYS.filter((key) => metricNamed(key)?.needs === "streaming")
      .map((key) => `report.goodput.constraints.${key}`),
    rule: "without `api.streaming` this time is not measured, so no request counts as good",
    applies: ({ api }) => api.streaming,
  },
  {
    keys: ["report.goodput.constraints.ttft", "report.goodput.constraints.tpot"],
    rule: "an SLO header in `api.headers` takes its place",
    applies: (setting) => !hasSloHeader(setting, setting.path[3] as "ttft" | "tpot"),
  },
  {
    keys: ["storage.local_storage"],
    rule: "a plan submitted over HTTP is given its folder by the service",
    applies: ({ isSubmitted }) => !isSubmitted,
  },
];
