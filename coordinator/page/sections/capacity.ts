import { answerOf } from "../../judge/answers/answer.ts";
import type { Concluded } from "../../judge/conclusions/conclusion.ts";
import { goodputText } from "../../judge/conclusions/findings.ts";
import { formatNumber, formatShare } from "../../report/numbers.ts";
import { ratesOf, type Statistics } from "../../report/results_schema.ts";
import type { Cost } from "../../report/schema.ts";
import { type Content, type Markup, markup } from "../elements/markup.ts";
import { percentile } from "./tables.ts";

const SO_FAR = { stage: null, title: "So far", detail: "" };

function tilesOf(results: Statistics & { cost: Cost }): [label: string, value: Content][] {
  const { ttft, tpot, request_latency, good, cost } = results;
  const rates = ratesOf(results);
  const pools = results.tokens.output === null;
  const all: Record<string, Content> = {
    "Requests/s": formatNumber(rates.requests_per_sec),
    "Inputs/s": pools ? formatNumber(results.inputs_per_sec) : null,
    "Input tokens/s": pools ? formatNumber(rates.input_tokens_per_sec) : null,
    "Output tokens/s": pools ? null : formatNumber(rates.output_tokens_per_sec),
    "TTFT p99": ttft && percentile(ttft, 99),
    "TPOT p50": tpot && percentile(tpot, 50),
    "Latency p99": percentile(request_latency, 99),
    "Errors": formatShare(results.error_rate),
    "Goodput": good && goodputText(results),
    [pools ? "Cost/M input" : "Cost/M output"]: cost &&
      formatNumber(pools ? cost.per_million_input_tokens : cost.per_million_output_tokens),
  };
  return Object.entries(all).flatMap(([label, value]) => value === null ? [] : [[label, value]]);
}

/** What the deployment can take. */
export function capacity(report: Concluded, live: boolean): Markup {
  const { stage, title, detail } = live ? SO_FAR : report.conclusion.capacity;
  const best = report.stages.find(({ index }) => index === stage);
  const scope = !best && " These figures are over all stages but warm-ups.";
  const tiles = tilesOf(best ?? report.summary).map(([label, value]) =>
    markup`<div class="card"><dt>${label}</dt><dd>${value}</dd></div>`
  );
  const sweep = report.sweep && ` ${answerOf(report).sweep}`;
  return markup`<h2>${title}</h2><p class="note">${detail}${sweep}${scope}</p><dl class="tiles">${tiles}</dl>`;
}
