/** Deno would read the page's code and the statistics library at every start if the path were a literal. */
export function loadExperiments(): Promise<typeof import("./experiment.ts")> {
  return import(import.meta.resolve("./experiment.ts"));
}
