//! Generated and official SDKs, as inline Automation API programs.

use wasmcmd_tests::{Project, Stack, repo};

/// With our provider under both names, and the SDKs that Pulumi's generator makes of its schema.
fn with_sdks() -> Stack {
    let stack = crate::pulumi::takeover::as_command(Stack::uninitialised(), &crate::pulumi::takeover::ours());
    stack.sh("wasmcmd schema pulumi | sdkgen sdk").ok();
    stack
}

const EXPECTED: &str = "1 in explicit, 2 in stack, official\n";

#[test]
fn typescript_programs_type_check_run_and_can_be_mocked() {
    let (stack, root) = (with_sdks(), repo("").display().to_string());
    stack.sh(&format!(
        "ln -s {root}/tests/tools/node_modules ../node_modules; mkdir -p node_modules/@pulumi
         cp {root}/guest-examples/typescript/program/*.ts {root}/tests/programs/inline.ts .
         tsc='../node_modules/.bin/tsc --strict --skipLibCheck --esModuleInterop --module commonjs --target es2022 --types node'
         $tsc sdk/nodejs/index.ts; mv sdk/nodejs node_modules/@pulumi/wasmcmd
         $tsc *.ts; node service.test.js; node inline.js"
    ))
    .ok()
    .says("pass 1")
    .never_says("is expected to have version")
    .says(EXPECTED);
}

#[test]
fn python_programs_type_check_and_run() {
    let (stack, root) = (with_sdks(), repo("").display().to_string());
    let copy = format!(
        "pip install -q --no-index --no-deps --no-build-isolation --target . sdk/python; \
         cp {root}/guest-examples/python/program/*.py {root}/tests/programs/inline.py \
         {root}/tests/programs/quantities.py ."
    );
    stack
        .sh(&format!("{copy}; mypy --strict --implicit-reexport --follow-imports=silent service.py quantities.py; python inline.py"))
        .ok()
        .says(EXPECTED);
}

#[test]
fn a_go_program_configures_the_provider_both_ways() {
    Stack::uninitialised().sh("inline-go").ok().says("explicit stack\n");
}

#[test]
fn our_proto_agrees_with_pulumis_descriptors() {
    let run = Project::default().sh(&format!(
        "python {} {}",
        repo("tests/programs/check_proto.py").display(),
        repo("host/proto/pulumi.proto").display()
    ));
    assert!(run.ok().stdout.split(' ').next().unwrap().parse::<u32>().unwrap() > 90);
}
