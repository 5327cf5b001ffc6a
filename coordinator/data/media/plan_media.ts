import { Buffer } from "node:buffer";
import { sumOf } from "../../../shared/collections.ts";
import {
  type Asset,
  bytesText,
  MEDIA_LIMITS,
  type MediaFacts,
} from "../../../shared/content/media.ts";
import { InputError } from "../../../shared/errors.ts";
import { type MediaSource, mediaSources } from "../../../shared/plan/media_rules.ts";
import type { Plan } from "../../../shared/plan/schema.ts";
import { type MediaFiles, readMediaFiles } from "./media_files.ts";
import { samplesFor } from "./samples.ts";
import { jpegTemplate, pngTemplate, type Template, wavTemplate } from "./templates.ts";

interface PlanMedia extends MediaFiles {
  /** How many each source has of the user's own, by its key. */
  readonly files: Record<string, number>;
}

interface Choice {
  readonly weight: number;
  readonly facts: Omit<MediaFacts, "kind" | "bytes">;
  make(): Promise<Template>;
}

function choicesOf(source: MediaSource): Choice[] {
  if (source.kind === "audio") {
    return source.durations.map(({ duration: seconds, weight }) => (
      { weight, facts: { seconds }, make: () => wavTemplate(seconds) }
    ));
  }
  const draw = source.representation.startsWith("png") ? pngTemplate : jpegTemplate;
  const sizes = source.kind === "image"
    ? source.resolutions
    : source.profiles.map(({ profile, weight }) => ({ ...profile, weight }));
  return sizes.map(({ resolution, weight, ...frames }) => (
    { weight, facts: { ...resolution, ...frames }, make: () => draw(resolution) }
  ));
}

async function* generated(source: MediaSource): AsyncGenerator<Asset> {
  for (const { weight, facts, make } of choicesOf(source)) {
    if (weight === 0) continue;
    const { bytes, ...template } = await make();
    yield {
      ...template,
      source: source.key,
      weight,
      facts: { kind: source.kind, bytes: bytes.length * (facts.frames ?? 1), ...facts },
      base64: Buffer.from(bytes).toString("base64"),
    };
  }
}

function checkSizes(sources: readonly MediaSource[], assets: readonly Asset[], key: string): void {
  const largest = sumOf(sources, ({ key, most }) => {
    const own = assets.filter(({ source }) => source === key);
    return most * Math.max(0, ...own.map(({ facts }) => facts.bytes!)) * 4 / 3;
  });
  if (largest > MEDIA_LIMITS.requestBytes) {
    throw new InputError(
      `With ${key}, a request can hold ${bytesText(largest)} of media, and the limit is ` +
        `${bytesText(MEDIA_LIMITS.requestBytes)}. Lower its count (or count.max) or its sizes.`,
    );
  }
  if (sumOf(assets, ({ base64 }) => base64.length) * 3 / 4 <= MEDIA_LIMITS.heldBytes) return;
  throw new InputError(
    `With ${key}, the plan's media take more than the ${bytesText(MEDIA_LIMITS.heldBytes)} that ` +
      "agents hold. Use fewer files or sizes.",
  );
}

/** Reads or makes every file that the plan's generated prompts draw from. */
export async function readPlanMedia(plan: Plan, signal?: AbortSignal): Promise<PlanMedia> {
  const sources = mediaSources(plan);
  const { assets, paths, warnings, files }: PlanMedia = {
    assets: [],
    paths: [],
    warnings: [],
    files: {},
  };
  const samples: Asset[] = [];
  for (const source of sources) {
    if (source.files) {
      const read = await readMediaFiles(source, signal);
      assets.push(...read.assets);
      paths.push(...read.paths);
      warnings.push(...read.warnings);
      files[source.key] = read.assets.length;
      checkSizes(sources, assets, source.key);
      samples.push(...await samplesFor(read.assets, signal));
      continue;
    }
    for await (const asset of generated(source)) {
      signal?.throwIfAborted();
      assets.push(asset);
      checkSizes(sources, assets, source.key);
    }
  }
  return { assets: [...assets, ...samples], paths, warnings, files };
}
