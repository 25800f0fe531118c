"""A resource on the SDK that `pulumi package add wasmcmd` generates."""

import pulumi
import pulumi_wasmcmd as wasmcmd


def service(name: str, version: str, options: pulumi.ResourceOptions | None = None) -> wasmcmd.local.Command:
    return wasmcmd.local.Command(
        name,
        create='echo "$VERSION in $REGION"',
        environment={"VERSION": version},
        diff=[wasmcmd.DeciderArgs(rules={"environment.VERSION": wasmcmd.Action.REPLACE})],
        sandbox=wasmcmd.SandboxArgs(write=[]),
        timeout="5m",
        opts=options,
    )
