// A resource on the SDK that `pulumi package add wasmcmd` generates.
import type * as pulumi from "@pulumi/pulumi";
import * as wasmcmd from "@pulumi/wasmcmd";

export function service(name: string, version: string, options?: pulumi.CustomResourceOptions): wasmcmd.local.Command {
  const args: wasmcmd.local.CommandArgs = {
    create: 'echo "$VERSION in $REGION"',
    environment: { VERSION: version },
    diff: [{ rules: { "environment.VERSION": wasmcmd.Action.Replace } }],
    sandbox: { write: [] },
    timeout: "5m",
  };
  return new wasmcmd.local.Command(name, args, options);
}
