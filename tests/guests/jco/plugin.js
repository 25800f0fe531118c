// Built with jco's defaults, which import wasi:http. The address is never dialled: the host has no HTTP client.
import { changes } from "wasmcmd:plugin/context@0.1.0";

export async function diff() {
  const request = await fetch("http://127.0.0.2:9/").then(() => "sent", () => "refused");
  return { action: "update", reason: `${changes().length} change, request ${request}`, paths: [], commands: [], variables: [] };
}
