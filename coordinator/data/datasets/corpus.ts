import { fileError } from "../../io/files.ts";
import { type OnEncoding, readText } from "../../io/text_file.ts";

/** Every agent receives the whole corpus, and this much is already some 15 million tokens. */
const MAX_CORPUS_MEGABYTES = 64;

/** The text that `data.corpus_file_path` names, for synthetic prompts to be sliced from. */
export async function readCorpus(path: string, onEncoding?: OnEncoding): Promise<string> {
  const text = await readText(path, MAX_CORPUS_MEGABYTES, onEncoding);
  if (text.trim() === "") {
    throw fileError(path, null, "is empty. Add text to it, or remove data.corpus_file_path.");
  }
  return text;
}
