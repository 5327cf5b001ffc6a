import { z } from "zod";

/** What an agent sees of its requests in flight, which tells long replies from a server that hangs. */
export const openRequestsSchema = z.object({
  /** When the oldest was sent. */
  oldestAt: z.number(),
  /** When one of the oldest streams last got a token; null if none has begun. */
  lastTokenAt: z.number().nullable(),
});
export type OpenRequests = z.infer<typeof openRequestsSchema>;

export function joinOpen(parts: readonly (OpenRequests | null | undefined)[]): OpenRequests | null {
  const known = parts.flatMap((part) => part ?? []);
  const tokens = known.flatMap(({ lastTokenAt }) => lastTokenAt ?? []);
  return known.length === 0 ? null : {
    oldestAt: Math.min(...known.map(({ oldestAt }) => oldestAt)),
    lastTokenAt: tokens.length === 0 ? null : Math.max(...tokens),
  };
}
