import { formatShape } from "../../report/numbers.ts";
import { ratesOf } from "../../report/results_schema.ts";
import type { Report } from "../../report/schema.ts";
import { concluded } from "../conclusions/conclusion.ts";
import { byLoad } from "../conclusions/knee.ts";
import { isFailing } from "../conclusions/stage.ts";

export interface ParetoPoint {
  /** The run's place among those given, and its stage. */
  readonly run: number;
  readonly stage: number;
  /** Such as "32 at once". */
  readonly load: string;
  /** The median of 1 / TPOT. */
  readonly tokensPerSecPerUser: number;
  /** Steady output tokens a second over `gpus`, or for the whole deployment if that is null. */
  readonly tokensPerSecPerGpu: number;
  readonly gpus: number | null;
  /** False if the throughput includes the fill and the drain, for want of a steady figure. */
  readonly isSteady: boolean;
  /** The server bore the load, within any thresholds. Only such a point can be on the frontier. */
  readonly held: boolean;
  /** No other point that held is at least as good in both and better in one. */
  readonly isOnFrontier: boolean;
}

/**
 * One point for each whole, measured stage with a TPOT, slowest for a user first. Unless every run
 * gives `report.gpus`, none is divided by it, so that all are in one unit.
 */
export function paretoPoints(reports: readonly Report[]): ParetoPoint[] {
  const isPerGpu = reports.every(({ plan }) => plan.report.gpus !== undefined);
  const points = reports.flatMap((report, run) =>
    byLoad(concluded(report).stages).flatMap((stage) => {
      const { tpot, conclusion, stopped, end, steady, client_limited } = stage;
      const { output_tokens_per_sec: output } = ratesOf(stage);
      if (!tpot?.p50 || !output || stopped || end === null) return [];
      const gpus = isPerGpu ? report.plan.report.gpus! : null;
      return {
        run,
        stage: stage.index,
        load: formatShape(stage.shape),
        tokensPerSecPerUser: stage.tokens_per_sec_per_user?.p50 ?? 1 / tpot.p50,
        tokensPerSecPerGpu: output / (gpus ?? 1),
        gpus,
        isSteady: Boolean(steady),
        held: conclusion!.held === true && !isFailing(stage) && !client_limited,
      };
    })
  );
  return withFrontier(points);
}

/** Marks the points that no other outdoes, and puts the slowest for a user first. */
export function withFrontier<
  Point extends Pick<ParetoPoint, "tokensPerSecPerUser" | "tokensPerSecPerGpu" | "held">,
>(all: readonly Point[]): (Point & { isOnFrontier: boolean })[] {
  const points = all.toSorted((a, b) =>
    b.tokensPerSecPerUser - a.tokensPerSecPerUser || b.tokensPerSecPerGpu - a.tokensPerSecPerGpu
  );
  let best: Point | undefined;
  return points.map((point) => {
    const isOnFrontier = point.held && (
      best === undefined || point.tokensPerSecPerGpu > best.tokensPerSecPerGpu ||
      (point.tokensPerSecPerGpu === best.tokensPerSecPerGpu &&
        point.tokensPerSecPerUser === best.tokensPerSecPerUser)
    );
    if (isOnFrontier) best = point;
    return { ...point, isOnFrontier };
  }).reverse();
}
