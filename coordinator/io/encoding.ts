import { Buffer } from "node:buffer";

/** Why some bytes are not text. `before` is the readable text that precedes the fault. */
export class EncodingError extends Error {
  constructor(message: string, readonly before: string | null = null) {
    super(message);
  }
}

const SAVE_AS_UTF8 = "Save it as UTF-8, or convert it with iconv -f ENCODING -t UTF-8.";
const SAVE_AS_CSV = 'In the spreadsheet, use "Save as" and choose "CSV UTF-8".';
const unpackWith = (tool: string): string => `Unpack it with ${tool}; only gzip is read directly.`;
const CONVERT_ARROW = `Convert it to Parquet: python -c "import datasets; ` +
  `datasets.Dataset.from_file('FILE').to_parquet('data.parquet')"`;
const PARQUET_RULE = "Only rows are read from those, and only from a plain file: save it first " +
  "if it comes through a pipe, and unpack it if it is gzipped.";

/** Matched against what the library found, and the first bytes for kinds that it can miss. */
const NOT_TEXT: [RegExp, string][] = [
  [/parquet| 5041523115/, `a Parquet file. ${PARQUET_RULE}`],
  [/arrow|ffffffff/, `an Arrow file. ${CONVERT_ARROW}`],
  [/\/zip|sheet/, `an Excel workbook or a zip archive. ${SAVE_AS_CSV} ${unpackWith("unzip")}`],
  [/d0cf11e0/, `an Excel or Word file. ${SAVE_AS_CSV}`],
  [/28b52ffd/, `compressed with Zstandard. ${unpackWith("unzstd")}`],
  [/bzip2/, `compressed with bzip2. ${unpackWith("bunzip2")}`],
  [/x-xz/, `compressed with xz. ${unpackWith("unxz")}`],
  [/x-tar/, `a tar archive. ${unpackWith("tar -xf")}`],
  [/pdf/, "a PDF document. Extract its text with pdftotext."],
  [/utf-32/, `UTF-32 text. ${SAVE_AS_UTF8}`],
  [/octet-stream/, "a binary file, not text. Export it as CSV or JSON Lines in UTF-8."],
];

/** The library's names and TextDecoder's. Offered more, it takes a short French text for Greek. */
const LABELS: Record<string, string> = {
  "utf-8": "utf-8",
  "utf-16": "utf-16le",
  "utf-16-le": "utf-16le",
  "utf-16-be": "utf-16be",
  cp1252: "windows-1252",
};
const ENCODINGS = [...Object.keys(LABELS), "ascii", "utf-32"];
/** The library sees no UTF-16 in fewer bytes. */
const SHORTEST_SAMPLE = 16;

/** A strict decoder for these bytes and those after them. */
export async function decoderFor(bytes: Buffer): Promise<TextDecoder> {
  if (bytes.length === 0) return new TextDecoder();
  // Its models take up to 0.3 s to load, which an ASCII file is spared.
  const { chardet } = await import("jschardet");
  const sample = Buffer.alloc(Math.max(SHORTEST_SAMPLE, bytes.length), bytes);
  const options = { includeEncodings: ENCODINGS, compatNames: false, maxBytes: sample.length + 1 };
  const { encoding, mimeType } = chardet.detect(sample, options);
  const found = `${encoding} ${mimeType} ${bytes.toString("hex", 0, 5)}`;
  const kind = NOT_TEXT.find(([pattern]) => pattern.test(found));
  if (kind) throw new EncodingError(`is ${kind[1]}`);
  // TextDecoder does not take UTF-16's order from the mark.
  const label = found.includes(" feff") ? "utf-16be" : LABELS[encoding ?? "utf-8"];
  return new TextDecoder(label, { fatal: true, ignoreBOM: true });
}

/** Any bytes are valid Windows-1252, so damaged UTF-8 or Cyrillic would pass as wrong letters. */
function isNotWestern(bytes: Buffer): boolean {
  const without = (pattern: RegExp): number => bytes.toString("latin1").replace(pattern, "").length;
  const unlikely = /[\x80-\xff]{4,}|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}/g;
  return bytes.length - without(unlikely) > without(/[^\x80-\xff]/g) / 5;
}

/** The text of the next bytes of a file. `last` marks its end. */
export function decode(decoder: TextDecoder, bytes: Buffer, last = false): string {
  try {
    const text = decoder.decode(bytes, { stream: !last });
    if (decoder.encoding !== "windows-1252" || !isNotWestern(bytes)) return text;
  } catch { /* Refused below. */ }
  // The first bytes may be the end of a character.
  const before = /^\ufffd{0,3}([^\ufffd]*)\ufffd/.exec(bytes.toString())?.[1] ?? "";
  throw new EncodingError(
    `is damaged, cut off, or in an encoding other than UTF-8, UTF-16 and Windows-1252. ${SAVE_AS_UTF8}`,
    decoder.encoding.startsWith("utf-16") ? null : before,
  );
}
