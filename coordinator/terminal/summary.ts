import { EXIT } from "../../shared/errors.ts";
import { clip, counted } from "../../shared/text.ts";
import { answerOf } from "../judge/answers/answer.ts";
import { errorCauses } from "../judge/answers/errors.ts";
import { type Concluded, concluded, leadingResults } from "../judge/conclusions/conclusion.ts";
import {
  goodputText,
  requestsFinding,
  thresholdFindings,
  workloadsWithoutGoodput,
} from "../judge/conclusions/findings.ts";
import { sessionsText } from "../judge/conclusions/session_findings.ts";
import { cacheText, turnsText } from "../report/cache.ts";
import { mediaText } from "../report/media.ts";
import {
  formatDuration,
  formatNames,
  formatNumber,
  formatShape,
  formatShare,
  formatStages,
} from "../report/numbers.ts";
import type { Statistics } from "../report/results_schema.ts";
import { formatFleet, leadingServers, modelsOf } from "../report/roster.ts";
import { failoverText } from "../report/routes.ts";
import type { Cost, Report } from "../report/schema.ts";
import { traceLabel, traceText } from "../report/traces.ts";
import { usersText } from "../report/users.ts";
import { resumeGapSeconds } from "../results/time/resume_gaps.ts";
import { exemplarLines } from "./exemplars.ts";
import { fit, page, type Screen } from "./layout.ts";
import { serviceLines } from "./service.ts";
import { LABEL_WIDTH, type Line, more, render, toneOf } from "./summary_lines.ts";
import { MAX_REPLICAS, summaryTables } from "./summary_tables.ts";

// What does not fit is in the report's files.
const SCREEN_LINES = 24;
const MAX_ERRORS = 4;
const MAX_WARNINGS = 8;
const MAX_MESSAGE_LENGTH = 400;

function verdict({ conclusion: { word, tone }, verdict, exit_code }: Concluded): Line {
  const exit = exit_code === EXIT.ok ? "" : ` (exit ${exit_code})`;
  return [`${word.toUpperCase()} `, verdict + exit, toneOf(tone)];
}

function answer(report: Concluded): Line[] {
  const { headline, sizing, sweep, notRun, stage: index } = answerOf(report);
  const stage = report.stages.find((one) => one.index === index);
  const speeds = stage?.tokens_per_sec_per_gpu && [
    `${formatNumber(stage.tokens_per_sec_per_gpu)} output tokens/s a GPU`,
    stage.tokens_per_sec_per_user && `${formatNumber(stage.tokens_per_sec_per_user.p50)} a user`,
    `at ${formatShape(stage.shape)}`,
  ].filter(Boolean).join(", ");
  const all: Record<string, string | null> = {
    // Where nothing succeeded, the verdict and the errors are all there is to say.
    Answer: report.summary.requests.succeeded > 0 || report.search ? headline : null,
    Sizing: sizing,
    "Per GPU": speeds || null,
    Sweep: sweep,
    "Not run": notRun,
  };
  return Object.entries(all).flatMap(([label, text]) => text ? [[label, text, "bold"]] : []);
}

function setting({ servers, workloads, agents, stages, plan, resumes }: Report): Line {
  const ends = stages.map(({ end, spans, start }) => end ?? spans.requests?.last ?? start);
  const unstamped = agents.filter(({ timestamps }) => timestamps === "user").length;
  const dialects = new Set(leadingServers({ servers, workloads }).map(({ dialect }) => dialect));
  const parts = [
    plan.label && fit(plan.label, 36),
    servers[0] &&
    `${fit(modelsOf({ servers, workloads }).join(", "), 36)} on ${[...dialects].join(", ")}`,
    formatFleet(agents),
    // Kernel timestamps are the default, so only the others are mentioned.
    unstamped > 0 && `user timestamps${unstamped < agents.length ? ` on ${unstamped}` : ""}`,
    ends.length > 0 && formatDuration(Math.max(...ends) - resumeGapSeconds({ stages, resumes })),
  ];
  return ["Run", parts.filter(Boolean).join(", ")];
}

function counts(report: Concluded): Line[] {
  const { tokens, ...summary } = report.summary;
  const fates: Line = ["Requests", requestsFinding(report, false).text];
  if (summary.input_tokens === null) return [fates];
  const { count, mean } = summary.input_tokens;
  const inputs: Line[] = summary.inputs
    ? [[
      "Inputs",
      `${formatNumber(summary.inputs)}; ${formatNumber(summary.inputs / count)} a request`,
    ]]
    : [];
  if (tokens.output === null) {
    const sizes = `${formatNumber(tokens.input)} in; ${formatNumber(mean)} a request`;
    return [fates, ...inputs, ["Tokens", sizes]];
  }
  const sizes = `${formatNumber(tokens.input)} in, ${formatNumber(tokens.output)} out; ` +
    `${formatNumber(mean)} and ${formatNumber(summary.output_tokens?.mean)} ` +
    "a request";
  return [fates, ["Tokens", sizes]];
}

