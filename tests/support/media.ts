import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import jpeg from "jpeg-js";
import * as bunny from "mediabunny";
// @ts-types="@types/pngjs"
import { PNG } from "pngjs";
import { textOf } from "../../agent/prompts/parts.ts";
import type { Prompt } from "../../agent/prompts/prompt_source.ts";
import { readPlanMedia } from "../../coordinator/data/media/plan_media.ts";
import { smallPlan } from "./plans.ts";
import { promptsFor } from "./prompts.ts";

/** A plain grey PNG. */
export function pngFile(width: number, height: number, level = 0): Buffer {
  const image = new PNG({ width, height });
  image.data.fill(level);
  return PNG.sync.write(image);
}

/** A true MP4 container, around frames that no decoder would take. */
export async function mp4File(width: number, height: number, frames: number): Promise<Buffer> {
  const target = new bunny.BufferTarget();
  const output = new bunny.Output({ format: new bunny.Mp4OutputFormat(), target });
  const track = new bunny.EncodedVideoPacketSource("vp9");
  output.addVideoTrack(track);
  await output.start();
  const decoderConfig = { codec: "vp09.00.10.08", codedWidth: width, codedHeight: height };
  for (let nth = 0; nth < frames; nth++) {
    const packet = new bunny.EncodedPacket(new Uint8Array(50 + nth), "key", nth / 4, 1 / 4);
    await track.add(packet, { decoderConfig });
  }
  await output.finalize();
  return Buffer.from(target.buffer!);
}

/** Every file in a request, in whichever API's form. */
export function filesIn(body: unknown): Buffer[] {
  const json = typeof body === "string" ? body : JSON.stringify(body);
  return [...json.matchAll(/(?:;base64,|"data":")([^"]*)/g)]
    .map(([, data]) => Buffer.from(data!, "base64"));
}

export function filesOf(prompt: Prompt | null): Buffer[] {
  return filesIn(textOf([prompt!]));
}

/** The pixels or samples of a PNG, JPEG or WAV. */
export function decoded(file: Buffer): { width?: number; height?: number; data: Uint8Array } {
  if (file[0] === 0x89) return PNG.sync.read(file);
  return file[0] === 0xff ? jpeg.decode(file) : { data: file.subarray(44) };
}

export function digest(bytes: Uint8Array): string {
  return createHash("sha256").update(bytes).digest("hex");
}

/** Prepares chats with media for the server at `url`, as a coordinator and an agent do. */
export async function mediaPrompts(url: string, data: object, parts: object = {}) {
  const lengths = { input_distribution: 40, output_distribution: 2 };
  const all = { api: { type: "chat" }, data: { ...lengths, ...data }, ...parts };
  const { assets } = await readPlanMedia(smallPlan(url, all));
  const prepared = await promptsFor(url, "gpt2", all, { media: assets });
  /** What the server bills for the prompt's own bytes. */
  async function billed(prompt: Prompt): Promise<number> {
    const response = await fetch(`${url}/v1/chat/completions`, {
      method: "POST",
      body: `{${textOf([prompt])},"max_tokens":${prompt.outputTokens}}`,
    });
    const reply = await response.json();
    if (!response.ok) throw new Error(JSON.stringify(reply));
    return reply.usage.prompt_tokens;
  }
  const first = (count: number, stage = 0) =>
    Array.from({ length: count }, (_, index) => prepared.source.take(stage, index)!);
  return { ...prepared, billed, first };
}
