import { mediaSources } from "../../../shared/plan/media_rules.ts";
import { counted } from "../../../shared/text.ts";
import { itemsOf } from "../../report/media.ts";
import { formatNumber } from "../../report/numbers.ts";
import type { Checks } from "./evidence.ts";

export const MEDIA_CHECKS: Checks = {
  media_files_repeated: ({ record: { plan, mediaFiles = {} }, summary }) => {
    const sources = mediaSources(plan);
    const sentences = sources.flatMap(({ key, kind, files, reuse, isPrefix }) => {
      if (!files || isPrefix || reuse === 1) return [];
      // A prefix's items are meant to repeat, and are not counted apart.
      const prefix = sources.find((other) => other.isPrefix && other.kind === kind);
      const sent = itemsOf(summary, kind) - (prefix?.most ?? 0) * summary.requests.succeeded;
      const held = mediaFiles[key] ?? Infinity;
      if (sent * (1 - reuse) <= held) return [];
      return `${key}.files has ${counted(held, "file")} for ${formatNumber(sent)} items sent.`;
    });
    if (sentences.length === 0) return null;
    return `${sentences.join(" ")} Files go unchanged, so the server may answer the repeats from ` +
      "its caches. Add files, or set reuse to 1 if repeats are meant.";
  },
};
