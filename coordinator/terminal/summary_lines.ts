import { counted } from "../../shared/text.ts";
import type { Finding } from "../judge/conclusions/findings.ts";
import { labelled, type Screen, type Tone } from "./layout.ts";

export const LABEL_WIDTH = 10;

export type Line = [label: string, text: string, tone?: Tone];

export function render(screen: Screen, lines: readonly Line[]): string[] {
  return lines.flatMap(([label, text, tone = "dim"]) =>
    labelled(screen, label.padEnd(LABEL_WIDTH), text, tone)
  );
}

/** A line for each text, with the label on the first alone. */
export function underLabel(label: string, texts: readonly string[], tone?: Tone): Line[] {
  return texts.map((text, at) => [at === 0 ? label : "", text, tone]);
}

export function more(total: number, shown: number, noun: string): Line[] {
  if (total <= shown) return [];
  return [["", `and ${counted(total - shown, `more ${noun}`)}; see report.html`]];
}

export function toneOf(tone: Finding["tone"]): Tone | undefined {
  return tone === "plain" ? undefined : tone;
}
