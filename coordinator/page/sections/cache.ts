import { type Concluded, leadingResults } from "../../judge/conclusions/conclusion.ts";
import { binName, cacheText, turnsText } from "../../report/cache.ts";
import { formatNumber, formatSeconds, formatShape, formatShare } from "../../report/numbers.ts";
import type { BinResults } from "../../report/results_schema.ts";
import { type Content, heading, type Markup, table } from "../elements/markup.ts";
import { figure, percentile, words } from "./columns.ts";

function binTable(label: string, axis: string, bins: readonly BinResults[]): Markup {
  const canHit = bins.some((bin) => bin.cache_hit_rate || bin.ideal_cache_hit_rate);
  return table<BinResults>(label, [
    words(axis, binName),
    figure("Succeeded", formatNumber, ({ count }) => count),
    figure("Mean input", formatNumber, (bin) => bin.mean_input_tokens),
    figure("TTFT p50", formatSeconds, ({ ttft }) => ttft?.p50),
    { title: "TTFT p99", optional: true, cell: ({ ttft }) => percentile(ttft, 99) },
    figure("TPOT p50", formatSeconds, ({ tpot }) => tpot?.p50),
    { title: "TPOT p99", optional: true, cell: ({ tpot }) => percentile(tpot, 99) },
    figure("Cached", formatShare, (bin) => bin.cache_hit_rate),
    figure("Ideal", formatShare, (bin) => canHit ? bin.ideal_cache_hit_rate : null),
  ], bins);
}

/** The hit rates, and the results by turn and by input length, where there is more than one. */
export function cacheSection(report: Concluded): Content {
  const { step } = leadingResults(report);
  const results = step ?? report.summary;
  const { by_turn = [], by_input_tokens = [] } = results;
  const at = step ? ` at ${formatShape(step.shape)}` : "";
  const cache = cacheText(results, (step ?? report).workloads);
  return [
    cache !== null && heading(
      `Prefix cache${at}`,
      `Hit rate: ${cache}. The ideal is what one cache that forgets nothing would hold.`,
    ),
    by_turn.length > 0 && [
      heading(`By turn${at}`, `${turnsText(report, results)}.`),
      binTable("Results by turn", "Turn", by_turn),
    ],
    by_input_tokens.length > 1 && [
      heading(`By input length${at}`),
      binTable("Results by input length", "Input tokens", by_input_tokens),
    ],
  ];
}
