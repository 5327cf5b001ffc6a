import { z } from "zod";
import { isMap } from "../collections.ts";
import { MEDIA_LIMITS } from "../content/media.ts";
import { type Distribution, distribution } from "./values/distribution_schema.ts";
import { complain, inputPath, LIMITS, plainText, section } from "./values/fields.ts";

const PRESETS = new Map([
  ["360p", { width: 640, height: 360 }],
  ["720p", { width: 1280, height: 720 }],
  ["1080p", { width: 1920, height: 1080 }],
  ["4k", { width: 3840, height: 2160 }],
]);
const USUAL_SIZE = { width: 512, height: 512 };
/** A smaller picture has too few pixels for every copy to differ. */
const SHORTEST_SIDE = 8;

function expandResolution(value: unknown, context: z.RefinementCtx): unknown {
  if (typeof value !== "string" && typeof value !== "number") return value;
  const name = String(value).trim().toLowerCase();
  const [, width, height] = /^(\d+) ?[x×] ?(\d+)$/.exec(name) ?? [];
  const size = width ? { width: Number(width), height: Number(height) } : PRESETS.get(name);
  if (size) return size;
  complain(context, [], `must be ${[...PRESETS.keys()].join(", ")}, or a size such as 800x600`);
  return USUAL_SIZE;
}

const side = z.int().min(SHORTEST_SIDE).max(MEDIA_LIMITS.side);

const resolution = z.preprocess(
  expandResolution,
  section({ width: side.describe("In pixels."), height: side.describe("In pixels.") }).refine(
    ({ width, height }): boolean => width * height <= MEDIA_LIMITS.pixels,
    `has more than ${MEDIA_LIMITS.pixels / 1e6} million pixels, the limit for an image: lower it`,
  ),
).meta({ shorthand: ["string"] })
  .describe("`360p`, `720p`, `1080p`, `4k`, a size such as `800x600`, or a map.");

const weight = z.number().min(0).max(LIMITS.share).default(1)
  .describe("How often this entry is chosen, relative to the others.");

/** A list of weighted choices, where a choice may also stand alone. */
function choices<Item extends { weight: number }>(
  key: string,
  item: z.ZodType<Item>,
): z.ZodType<Item[]> {
  const weighted = (value: unknown): unknown =>
    isMap(value) && (key in value || "weight" in value) ? value : { [key]: value };
  return z.preprocess(
    (value: unknown): unknown[] => (Array.isArray(value) ? value : [value]).map(weighted),
    z.array(item).min(1).max(100).refine(
      (items): boolean => items.length === 0 || items.some(({ weight }) => weight > 0),
      "needs a weight above 0",
    ),
  ).meta({ shorthand: ["string", "number", "object", "array"] });
}

/** A distribution whose bounds, where they are left out, are not those of a length in tokens. */
function bounded(bounds: { min: number; max?: number }): z.ZodType<Distribution> {
  const fill = (value: unknown): unknown =>
    isMap(value) && value.type !== "fixed" ? { ...bounds, ...value } : value;
  return z.preprocess(fill, distribution);
}

const insertionPoint = bounded({ min: 0, max: 1 }).refine(
  ({ type, mean, max }): boolean => (type === "fixed" ? mean : max) <= 1,
  "must be from 0 (before the text) to 1 (after it)",
);

const COMMON = {
  count: bounded({ min: 0 }).prefault(1).describe("Items in a request."),
  insertion_point: insertionPoint.optional()
    .describe(
      "The position of each item in the text, from 0 (the start) to 1 (the end). Default: " +
        "random.",
    ),
  files: inputPath.optional().describe("A file or a folder, sent in place of generated items."),
  reuse: z.number().min(0).max(1).default(0)
    .describe("The share of items that are the same in every request."),
};

export const multimodalSection = section({
  image: section({
    ...COMMON,
    resolutions: choices("resolution", section({ resolution, weight }))
      .prefault(() => [{ resolution: USUAL_SIZE, weight: 1 }])
      .describe("One resolution, or a list. Default 512x512."),
    representation: z.enum(["png", "jpeg"]).default("png").describe("The format."),
  }).optional().describe("Images."),
  video: section({
    ...COMMON,
    profiles: choices(
      "profile",
      section({
        profile: section({
          resolution,
          frames: z.int().min(1).max(MEDIA_LIMITS.frames).describe("Frames in a video."),
        }).describe("The size of a video."),
        weight,
      }),
    ).prefault(() => [{ profile: { resolution: USUAL_SIZE, frames: 10 }, weight: 1 }])
      .describe("One profile, or a list. Default 10 frames of 512x512."),
    representation: z.enum(["mp4", "png_frames", "jpeg_frames"]).default("mp4")
      .describe("`mp4` needs `files`. Frames are generated, and sent as images."),
  }).optional().describe("Videos."),
  audio: section({
    ...COMMON,
    durations: choices(
      "duration",
      section({
        duration: z.preprocess(
          (value: unknown): unknown => typeof value === "string" ? Number(value) || value : value,
          z.number().min(0.01).max(MEDIA_LIMITS.seconds),
        ).describe("In seconds."),
        weight,
      }),
    ).prefault(() => [{ duration: 1, weight: 1 }])
      .describe("One number of seconds, or a list. Default 1."),
  }).optional().describe("Audio clips, generated as WAV."),
});
export type Multimodal = z.output<typeof multimodalSection>;

export const VISION_ARENA = "lmarena-ai/VisionArena-Chat";

export const visionArenaSection = section({
  hf_dataset_name: plainText.default(VISION_ARENA)
    .describe("The dataset on the Hub, where the plan has no `data.path`."),
  hf_split: plainText.default("train").describe("Its split."),
  hf_data_files: plainText.optional().describe("A pattern of its files, in place of a split."),
  num_rows: z.int().min(1).default(1000).describe(
    "How many usable rows to read. They are repeated if the run needs more.",
  ),
  max_images_per_request: z.int().min(1).max(MEDIA_LIMITS.count).default(1)
    .describe("The most images to send from one row."),
  insertion_point: insertionPoint.prefault(0).describe(
    "The position of each image in the text, from 0 (the start) to 1 (the end).",
  ),
});
export type VisionArena = z.output<typeof visionArenaSection>;
