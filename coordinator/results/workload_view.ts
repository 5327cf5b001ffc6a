// One workload's part of a mix, in the form of a plain run, so that the same code can judge it.
import type { RunRecord, StageRecord, WorkloadRecord } from "./record.ts";

export function stageFor(mix: StageRecord, workload: string): StageRecord {
  const { workloads, exemplars: _ofAll, errorSpans: _ofAny, ...stage } = mix;
  const { shape, slots: _slots, ...own } = workloads!.get(workload)!;
  const withoutSlots = { ...stage.shape, concurrency: 0 };
  return {
    ...stage,
    ...own,
    shape: shape ?? withoutSlots,
    cells: stage.cells.of({ workload }),
    mix,
  };
}

export function recordFor(mix: RunRecord, workload: WorkloadRecord): RunRecord {
  const { workloads: _all, ...record } = mix;
  const { name, share: _share, ...own } = workload;
  return { ...record, ...own, stages: mix.stages.map((stage) => stageFor(stage, name)) };
}
