// Which entries of headers and bodies are credentials, going by their names.

const CREDENTIAL_NAME =
  /(key|token|secret|passw(or)?d|auth(orization)?|credentials?|cookie|signature)s?$/i;
const NUMERIC_CREDENTIAL_NAME =
  /(key|secret|passw(or)?d|credential|(^|access|api|auth|bearer|refresh|session)[-_]?token|(^|[-_])auth(orization)?)$/i;
const VOCABULARY_NAME = /(bos|eos|pad|unk|stop|special)_tokens?$/i;

export const CREDENTIAL_HEADER =
  /auth(?!ority)|cookie|secret|passw|credential|signature|jwt|bearer|(api|access)[-_]?key|(token|(?<!(cache|routing|idempotency|partition)[-_])key)$/i;

export function namesCredential(name: string | number): boolean {
  return typeof name === "string" && CREDENTIAL_NAME.test(name) && !VOCABULARY_NAME.test(name);
}

/** A number is a credential only under a name that cannot be a count's, as `max_tokens` is. */
export function namesNumericCredential(name: string | number | undefined): boolean {
  return typeof name === "string" && NUMERIC_CREDENTIAL_NAME.test(name);
}

export function isCredentialHeader(name: string, value: string): boolean {
  return CREDENTIAL_HEADER.test(name) || /^(bearer|basic|token) /i.test(value);
}

/** Whether a field of a body is a credential, or has one inside. */
export function holdsCredential(name: string, value: unknown, isBelowOne = false): boolean {
  const isNamed = isBelowOne || namesCredential(name);
  if (typeof value === "number") return namesNumericCredential(name);
  if (typeof value !== "object" || value === null) return isNamed && typeof value === "string";
  return Object.entries(value).some(([key, item]) => holdsCredential(key, item, isNamed));
}
