import jStat from "jstat";

/** The normal deviate with `tail` above it. */
export function normalQuantile(tail: number): number {
  return -jStat.normal.inv(tail, 0, 1);
}

/** Student's t at the same tail as the normal deviate `z`. */
export function studentQuantile(z: number, freedom: number): number {
  return jStat.studentt.inv(jStat.normal.cdf(z, 0, 1), freedom);
}
