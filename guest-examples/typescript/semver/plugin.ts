// A patch keeps, a minor version updates, and a major version or a downgrade replaces.
import { type Action, UNKNOWN, changes, plugin, settings } from "./wasmcmd";

function parse(version: string): number[] {
  const match = /^v?(\d+)(?:\.(\d+))?(?:\.(\d+))?(?:[-+].*)?$/.exec(version);
  if (!match) throw `not a version: ${version}`;
  return match.slice(1).map((part) => Number(part ?? 0));
}

function classify(old: number[], next: number[]): [Action, string] {
  const first = next.findIndex((part, index) => part !== old[index]);
  if (next[first] < old[first]) return ["replace", "downgrade"];
  if (first === 0) return ["replace", "major bump"];
  return first === 1 ? ["update", "minor bump"] : ["keep", "patch bump"];
}

export const diff = plugin(() => {
  const path = String(settings().path ?? "environment.VERSION");
  const { before, after } = changes().find((change) => change.path === path) ?? {};
  if (after === UNKNOWN) return { action: "replace", reason: "the new version is not known yet", paths: [path] };
  if (before === undefined || after === undefined) return { action: "abstain" };
  if (typeof before !== "string" || typeof after !== "string") {
    throw `${path} must be text; if it is secret, allow \`secrets\``;
  }
  const [action, kind] = classify(parse(before), parse(after));
  return { action, reason: `${kind}: ${before} → ${after}`, paths: [path] };
});
