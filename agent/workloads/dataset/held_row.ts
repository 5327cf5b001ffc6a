// Encodes a fitted row as the bytes that will be sent, and reads it back from them.
import { readContent, readTokenIds } from "../../../shared/content/forms/read.ts";
import { readOptions } from "../../../shared/content/forms/read_options.ts";
import type { Row } from "../../../shared/content/rows.ts";
import { InputError } from "../../../shared/errors.ts";
import { API_TRAITS } from "../../../shared/plan/values/apis.ts";
import { constantOf } from "../../../shared/plan/values/distribution.ts";
import { PROFILES } from "../../api/dialects.ts";
import type { Prices } from "../../media/prices.ts";
import { isPricedExactly, partedWithMedia, withFacts } from "../../media/row_media.ts";
import { partedAtOpening, partedIds } from "../../prompts/envelope.ts";
import { fieldsOf } from "../../prompts/parts.ts";
import type { PromptContext } from "../../prompts/prompt_source.ts";
import type { Draft, RowAligner } from "./row_aligner.ts";
import { hasGrammar, ignoresFormat, rowForm } from "./row_form.ts";
import type { RowLedger } from "./row_ledger.ts";
import type { HeldRow } from "./row_store.ts";

export interface RowTerms {
  readonly context: PromptContext;
  readonly aligner: RowAligner;
  readonly prices: Prices;
  /** False where lengths that the server has not checked are only estimates. */
  readonly exact: boolean;
}

/** The row as it will be sent, or why it will not be. Either way it is counted in the ledger. */
export function heldRowOf(draft: Draft, terms: RowTerms, ledger: RowLedger): HeldRow | string {
  const { row, fit, check } = draft;
  const { api, data } = terms.context.plan;
  const { counts } = ledger;
  if (check === "verified") counts.verified++;
  if (fit.verdict !== "kept") {
    const subject = `The row on line ${row.line}`;
    if (fit.verdict === "too_long" && data.truncation === "error") {
      throw new InputError(
        `${subject} of the dataset cannot be sent: ${fit.reason}. ` +
          "Shorten it, or set data.truncation to right, left or drop.",
      );
    }
    const why = `${subject} is left out: ${fit.reason}.`;
    counts[fit.verdict === "filtered" ? "filtered" : "dropped"]++;
    if (fit.verdict === "unusable") ledger.warn("row_unusable", why);
    return why;
  }
  const { inputTokens, outputTokens, wantedOutput, tokenIds } = fit;
  const truncated = fit.truncated || row.truncated === true;
  const counted = check === "verified" || (check === "none" && terms.exact);
  const asked = truncated || constantOf(data.input_distribution) !== null;
  counts.kept++;
  if (truncated) counts.truncated++;
  if (fit.missed || check === "failed") counts.missed++;
  if (outputTokens < wantedOutput) {
    ledger.warn(
      "output_shortened",
      `Output lengths are lowered to fit the context: on line ${row.line}, to ${outputTokens}.`,
    );
  }
  const isEstimate = draft.hasTools && !terms.aligner.knowsTools(draft);
  if (isEstimate) {
    ledger.warn(
      "tools_estimated",
      `The tokens of tools, as on line ${row.line}, are estimates: the server did not count ` +
        "them, and no chat template here shows them. Name the model's tokenizer with --tokenizer.",
    );
  }
  const { dialect } = terms.context.server;
  if (ignoresFormat(api.type, dialect, row.options)) {
    ledger.warn(
      "row_format_ignored",
      `${PROFILES[dialect].title} ignores a row's response format, as on line ${row.line}, ` +
        `on ${API_TRAITS[api.type].title}. To have it followed, set api.type to chat.`,
    );
  }
  const isPriced = isPricedExactly(fit.content, terms.prices);
  if (!isPriced) {
    ledger.warn(
      "media_estimated",
      `The tokens of media, as on line ${row.line}, are estimates when rows are fitted to the ` +
        "context. Results have the server's counts.",
    );
  }
  const form = rowForm(api.type, dialect);
  return {
    line: row.line,
    ...tokenIds ? { ...partedIds(form, tokenIds), isIds: true } : partedWithMedia(
      fit.content,
      (content) => partedAtOpening(form, content, row.options, data.cache_bust),
    ),
    hasGrammar: hasGrammar(row.options),
    inputTokens,
    outputTokens,
    wantedOutput,
    truncated,
    exact: isPriced && (tokenIds !== undefined || (counted && !isEstimate) || asked),
    settled: tokenIds !== undefined || check !== "none",
  };
}

/** The inverse of `heldRowOf`, to give a row back or to align it again. */
export function rawRowOf({ line, head, rest, wantedOutput, truncated, media }: HeldRow): Row {
  const fields = fieldsOf(head, rest);
  const tokenIds = readTokenIds(fields);
  const options = readOptions(fields);
  const prompt = tokenIds ? "" : withFacts(readContent(fields), media) as Row["prompt"];
  const row = { line, prompt, outputTokens: wantedOutput, truncated };
  return { ...row, ...(tokenIds && { tokenIds }), ...(options && { options }) };
}
