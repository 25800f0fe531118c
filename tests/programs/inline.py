"""Deploys the example on the generated SDK, and a program on the official one, as inline programs."""

import pulumi
import pulumi_command
import pulumi_wasmcmd
from pulumi import automation
from service import service


def program():
    provider = pulumi_wasmcmd.Provider("own", environment={"REGION": "explicit"}, timeout=60)
    official = pulumi_command.local.Command("official", create="echo official", triggers=[1])
    explicit = service("a", "1", pulumi.ResourceOptions(provider=provider))
    pulumi.export("all", [explicit.stdout, service("b", "2").stdout, official.stdout])


stack = automation.create_stack("dev", project_name="inline", program=program)
stack.set_config("wasmcmd:environment", automation.ConfigValue('{"REGION": "stack"}'))
outputs = stack.up().outputs
stack.preview(expect_no_changes=True)
print(", ".join(outputs["all"].value))
