"""For the type checker: a quantity may be given with its unit, and is read back as one type."""

import pulumi
import pulumi_wasmcmd as wasmcmd


def timeout() -> pulumi.Output[float | None]:
    retry = wasmcmd.RetryArgs(attempts=2, delay="1s")
    return wasmcmd.local.Command("it", timeout="5m", retry=retry, max_output=1024).timeout


def delay(retry: wasmcmd.outputs.Retry) -> float | None:
    return retry.delay


def memory(limits: wasmcmd.outputs.CommandLimits) -> str | None:
    return limits.memory
