// A unit test under Pulumi's mocks: no provider starts, and no command runs.
import assert from "node:assert";
import { test } from "node:test";
import * as pulumi from "@pulumi/pulumi";
import { service } from "./service";

test("the service may write nothing", async () => {
  await pulumi.runtime.setMocks({ newResource: ({ inputs }) => ({ id: "id", state: inputs }), call: ({ inputs }) => inputs });
  const sandbox = await new Promise((resolve) => service("api", "1.0.0").sandbox.apply(resolve));
  assert.deepStrictEqual(sandbox, { write: [] });
});
