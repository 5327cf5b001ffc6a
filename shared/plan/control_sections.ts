import { compile } from "@jmespath-community/jmespath";
import { z } from "zod";
import { messageOf } from "../errors.ts";
import {
  baseUrl,
  complain,
  duration,
  LIMITS,
  list,
  plainText,
  quotedName,
  requestCount,
  seconds,
  secret,
  section,
  serverSecret,
  serviceUrl,
  withoutNulls,
} from "./values/fields.ts";
import { parseThreshold } from "./values/threshold.ts";

/** Text that `parse` accepts; what it throws becomes the message. */
function parsedBy(parse: (source: string) => unknown, lead: string): z.ZodString {
  return plainText.superRefine((source: string, context: z.RefinementCtx): void => {
    try {
      parse(source);
    } catch (error) {
      complain(context, [], lead + messageOf(error));
    }
  });
}

const expression = parsedBy(compile, "is not valid JMESPath: ");

const trigger = z.preprocess(
  withoutNulls,
  z.discriminatedUnion("type", [
    z.strictObject({
      type: z.literal("consecutive").describe("Fires after several hits in a row on one agent."),
      threshold: requestCount.describe("Hits in a row."),
    }),
    z.strictObject({
      type: z.literal("rate_over_window").describe(
        "Fires when the share of hits in a time window, over the whole fleet, reaches the " +
          "threshold.",
      ),
      threshold: z.number().min(0).max(1).describe("The share of samples that are hits."),
      window_sec: duration.describe("Seconds in the window."),
      min_samples: z.int().min(0).max(LIMITS.requests).default(0)
        .describe("Samples the window must hold."),
    }),
  ]),
);

export const breakersSection = list(section({
  name: quotedName.describe("The name to list in `load.circuit_breakers`."),
  metrics: section({
    matches: list(expression).min(1)
      .describe(
        "JMESPath expressions. A finished request that matches any of them counts as a sample.",
      ),
    rules: list(expression).default(() => [])
      .describe(
        "JMESPath expressions. A sample that matches any of them counts as a hit. Without " +
          "rules, every sample is a hit.",
      ),
  }).describe("Which requests count."),
  triggers: list(trigger).min(1).describe(
    "The breaker opens, and stops the run, when any of these fires.",
  ),
}));

export const thresholdsSection = list(parsedBy(parseThreshold, "is not valid: "));

const region = section({
  share: z.number().positive().max(LIMITS.share).default(1)
    .describe("Its part of the load, relative to the other regions."),
  base_url: baseUrl.optional().describe("The server for this region. Default: `server.base_url`."),
  api_key: serverSecret.optional().describe("The key for that server. Default: `server.api_key`."),
  model_name: quotedName.optional().describe("The model there. Default: `server.model_name`."),
  fallback_url: baseUrl.optional().describe(
    "The server that this region [fails over](drills.md) to after three failures in a " +
      "row. If it is another region's server, that region's key and model are used, and " +
      "otherwise those of `server`.",
  ),
});

export const fleetSection = section({
  agents: z.int().min(1).max(LIMITS.agents).optional()
    .describe("Agents to wait for with `--nats`, or to start without it."),
  wait_seconds: duration.default(15).describe(
    "How long to wait for `agents` remote agents to answer.",
  ),
  lease_seconds: z.number().min(1).max(LIMITS.leaseSeconds).default(10)
    .describe(
      "An agent that loses contact with the coordinator for this long stops sending, and " +
        "the others take over its load.",
    ),
  outage_seconds: seconds.default(60)
    .describe(
      "When no remote agent can be reached, how long to wait after `lease_seconds` before " +
        "ending the run. 0 does not wait.",
    ),
  regions: z.record(
    z.string().min(1).max(128),
    region.prefault({}).nullable().transform(
      (given: z.output<typeof region> | null): z.output<typeof region> => given ?? region.parse({}),
    ),
  ).refine((regions: object): boolean => Object.keys(regions).length > 0, "lists no region")
    .optional().describe("Regions by name. Agents of other regions stay idle."),
  wake: list(serviceUrl).optional().describe(
    "The URLs of [edge agents](remote-agents.md) to keep awake during the run.",
  ),
  wake_token: secret.optional().describe("The bearer token that those agents expect."),
});
