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
      type: z.literal("consecutive").describe("Opens after a run of hits on one agent."),
      threshold: requestCount.describe("Hits in a row."),
    }),
    z.strictObject({
      type: z.literal("rate_over_window").describe("Opens on the fleet's share of hits."),
      threshold: z.number().min(0).max(1).describe("The share of samples that are hits."),
      window_sec: duration.describe("Seconds in the window."),
      min_samples: z.int().min(0).max(LIMITS.requests).default(0)
        .describe("Samples the window must hold."),
    }),
  ]),
);

export const breakersSection = list(section({
  name: plainText.describe("The name to list in `load.circuit_breakers`."),
  metrics: section({
    matches: list(expression).min(1)
      .describe("JMESPath; a finished request that matches any is a sample."),
    rules: list(expression).default(() => [])
      .describe("JMESPath; a sample that matches any is a hit. With none, every sample is."),
  }).describe("Which requests count."),
  triggers: list(trigger).min(1).describe("Any of these opens the breaker."),
}));

export const thresholdsSection = list(parsedBy(parseThreshold, "is not valid: "));

const region = section({
  share: z.number().positive().max(LIMITS.share).default(1)
    .describe("Its part of the load, relative to the other regions."),
  base_url: baseUrl.optional().describe("The server for this region. Default: `server.base_url`."),
  api_key: serverSecret.optional().describe("The key for that server. Default: `server.api_key`."),
  model_name: plainText.optional().describe("The model there. Default: `server.model_name`."),
  fallback_url: baseUrl.optional().describe(
    "Takes its load after three failures in a row, until a trial every 5 s succeeds. It gets the key and model of the region that it serves, or else those of `server`.",
  ),
});

export const fleetSection = section({
  agents: z.int().min(1).max(LIMITS.agents).optional()
    .describe("Agents to wait for with `--nats`, or to start without it."),
  wait_seconds: duration.default(15).describe("How long to wait for that many remote agents."),
  lease_seconds: z.number().min(1).max(LIMITS.leaseSeconds).default(10)
    .describe("An agent out of touch for this long stops, and others take its share."),
  outage_seconds: seconds.default(60)
    .describe("How long past the lease to wait when no remote agent is heard. 0 ends the run."),
  regions: z.record(
    z.string().min(1).max(128),
    region.prefault({}).nullable().transform(
      (given: z.output<typeof region> | null): z.output<typeof region> => given ?? region.parse({}),
    ),
  ).refine((regions: object): boolean => Object.keys(regions).length > 0, "lists no region")
    .optional().describe("Regions by name. Agents of other regions stay idle."),
  wake: list(serviceUrl).optional().describe("Edge agents to hold awake during the run."),
  wake_token: secret.optional().describe("The bearer token that those agents expect."),
});
