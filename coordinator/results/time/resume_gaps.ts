interface ResumedRun {
  readonly stages: readonly { start: number; end: number | null }[];
  readonly resumes?: readonly { stage: number }[] | undefined;
}

/** The gaps in a resumed run, each from the last stage that it kept to the first new one. */
export function resumeGaps({ stages, resumes = [] }: ResumedRun): [from: number, to: number][] {
  return stages.flatMap(({ start }, at): [number, number][] =>
    at > 0 && resumes.some(({ stage }) => stage === at)
      ? [[stages[at - 1]!.end ?? start, start]]
      : []
  );
}

export function resumeGapSeconds(run: ResumedRun): number {
  return resumeGaps(run).reduce((sum, [from, to]) => sum + to - from, 0);
}
