import type { Row } from "../../../shared/content/rows.ts";
import type { PinnedRow } from "../../../shared/protocol/calls.ts";
import type { Places } from "../../data/traces/trace_builder.ts";
import { Spool } from "../../io/spool.ts";
import type { RowSupply } from "./row_supply.ts";

/** The rows of a stage's indices 0, 1, 2 and so on. One call at a time. */
export interface RowsInOrder {
  next(): Promise<PinnedRow>;
}

/** The dataset's records by their place, which must not go back. An unusable one is null. */
function recordsOf(supply: RowSupply): (place: number) => Promise<Row | null> {
  let ahead: { place: number; row: Row | null } = { place: -1, row: null };
  return async (place) => {
    while (ahead.place < place) ahead = await supply.takePlaced() ?? { place: Infinity, row: null };
    return ahead.place === place ? ahead.row : null;
  };
}

function isAscending(places: ArrayLike<number>): boolean {
  let highest = -1;
  for (let index = 0; index < places.length; index++) {
    if (places[index]! < 0) continue;
    if (places[index]! < highest) return false;
    highest = places[index]!;
  }
  return true;
}

/**
 * The dataset's rows in the order of a trace's arrivals. Where the trace had to be sorted, they
 * first go to a temporary file, since the row that is due first may be the last to be read.
 */
export async function rowsInOrder(
  supply: RowSupply,
  { records, ofIndex }: Places,
  resources: AsyncDisposableStack,
): Promise<RowsInOrder> {
  let recordAt = recordsOf(supply);
  if (ofIndex !== null && !isAscending(ofIndex)) {
    const spool = resources.use(new Spool<Row | null>());
    for (let place = 0; place < records; place++) spool.add(await recordAt(place));
    recordAt = (place) => Promise.resolve(spool.read(place));
  }
  let index = 0;
  return {
    async next(): Promise<PinnedRow> {
      const place = ofIndex?.[index] ?? index;
      index++;
      return place < 0 ? "generated" : await recordAt(place) ?? "empty";
    },
  };
}
