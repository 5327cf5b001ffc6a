import type { Answer } from "../../judge/answers/answer.ts";
import { capacityOf } from "../../judge/conclusions/capacity.ts";
import type { Concluded } from "../../judge/conclusions/conclusion.ts";
import { goodputText, workloadsWithoutGoodput } from "../../judge/conclusions/findings.ts";
import { formatNames, formatNumber, formatShape, formatShare } from "../../report/numbers.ts";
import { inputRateOf, ratesOf, type Statistics } from "../../report/results_schema.ts";
import type { Cost, ReportStage } from "../../report/schema.ts";
import { badge, type Content, heading, type Markup, markup } from "../elements/markup.ts";
import { percentile } from "./columns.ts";

function tilesOf(
  results: Statistics & { cost: Cost } & Pick<ReportStage, "tokens_per_sec_per_gpu">,
): [label: string, value: Content][] {
  const { ttft, tpot, request_latency, good, cost, tokens_per_sec_per_gpu: perGpu } = results;
  const rates = ratesOf(results);
  const pools = results.tokens.output === null;
  const all: Record<string, Content> = {
    "Requests/s": formatNumber(rates.requests_per_sec),
    "Inputs/s": pools ? formatNumber(inputRateOf(results)) : null,
    "Input tokens/s": pools ? formatNumber(rates.input_tokens_per_sec) : null,
    "Output tokens/s": pools ? null : formatNumber(rates.output_tokens_per_sec),
    "Tokens/s per GPU": perGpu ? formatNumber(perGpu) : null,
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

/** The lines under the verdict. */
export function answerLines({ headline, sizing, sweep, notRun }: Answer): Markup {
  const details = Object.entries({ "Sizing": sizing, "Sweep": sweep, "Not run": notRun })
    .map(([label, text]) => text && markup`<p class="detail">${badge(label, "plain")}${text}</p>`);
  return markup`<p class="answer">${headline}</p>${details}`;
}

function titleOf(report: Concluded, best: ReportStage | undefined): string {
  if (best === undefined) return "Over all stages but warm-ups";
  const { stage, title } = capacityOf(report);
  return stage === best.index
    ? title
    : `Saturated: stage ${best.index} (${formatShape(best.shape)})`;
}

export function tiles(figures: readonly [label: string, value: Content][]): Markup {
  return markup`<dl class="tiles">${
    figures.map(([label, value]) =>
      markup`<div class="card"><dt>${label}</dt><dd>${value}</dd></div>`
    )
  }</dl>`;
}

/** The figures of the stage that the answer rests on. */
export function capacity(report: Concluded, answer: Answer): Markup {
  const best = report.stages.find(({ index }) => index === answer.stage);
  const results = best ?? report.summary;
  const rates = results.steady
    ? "Rates are steady: they leave out the fill and the drain."
    : "Rates include the fill and the drain.";
  const unlimited = results.good ? workloadsWithoutGoodput(report) : [];
  const without = unlimited.length > 0
    ? ` Goodput leaves out ${formatNames(unlimited)}, for lack of limits.`
    : "";
  return markup`${heading(titleOf(report, best), rates + without)}${tiles(tilesOf(results))}`;
}
