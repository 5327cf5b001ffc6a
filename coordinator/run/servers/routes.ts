import { shownUrl } from "../../../shared/plan/values/server_url.ts";
import type { Side } from "../../../shared/protocol/destination.ts";
import { withEach } from "../../fleet/calling.ts";
import type { Fleet } from "../../fleet/fleet.ts";
import type { Member } from "../../fleet/member.ts";
import type { Route, RouteRecord } from "../../results/record.ts";
import type { Servers } from "./servers.ts";

/** Enough to show a region's spread, and too few to be load. */
const AGENTS_TIMED = 3;

/** Where each region sends, and how far that is. Call it while the agents and servers are idle. */
export function measureRoutes(fleet: Fleet, servers: Servers): Promise<RouteRecord[]> {
  async function routeOf(members: Member[], side: Side): Promise<Route | null> {
    const server = servers.of(members[0]!.region, side);
    if (server === null) return null;
    const { baseUrl, info, down } = server;
    const timed = info && await withEach(
      members.slice(0, AGENTS_TIMED),
      (member) => member.call("round_trips", { side, server: info }, servers),
    );
    return { url: shownUrl(baseUrl), down, roundTripsMs: [...timed?.values() ?? []].flat() };
  }
  const regions = Map.groupBy(fleet.active, ({ region }) => region);
  return Promise.all([...regions].map(async ([region, members]) => {
    const [home, fallback] = await Promise.all([
      routeOf(members, "home"),
      routeOf(members, "fallback"),
    ]);
    return { region, home: home!, fallback };
  }));
}
