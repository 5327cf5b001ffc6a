import { createHash } from "node:crypto";
import { z } from "zod";

export const inputFileSchema = z.object({
  /** A dataset's files are listed as far as the run read them. `sessions` are agent traces too. */
  role: z.enum(["dataset", "sessions", "trace", "corpus", "media"]),
  name: z.string(),
  /** The commit, for a file of the Hub. */
  revision: z.string().optional(),
  /** These three are null for a pipe. */
  bytes: z.int().nullable(),
  /** Also null if the file changed in mid-run, or the run was too short to read all of it. */
  sha256: z.string().nullable(),
  /** Of samples spread over the file, which stands in for a missing `sha256`. */
  sampled: z.string().nullable(),
});
export type InputFile = z.infer<typeof inputFileSchema>;
export type InputRole = InputFile["role"];

/** One digest is itself. Several give that of their list, a line each. */
export function jointDigest(digests: readonly (string | null)[]): string | null {
  if (digests.length === 0 || digests.includes(null)) return null;
  if (digests.length === 1) return digests[0]!;
  return createHash("sha256").update(digests.map((one) => `${one}\n`).join("")).digest("hex");
}

/** A pipe is not known to differ from anything. */
function differ(a: InputFile, b: InputFile): boolean {
  if (a.sha256 && b.sha256) return a.sha256 !== b.sha256;
  return a.sampled !== null && b.sampled !== null &&
    (a.bytes !== b.bytes || a.sampled !== b.sampled);
}

interface InputChange {
  readonly role: InputRole;
  /** One is missing where the runs have different numbers of files. */
  readonly before: InputFile | undefined;
  readonly after: InputFile | undefined;
}

/** The first difference in each role. Files pair up in reading order, so names do not matter. */
export function changedInputs(a: readonly InputFile[], b: readonly InputFile[]): InputChange[] {
  return inputFileSchema.shape.role.options.flatMap((role) => {
    const [first, second] = [a, b].map((files) => files.filter((file) => file.role === role));
    // A longer run gets further into a dataset's files.
    const count = Math[role === "dataset" ? "min" : "max"](first!.length, second!.length);
    for (let at = 0; at < count; at++) {
      const [before, after] = [first![at], second![at]];
      const isRest = role === "dataset" && at === MAX_LISTED;
      if (isRest && before!.name !== after!.name) break;
      if (!before || !after || differ(before, after)) return [{ role, before, after }];
    }
    return [];
  });
}

const MAX_LISTED = 100;

/** Past 100 files of a role, one entry stands for the rest. */
export function listedInputs(files: readonly InputFile[]): InputFile[] {
  return [...Map.groupBy(files, ({ role }) => role)].flatMap(([role, own]) => {
    const rest = own.slice(MAX_LISTED);
    return rest.length === 0 ? own : [...own.slice(0, MAX_LISTED), {
      role,
      name: `${rest.length} more`,
      bytes: rest.reduce((sum, { bytes }) => sum + (bytes ?? 0), 0),
      sha256: jointDigest(rest.map(({ sha256 }) => sha256)),
      sampled: jointDigest(rest.map(({ sampled }) => sampled)),
    }];
  });
}

export function describeInput(file: InputFile | undefined): string {
  if (!file) return "no such file";
  const facts = [
    file.bytes === null ? "a pipe" : `${file.bytes.toLocaleString("en")} bytes`,
    file.sha256 && `sha256 ${file.sha256.slice(0, 8)}`,
    file.revision && `commit ${file.revision}`,
  ];
  return `${file.name} (${facts.filter(Boolean).join(", ")})`;
}
