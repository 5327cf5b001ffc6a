import { z } from "zod";
import { isMap, tabulate } from "../../shared/collections.ts";
import { EXEMPLAR_KINDS, exemplarSchema } from "../../shared/metrics/exemplars.ts";
import { resultsSchema, type Statistics, statisticsSchema } from "./results_schema.ts";

// Replicas and exemplars, as report.json holds them. The rules of schema.ts apply.

const replicaSchema = z.union([
  resultsSchema,
  statisticsSchema,
  // Older reports only counted an address's requests.
  statisticsSchema.pick({ requests: true }).strict(),
]);
export type ReplicaResults = z.infer<typeof replicaSchema>;

export function hasStatistics(replica: ReplicaResults): replica is Statistics {
  return "seconds" in replica;
}

/** By header or by address. It is read as pairs, since `z.record` drops the name `__proto__`. */
export const replicasSchema = z.preprocess(
  (value) => isMap(value) ? Object.entries(value) : null,
  z.array(z.tuple([z.string(), replicaSchema])),
).transform((pairs): Record<string, ReplicaResults> => Object.fromEntries(pairs)).optional();

const reportedExemplarSchema = exemplarSchema.extend({
  /** ISO 8601: its start, by the coordinator's clock. */
  time: z.iso.datetime().nullable(),
  agent: z.string(),
  region: z.string(),
  /** In a mix, where `index` counts within it. */
  workload: z.string().optional(),
});
export type ReportExemplar = z.infer<typeof reportedExemplarSchema>;

export const exemplarsSchema = z.object(
  tabulate(EXEMPLAR_KINDS, () => z.array(reportedExemplarSchema)),
).optional();
