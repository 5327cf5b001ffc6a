import { sizeName } from "../../../shared/content/media.ts";
import { MEDIA_METRICS, METRICS } from "../../../shared/metrics/catalog.ts";
import { mediaText } from "../../report/media.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { Report } from "../../report/schema.ts";
import { type Content, heading, table } from "../elements/markup.ts";
import { figure, words } from "./columns.ts";

/** What successful requests carried, and what each server charged for it. */
export function mediaSection({ summary, servers }: Report): Content {
  const text = mediaText(summary);
  if (text === null) return false;
  type Name = typeof MEDIA_METRICS[number];
  const sent = table<Name>("Media in successful requests", [
    words("Media", (name) => METRICS[name].media),
    ...(["count", "mean", "min", "p50", "p99", "max"] as const).map((stat) =>
      figure<Name>(stat === "count" ? "Samples" : stat, formatNumber, (it) => summary[it]![stat])
    ),
  ], MEDIA_METRICS.filter((name) => summary[name]));
  const costs = servers.flatMap(({ base_url, media_tokens = [] }) =>
    media_tokens.map((size) => ({ ...size, base_url }))
  );
  type Cost = typeof costs[number];
  const charged = costs.length > 0 && table<Cost>("What media cost, by the server's count", [
    words("Item", sizeName),
    ...servers.length > 1 ? [words<Cost>("Server", ({ base_url }) => base_url)] : [],
    figure("Bytes", formatNumber, ({ bytes }) => bytes),
    figure("Tokens", formatNumber, ({ tokens }) => tokens),
  ], costs);
  return [heading("Media", `${text}.`), sent, charged];
}
