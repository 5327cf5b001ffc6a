import { z } from "zod";
import { MAX_REPLICA_NAME } from "./groups.ts";

/** Successes by their latency and by their TTFT, and requests that did not succeed by their start. */
export const EXEMPLAR_KINDS = ["slowest", "slowest_ttft", "failed"] as const;
export type ExemplarKind = typeof EXEMPLAR_KINDS[number];
const EXEMPLARS_PER_KIND = 5;

export const MAX_CAPTURED_HEADERS = 16;
export const MAX_CAPTURED_LENGTH = 256;

/** By lower-case name. A header that the reply lacked is left out. */
const capturedHeadersSchema = z.record(z.string(), z.string().max(MAX_CAPTURED_LENGTH));

/** What finds a request in the logs of a server or a gateway. */
export const identitySchema = z.object({
  /** The value that was sent in `api.request_id_header`. */
  request_id: z.string().max(100).nullable(),
  replica: z.string().max(MAX_REPLICA_NAME).nullable(),
  headers: capturedHeadersSchema,
});
export type Identity = z.infer<typeof identitySchema>;

/** One request that is worth looking up. Times are seconds. */
export const exemplarSchema = identitySchema.extend({
  index: z.int(),
  /** Since the run's first stage began. */
  start: z.number().min(-1e9).max(1e9),
  ttft: z.number().nullable(),
  request_latency: z.number(),
  adapter: z.string().max(1000).nullable(),
  /** Null where no reply began. */
  status: z.int().nullable(),
  /** The cause, as in `errors[].label`. */
  error: z.string().max(200).nullable(),
});
export type Exemplar = z.infer<typeof exemplarSchema>;

/** Those that entered an agent's own lists since its previous delta. */
export const newExemplarsSchema = z.partialRecord(
  z.enum(EXEMPLAR_KINDS),
  z.array(exemplarSchema).max(EXEMPLARS_PER_KIND),
);
export type NewExemplars = z.infer<typeof newExemplarsSchema>;

/** The few exemplars of one kind that rank highest, in order. */
export class Ranking<Item extends Exemplar> {
  readonly items: Item[] = [];
  /** What a newcomer's score has to exceed. */
  floor = -Infinity;

  constructor(private readonly kind: ExemplarKind) {}

  add(item: Item): void {
    const { items } = this;
    items.push(item);
    items.sort((a, b) => this.#scoreOf(b) - this.#scoreOf(a)).splice(EXEMPLARS_PER_KIND);
    if (items.length === EXEMPLARS_PER_KIND) this.floor = this.#scoreOf(items.at(-1)!);
  }

  #scoreOf({ start, ttft, request_latency }: Item): number {
    if (this.kind === "failed") return -start;
    return this.kind === "slowest" ? request_latency : ttft ?? 0;
  }
}
