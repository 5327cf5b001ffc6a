import {
  MEDIA_LIMITS,
  type MediaFacts,
  type MediaKind,
  pixelsOf,
} from "../../../shared/content/media.ts";

interface Identified {
  readonly mime: string;
  readonly facts: MediaFacts;
}

export const FORMATS: Readonly<Record<MediaKind, string>> = {
  image: "PNG, JPEG, WebP or GIF",
  audio: "WAV, MP3, FLAC or Ogg",
  video: "MP4, QuickTime or WebM",
};

const IMAGE_TYPES = new Map([["png", "png"], ["jpg", "jpeg"], ["webp", "webp"], ["gif", "gif"]]);

async function identifyImage(bytes: Uint8Array): Promise<Identified | null> {
  const { imageSize } = await import("image-size");
  const { type = "", width, height } = imageSize(bytes);
  if (!IMAGE_TYPES.has(type) || !(width * height > 0)) return null;
  const facts: MediaFacts = { kind: "image", bytes: bytes.length, width, height };
  return { mime: `image/${IMAGE_TYPES.get(type)}`, facts };
}

async function identifyTrack(kind: MediaKind, bytes: Uint8Array): Promise<Identified | null> {
  const { BufferSource, FLAC, Input, MP3, MP4, OGG, QTFF, WAVE, WEBM } = await import("mediabunny");
  const formats = kind === "video" ? [MP4, QTFF, WEBM] : [WAVE, FLAC, OGG, MP3];
  using input = new Input({ source: new BufferSource(bytes), formats });
  const mime = (await input.getFormat()).mimeType.replace("application/", "audio/");
  const facts = { kind, bytes: bytes.length, seconds: await input.computeDuration() };
  if (!(facts.seconds > 0)) return null;
  if (kind === "audio") return { mime, facts };
  const track = await input.getPrimaryVideoTrack();
  if (track === null) return null;
  const { packetCount: frames } = await track.computePacketStats();
  const [width, height] = [await track.getCodedWidth(), await track.getCodedHeight()];
  return { mime, facts: { ...facts, width, height, frames } };
}

/** By its content, whatever its name. Null if it is not of that kind, in a format that servers take. */
export function identify(kind: MediaKind, bytes: Uint8Array): Promise<Identified | null> {
  return (kind === "image" ? identifyImage(bytes) : identifyTrack(kind, bytes)).catch(() => null);
}

/** Continues a sentence about an item that is past the limit on pixels; null for any other. */
export function excessOf(facts: MediaFacts): string | null {
  if (!(pixelsOf(facts) > MEDIA_LIMITS.pixels)) return null;
  return `is ${facts.width}×${facts.height}, and the limit is ${
    MEDIA_LIMITS.pixels / 1e6
  } million pixels`;
}
