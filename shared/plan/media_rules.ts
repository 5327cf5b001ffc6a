import { sumOf } from "../collections.ts";
import { MEDIA_KINDS, MEDIA_LIMITS, type MediaKind } from "../content/media.ts";
import type { Multimodal } from "./media_section.ts";
import { API_TRAITS, API_TYPES, type ApiType } from "./values/apis.ts";
import { MULTIMODAL_TYPES } from "./values/data_types.ts";
import { constantOf } from "./values/distribution.ts";
import { at, type Problems } from "./values/fields.ts";
import type { Plan } from "./written_plan.ts";

/** One kind of media, in every request or in every group's prefix. */
export type MediaSource = {
  [Kind in MediaKind]: NonNullable<Multimodal[Kind]> & {
    readonly key: string;
    readonly kind: Kind;
    readonly isPrefix: boolean;
    /** The most items that it puts in a request. */
    readonly most: number;
  };
}[MediaKind];

function sourcesIn(
  given: Multimodal | undefined,
  section: string,
  isPrefix: boolean,
): MediaSource[] {
  return MEDIA_KINDS.flatMap((kind) => {
    const settings = given?.[kind];
    if (!settings) return [];
    const most = constantOf(settings.count) ?? Math.floor(settings.count.max);
    const source = { ...settings, key: `${section}.${kind}`, kind, isPrefix, most };
    return most > 0 ? [source as MediaSource] : [];
  });
}

/** What the plan adds to its generated prompts. Those of the prefix come first. */
export function mediaSources({ data }: Pick<Plan, "data">): MediaSource[] {
  const prefix = data.type === "shared_prefix" ? data.shared_prefix?.multimodal : undefined;
  return [
    ...sourcesIn(prefix, "data.shared_prefix.multimodal", true),
    ...sourcesIn(data.multimodal, "data.multimodal", false),
  ];
}

/** Why the API cannot carry this kind, with the remedy; null if it can. */
function unfitApi(type: ApiType, kind: MediaKind): string | null {
  const takes = (api: ApiType): boolean => API_TRAITS[api].media.includes(kind);
  if (takes(type)) return null;
  const others = new Intl.ListFormat("en-GB", { type: "disjunction" })
    .format(API_TYPES.filter(takes));
  return `api.type ${type} takes no ${kind}${kind === "image" ? "s" : ""}: set it to ${others}`;
}

function generatedPixels(source: MediaSource): number {
  if (source.files || source.kind === "audio") return 0;
  const sizes = source.kind === "image"
    ? source.resolutions.map(({ resolution }) => resolution)
    : source.profiles.map(({ profile }) => profile.resolution);
  return sumOf(sizes, ({ width, height }) => width * height);
}

function* sourceProblems(source: MediaSource, { api, data }: Plan): Problems {
  const { key, count, files } = source;
  const isFrames = source.kind === "video" && source.representation !== "mp4";
  if (source.kind === "video" && !isFrames && !files) {
    yield at(
      key,
      "asks for MP4 video, which is not generated: set its files to a folder of your own " +
        "videos, or its representation to png_frames or jpeg_frames",
    );
  }
  if (isFrames && files) {
    yield at(`${key}.files`, "are sent whole, not as frames: set representation to mp4");
  }
  const unfit = unfitApi(api.type, isFrames ? "image" : source.kind);
  if (unfit) yield at(key, `cannot be sent, since ${unfit}`);
  if (source.most > MEDIA_LIMITS.count) {
    yield at(`${key}.count`, `must be at most ${MEDIA_LIMITS.count}`);
  } else if (count.type !== "uniform" && count.min < count.max && count.mean > count.max) {
    yield at(`${key}.count.mean`, `is above max (${count.max}): set that too`);
  }
  if (!MULTIMODAL_TYPES.includes(data.type)) {
    yield at(key, `cannot go with data.type ${data.type}: use random, synthetic or shared_prefix`);
  } else if (data.type === "shared_prefix" && data.shared_prefix?.enable_multi_turn_chat) {
    yield at(key, "cannot go with enable_multi_turn_chat: remove one of them");
  }
}

export function* mediaProblems(plan: Plan): Problems {
  const unfit = plan.data.type === "visionarena" && unfitApi(plan.api.type, "image");
  if (unfit) yield at("data.type", `visionarena cannot be sent, since ${unfit}`);
  const sources = mediaSources(plan);
  for (const source of sources) yield* sourceProblems(source, plan);
  if (sumOf(sources, generatedPixels) <= MEDIA_LIMITS.generatedPixels) return;
  yield at(
    sources.findLast(generatedPixels)!.key,
    `brings the plan's resolutions to more than ${MEDIA_LIMITS.generatedPixels / 1e6} million ` +
      "pixels together: list fewer",
  );
}
