// The plugin interface. `wasmcmd plugin build` writes this file again if it is missing.
import * as context from "wasmcmd:plugin/context@0.1.0";

export type Action = "abstain" | "keep" | "save" | "update" | "replace" | "delete-then-create" | "refuse";
export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
export type Properties = { [key: string]: Json | undefined };

/** The plugin was not allowed `secrets`. */
export const SECRET = Symbol("secret");
/** Not known until the deployment runs: answer for the worst case. */
export const UNKNOWN = Symbol("unknown");
/** `undefined` where the side is absent. An asset is its SHA-256. */
export type Side = Json | typeof SECRET | typeof UNKNOWN | undefined;

export interface Snapshot {
  inputs: Properties;
  outputs: Properties;
}

export interface Plan {
  action: Action;
  reason?: string;
  paths?: string[];
  commands?: string[];
  variables?: Record<string, string>;
}

function side(value: context.Side): Side {
  if (value?.tag === "secret") return SECRET;
  if (value?.tag === "unknown") return UNKNOWN;
  return value?.tag === "json" ? (JSON.parse(String(value.val)) as Json) : value?.val;
}

export function changes(): { path: string; before: Side; after: Side }[] {
  return context.changes().map(({ path, before, after }) => ({ path, before: side(before), after: side(after) }));
}

export const settings = (): Properties => JSON.parse(context.settings()) as Properties;
/** For a provider's or a policy's decider, the verdict so far. */
export const proposed = (): Action | undefined => (context.proposed() ?? undefined) as Action | undefined;
export const target = (): ReturnType<typeof context.target> => context.target();
export const log = (message: string): void => context.log(message);

type Raw = { inputs: string; outputs: string };

/** Makes the `diff` export. A thrown string fails the diff with that message; an Error adds its stack. */
export function plugin(decide: (old: Snapshot, next: Snapshot) => Plan): (old: Raw, next: Raw) => unknown {
  const parse = (raw: Raw): Snapshot => ({
    inputs: JSON.parse(raw.inputs) as Properties,
    outputs: JSON.parse(raw.outputs) as Properties,
  });
  return (old, next) => {
    try {
      const { action, reason = "", paths = [], commands = [], variables = {} } = decide(parse(old), parse(next));
      return { action, reason, paths, commands, variables: Object.entries(variables) };
    } catch (error) {
      throw error instanceof Error ? `${String(error)}\n${error.stack ?? ""}`.trimEnd() : String(error);
    }
  };
}
