// Replaces a certificate that is about to expire, though no input changed. It needs `allow.clock`.
import { type Properties, changes, plugin, settings } from "./wasmcmd";

const DAY = 86_400_000;

export const diff = plugin((old) => {
  if (Date.now() === 0) throw "the clock is frozen: add `allow: { clock: true }`";
  const expiry = Date.parse(String((old.outputs.result as Properties | undefined)?.notAfter));
  if (Number.isNaN(expiry)) throw 'create must write {"notAfter": "<ISO time>"} to $WASMCMD_OUTPUT';
  const daysLeft = Math.floor((expiry - Date.now()) / DAY);
  if (daysLeft < Number(settings().renewDays ?? 30)) {
    return { action: "replace", reason: `it expires in ${daysLeft} days` };
  }
  return changes().length > 0 ? { action: "replace", reason: "a certificate can't be edited" } : { action: "abstain" };
});
