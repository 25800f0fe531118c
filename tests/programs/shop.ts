// Deploys the tests' package through its generated SDK, as an inline program.
import * as pulumi from "@pulumi/pulumi";
import { LocalWorkspace } from "@pulumi/pulumi/automation";
import * as shop from "@pulumi/shop";

async function program() {
  const provider = new shop.Provider("own", { retries: 5, sandbox: { read: ["store"] } });
  const item = new shop.Item("it", { name: "a", tags: ["x"], box: { fragile: true }, grade: "2nd" }, { provider });
  const all: pulumi.Output<number>[] = [item.serial, shop.getDoubleOutput({}).value, item.size];
  return { all };
}

export function mistakes() {
  // @ts-expect-error: a size is a number.
  new shop.Item("it", { name: "a", size: "large" });
  // @ts-expect-error: the name is required.
  new shop.Item("it", {});
  // @ts-expect-error: this is not among the grades.
  new shop.Item("it", { name: "a", grade: "3rd" });
}

async function main() {
  const stack = await LocalWorkspace.createStack({ stackName: "dev", projectName: "inline", program });
  const { outputs } = await stack.up();
  await stack.preview({ expectNoChanges: true });
  console.log(outputs.all.value.join(" "));
}

void main();
