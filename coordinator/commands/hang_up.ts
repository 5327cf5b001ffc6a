/** A child process inherits an ignored SIGHUP, so it survives one exactly if this process would. */
function heedsHangUp(): boolean {
  const mayAsk = Deno.permissions.querySync({ name: "run" }).state === "granted";
  if (Deno.build.os === "windows" || !mayAsk) return true;
  try {
    return !new Deno.Command("/bin/sh", { args: ["-c", "kill -s HUP $$"] }).outputSync().success;
  } catch {
    return true;
  }
}

/** False under `nohup`. Half a second after it starts, Deno sets a handler that hides this. */
export const HEEDS_HANG_UP: boolean = heedsHangUp();
