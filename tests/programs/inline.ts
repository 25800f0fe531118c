// Deploys the example on the generated SDK, and a program on the official one, as inline programs.
import * as command from "@pulumi/command";
import * as pulumi from "@pulumi/pulumi";
import { LocalWorkspace } from "@pulumi/pulumi/automation";
import * as wasmcmd from "@pulumi/wasmcmd";
import { service } from "./service";

async function program() {
  const provider = new wasmcmd.Provider("own", { environment: { REGION: "explicit" }, timeout: 60 });
  const official = new command.local.Command("official", { create: "echo official", triggers: [1] });
  return { all: [service("a", "1", { provider }).stdout, service("b", "2").stdout, official.stdout] };
}

// A quantity may be given with its unit, and is read back as one type.
export function quantities(): pulumi.Output<[number | undefined, number | undefined, string | undefined]> {
  const it = new wasmcmd.local.Command("it", { timeout: "5m", retry: { attempts: 2, delay: "1s" }, maxOutput: 1024 });
  return pulumi.all([it.timeout, it.retry.apply((retry) => retry?.delay), it.maxOutput]);
}

async function main() {
  const stack = await LocalWorkspace.createStack({ stackName: "dev", projectName: "inline", program });
  await stack.setConfig("wasmcmd:environment", { value: '{"REGION": "stack"}' });
  const { outputs, stdout } = await stack.up();
  console.log(stdout);
  await stack.preview({ expectNoChanges: true });
  console.log(outputs.all.value.join(", "));
}

void main();
