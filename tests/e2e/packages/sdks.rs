//! The SDKs that Pulumi generates for a package.

use serde_json::json;
use wasmcmd_tests::repo;
use wasmcmd_tests::rpc::Program;

use super::{Site, shop};
use crate::with;

fn with_sdks() -> Site {
    let site = Site::new(false);
    // Its `Sandbox` must not be taken for wasmcmd's own type of that name.
    site.add(&with(&shop(), json!({"resources": {"Sandbox": {"runsOn": "remote", "create": "true"}}})));
    site.sh(&format!("pulumi package get-schema {} ./shop | sdkgen sdk", Program::ours().path.display())).ok();
    site
}

const EXPECTED: &str = "7 42 1\n";

#[test]
fn a_typescript_program_type_checks_and_deploys() {
    let (site, root) = (with_sdks(), repo("").display().to_string());
    let tsc = "../node_modules/.bin/tsc --strict --skipLibCheck --esModuleInterop --module commonjs --target es2022 --types node";
    site.sh(&format!(
        "ln -s {root}/tests/tools/node_modules ../node_modules; mkdir -p node_modules/@pulumi; cp {root}/tests/programs/shop.ts main.ts
         grep -q 'What it is called.' sdk/nodejs/item.ts; grep -q 'A thing for sale.' sdk/nodejs/item.ts
         {tsc} sdk/nodejs/index.ts; mv sdk/nodejs node_modules/@pulumi/shop; {tsc} main.ts; node main.js"
    ))
    .ok()
    .says(EXPECTED);
    assert_eq!(site.ran(), ["create a"]);
}

#[test]
fn a_python_program_type_checks_and_deploys() {
    let site = with_sdks();
    site.sh(&format!(
        "pip install -q --no-index --no-deps --no-build-isolation --target . sdk/python; cp {} main.py
         grep -q 'What it is called.' pulumi_shop/item.py
         mypy --strict --implicit-reexport --follow-imports=silent main.py; python main.py",
        repo("tests/programs/shop.py").display()
    ))
    .ok()
    .says(EXPECTED);
    assert_eq!(site.ran(), ["create a"]);
}

#[test]
fn a_go_program_type_checks() {
    let (site, tools) = (with_sdks(), repo("tests/tools/pulumi").display().to_string());
    // The module that built the Pulumi CLI has all that an SDK needs, and has compiled it.
    site.sh(&format!(
        "mkdir program; cp {tools}/go.* {} program; cp -r sdk/go/shop program/",
        repo("tests/programs/shop.go").display()
    ))
    .ok();
    let module = site.sh("sed -n 's/^module //p' program/go.mod").stdout;
    site.sh(&format!("cd program; grep -rlE '\"[^\"]*/shop(/[a-z]*)?\"' . | xargs sed -Ei 's,\"[^\"]*/shop(/[a-z]*)?\",\"{}/shop\\1\",'", module.trim())).ok();
    let mut vet = std::process::Command::new("go");
    wasmcmd_tests::Run::of(vet.args(["build", "-mod=mod", "./..."]).current_dir(site.dir.join("program"))).ok();
}
