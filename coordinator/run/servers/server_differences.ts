import { shownUrl } from "../../../shared/plan/values/server_url.ts";
import type { ServerInfo } from "../../../shared/protocol/server_info.ts";
import { clip, counted, printable } from "../../../shared/text.ts";
import type { Warning } from "../../../shared/warning.ts";
import type { ServerRecord } from "../../results/record.ts";

const MAX_PLACES_LENGTH = 60;

/** Each value with where it holds; null if all that are known agree. */
function valuesOf(
  servers: readonly ServerRecord[],
  read: (info: ServerInfo) => string | null | undefined,
): string | null {
  const groups = Map.groupBy(servers.filter(({ info }) => read(info)), ({ info }) => read(info));
  if (groups.size < 2) return null;
  return [...groups].map(([value, alike]) => {
    const places = alike.map(({ regions, baseUrl }) =>
      regions.home.join(", ") || shownUrl(baseUrl)
    );
    return `${value} (${clip(places.join(", "), MAX_PLACES_LENGTH)})`;
  }).join("; ");
}

/** Warns of servers whose results are added up, though they are not of one setup. */
export function differenceWarnings(servers: readonly ServerRecord[]): Warning[] {
  // Some servers answer to any name, so the name that is sent may hide what they list.
  const models = valuesOf(servers, ({ model }) => model) ??
    valuesOf(servers, ({ serving }) => serving?.model);
  const limits = valuesOf(
    servers,
    ({ contextLimit: limit }) => limit ? counted(limit, "token") : null,
  );
  return [
    models && {
      code: "models_differ" as const,
      message: `The regions' servers have different models: ${models}. The totals mix them, and ` +
        "one tokenizer makes all prompts: read each region's own figures.",
    },
    limits && {
      code: "context_limits_differ" as const,
      message: `The regions' servers have different context limits: ${limits}. Prompts are made ` +
        "to fit the smallest that was known at the start.",
    },
  ].flatMap((warning) => warning ? { ...warning, message: printable(warning.message) } : []);
}