function addresses(report: Report): Line[] {
  const all = Object.entries(report.replicas ?? {});
  if (all.length < 2 || report.plan.report.group_by_header) return [];
  const shown = all.slice(0, MAX_REPLICAS).map(([address, { requests: { planned, failed } }]) =>
    `${formatNumber(planned)} to ${address}${failed > 0 ? ` (${formatNumber(failed)} failed)` : ""}`
  );
  return [["Addresses", shown.join(", ")], ...more(all.length, MAX_REPLICAS, "replica")];
}

function costText(cost: NonNullable<Cost>, { tokens }: Statistics): string {
  if (tokens.output === null) return `${formatNumber(cost.per_million_tokens)} a million tokens`;
  return `${formatNumber(cost.per_million_output_tokens)} a million output tokens, ` +
    `${formatNumber(cost.per_million_tokens)} a million in and out`;
}

function resumesText({ resumes }: Concluded): string | null {
  if (resumes === undefined) return null;
  const stages = [...new Set(resumes.map(({ stage }) => stage))].map((index) => ({ index }));
  return `at ${formatStages(stages)}; the report before is ${resumes.at(-1)!.earlier_report}`;
}

function findings(report: Concluded): Line[] {
  const { search, batch } = report;
  const { results, step } = leadingResults(report);
  const { good, cost } = results;
  const unknown = good?.unknown ? `; ${formatNumber(good.unknown)} more could not be judged` : "";
  const at = step ? `, at ${formatShape(step.shape)}` : "";
  const unlimited = workloadsWithoutGoodput(report);
  const without = unlimited.length > 0
    ? `; without ${formatNames(unlimited)}, for lack of limits`
    : "";
  const all: Record<string, string | null> = {
    Sessions: sessionsText(report.summary),
    Turns: turnsText(report, report.summary),
    Cache: cacheText(report.summary, report.workloads),
    Media: mediaText(report.summary),
    Failover: failoverText(report),
    Users: usersText(report.summary),
    Goodput: good && `${goodputText(results)} of planned requests, ` +
        `${formatShare(good.share_of_successes)} of successes${at}${unknown}${without}`,
    // The steps of a search that found no rate have no cost that a deployment would have.
    Cost: cost && (step || !search) ? costText(cost, results) + at : null,
    Resumed: resumesText(report),
    Batch: batch &&
      `${counted(batch.rows, "row")} in ${batch.file}; ${formatNumber(batch.redealt)} dealt again`,
  };
  return Object.entries(all).flatMap(([label, text]) => text === null ? [] : [[label, text]]);
}

function thresholds(report: Concluded): Line[] {
  return thresholdFindings(report, false)
    .map(({ word, subject, text, tone }) => [`${word} `, `${subject} (${text})`, toneOf(tone)]);
}

function errors({ summary, stages }: Report, screen: Screen): Line[] {
  const causes = errorCauses({ stages });
  // When everything failed, the message is the result.
  const room = summary.requests.succeeded > 0 ? screen.columns - LABEL_WIDTH : MAX_MESSAGE_LENGTH;
  const shown = causes.slice(0, MAX_ERRORS).map(({ label, count, message, ...time }, at): Line => {
    const told = (when: string): string =>
      `${formatNumber(count)} × ${label}${when && ` ${when}`}` +
      (message === null ? "" : `: ${message}`);
    const text = told(time.when).length <= room ? told(time.when) : told(time.where);
    return [at === 0 ? "Errors" : "", fit(text, room), "bad"];
  });
  return [...shown, ...more(causes.length, MAX_ERRORS, "cause")];
}

function warnings({ warnings: all }: Report): Line[] {
  const shown = all.slice(0, MAX_WARNINGS)
    .map(({ message }): Line => ["Warning", clip(message, MAX_MESSAGE_LENGTH), "doubtful"]);
  return [...shown, ...more(all.length, MAX_WARNINGS, "warning")];
}

/** The closing table, without a final line break. */
export function renderSummary(stored: Report, screen: Screen): string {
  const report = concluded(stored);
  const head = render(screen, [
    verdict(report),
    ...answer(report),
    setting(report),
    ...(report.traces ?? []).map((trace): Line => [traceLabel(trace), traceText(trace)]),
    ...serviceLines(report),
    ...counts(report),
    ...addresses(report),
    ...findings(report),
  ]);
  const tables = summaryTables(report, screen);
  const foot = render(screen, [
    ...thresholds(report),
    ...errors(report, screen),
    ...exemplarLines(report),
    ...warnings(report),
  ]);
  const spaced = page([head, ...tables, foot]);
  // Where the screen gets full, their headings alone set the tables apart.
  return spaced.split("\n").length < SCREEN_LINES
    ? spaced
    : page([[...head, ...tables.flat()], foot]);
}
