"""Deploys the tests' package through its generated SDK, as an inline program."""

import pulumi
import pulumi_shop
from pulumi import automation


def program() -> None:
    provider = pulumi_shop.Provider("own", retries=5)
    options = pulumi.ResourceOptions(provider=provider)
    item = pulumi_shop.Item("it", name="a", tags=["x"], box=pulumi_shop.ItemBoxArgs(fragile=True), opts=options)
    numbers: list[pulumi.Output[int]] = [item.serial, pulumi_shop.get_double_output().value, item.size]
    pulumi.export("all", numbers)


def mistake() -> None:
    """Strict checking reports an ignore that isn't needed."""
    pulumi_shop.Item("it", name="a", size="large")  # type: ignore[call-overload]


stack = automation.create_stack("dev", project_name="inline", program=program)
outputs = stack.up().outputs
stack.preview(expect_no_changes=True)
print(*(int(number) for number in outputs["all"].value))
