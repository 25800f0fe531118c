import { changes, plugin } from "./wasmcmd";

// Asked on every diff, with the old and new snapshots. Most plugins need only `changes()`.
export const diff = plugin(() => {
  for (const change of changes()) {
    if (change.path === "environment.NAME") {
      // A plan speaks for its paths. Other changes get the default, which is an update.
      return { action: "replace", reason: "it can't be renamed", paths: [change.path] };
    }
  }
  return { action: "abstain" };
});
