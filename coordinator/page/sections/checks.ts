import { clip } from "../../../shared/text.ts";
import type { Concluded } from "../../judge/conclusions/conclusion.ts";
import {
  type Finding,
  standingWarnings,
  thresholdFindings,
  trustFindings,
} from "../../judge/conclusions/findings.ts";
import type { Tone } from "../../report/schema.ts";
import { type Markup, markup } from "../elements/markup.ts";

const SIGNS: Record<Tone, [sign: string, meaning: string]> = {
  good: ["✓", "Fine"],
  doubtful: ["!", "Caution"],
  bad: ["✕", "Missed"],
  plain: ["–", "Not known"],
};
const MAX_MESSAGE_LENGTH = 1000;

export function checkList(title: string, findings: readonly Finding[]): Markup | null {
  if (findings.length === 0) return null;
  const items = findings.map(({ tone, subject, text }) => {
    const [sign, meaning] = SIGNS[tone];
    return markup`<li><span class="sign ${tone}" role="img" aria-label="${meaning}">${sign}</span>
<span><b>${subject}</b> ${text}</span></li>`;
  });
  return markup`<div class="card"><h3>${title}</h3><ul class="checks">${items}</ul></div>`;
}

/** The thresholds, and whether the numbers can be trusted. */
export function checks(report: Concluded, live: boolean): Markup {
  const thresholds = thresholdFindings(report, live)
    .map((one) => ({ ...one, text: `${one.word}: ${one.text}.` }));
  const trust = trustFindings(report, live).map((one) => ({ ...one, text: `${one.text}.` }));
  const warnings = standingWarnings(report, live).map(({ code, message }): Finding => (
    { tone: "doubtful", subject: code, text: clip(message, MAX_MESSAGE_LENGTH) }
  ));
  return markup`<div class="columns">${[
    checkList(live ? "Thresholds so far" : "Thresholds", thresholds),
    checkList("Can these numbers be trusted?", trust),
  ]}</div>${checkList("Warnings", warnings)}`;
}
