// Compares two Compose files. Only the services that changed are restarted, and no volume may be dropped.
import { parse } from "yaml";
import { changes, plugin } from "./wasmcmd";

type Section = Record<string, unknown>;
const read = (text: string): Record<string, Section | undefined> => parse(text, { merge: true }) ?? {};
const spell = (value: unknown): string | undefined => JSON.stringify(value);

export const diff = plugin(() => {
  const edit = changes().find((change) => change.path === 'texts["compose.yaml"]');
  if (typeof edit?.before !== "string" || typeof edit.after !== "string") return { action: "abstain" };
  const paths = [edit.path];
  const { services: had = {}, ...before } = read(edit.before);
  const { services: has = {}, ...after } = read(edit.after);

  const dropped = Object.keys(before.volumes ?? {}).find((name) => !(name in (after.volumes ?? {})));
  if (dropped) return { action: "refuse", reason: `the volume ${dropped} would be lost`, paths };
  const isWide = spell(before) !== spell(after) || Object.keys(had).some((name) => !(name in has));
  const changed = Object.keys(has).filter((name) => isWide || spell(had[name]) !== spell(has[name]));
  if (!isWide && changed.length === 0) return { action: "save", reason: "no service changed", paths };
  return { action: "update", reason: `restart ${changed.join(", ")}`, paths, variables: { SERVICES: changed.join(" ") } };
});
