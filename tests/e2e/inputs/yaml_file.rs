//! `wasmcmd.yaml` as people type it.

use serde_json::json;
use wasmcmd_tests::Project;

#[test]
fn every_spelling_gives_what_was_meant() {
    let yaml = "x-shared: &shared {V: 1.10}\nresources:\n  it:\n    create: |\n      echo $V $N $B $Z $E\n    \
        environment: {<<: *shared, N: 8080, B: true, Z: 007, E: 🦀}\n";
    let json = "{\n\t\"resources\": {\"it\": {\"create\": \"echo $V $N $B $Z $E\",\n\t\"environment\": {\"V\": 1.10, \
        \"N\": 8080, \"B\": true, \"Z\": \"007\", \"E\": \"\\ud83e\\udd80\"}}}}";
    let utf16: Vec<u8> = format!("\u{feff}{yaml}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [yaml.into(), yaml.replace('\n', "\r\n").into(), format!("\u{feff}{yaml}").into(), json.into(), utf16] {
        let project = Project::default();
        project.write("wasmcmd.yaml", file);
        project.wasmcmd("apply").ok();
        assert_eq!(project.record()["stdout"], json!("1.10 8080 true 007 🦀"));
    }
}

#[test]
fn a_mistake_points_at_its_line_and_nothing_runs() {
    let project = Project::default();
    let deep = format!("triggers: {}{}", "[".repeat(150), "]".repeat(150));
    for (line, error) in [
        ("enviroment: {A: b}", "resources.it.enviroment: unknown key. Did you mean `environment`?"),
        ("sandbox: {netwrok: []}", "resources.it.sandbox.netwrok: unknown key. Did you mean `network`?"),
        ("sandbox: {network: [example.com]}", "resources.it.sandbox.network[0]: `example.com` has no port"),
        ("sandbox: false", "resources.it.sandbox: expected a map, as in {enabled: false}"),
        ("connection: {host: a}", "resources.it.connection: unknown key. It belongs to `remote:Command`"),
        ("interpreter: bash", "resources.it.interpreter: expected a list, as in [a, b], found text"),
        ("timeout: soon", "resources.it.timeout: expected seconds"),
        ("type: local:command", "resources.it.type: unknown type `local:command`. Did you mean `local:Command`?"),
        ("diff: [{rules: {a: destroy}}]", "resources.it.diff[0].rules.a: `destroy` is not a choice"),
        ("diff: [{plugin: a, script: b}]", "resources.it.diff[0]: `plugin` and `script` are separate deciders"),
        ("diff: [{plugin: no.wasm}]", "resources.it.diff[0]: plugin no.wasm: can't read"),
        ("create: again", "`create` is given twice"),
        ("update: echo a: b", "not valid YAML"),
        ("watch: [!skip]", "YAML reads a value that starts with `!` as a tag. Quote it"),
        (&deep, "values are nested more than 100 deep"),
    ] {
        project.write(
            "wasmcmd.yaml",
            format!("resources:\n  first: {{create: touch ran}}\n  it:\n    create: 'true'\n    {line}\n"),
        );
        project.wasmcmd("apply").fails(&format!("wasmcmd.yaml:5: {error}"));
    }
    project.write("wasmcmd.yaml", "resources:\n  it:\n    create:\u{a0}touch ran\n");
    project.wasmcmd("apply").fails("line 3 has a no-break space");
    project.write("wasmcmd.yaml", "");
    project.wasmcmd("apply").fails("`resources` is missing");
    assert!(!project.has("ran"));
}

#[test]
fn a_terminal_gets_colour_live_output_and_elapsed_time() {
    let project = Project::default();
    project
        .declare(&json!({"it": {"create": "echo early; until grep -q 'still r[u]nning' screen; do sleep 0.1; done"}}));
    project.wasmcmd("plan").ok().says("+ create").never_says("\x1b[");
    project
        .sh("TERM=xterm script -qfec 'wasmcmd apply' screen")
        .ok()
        .says("\x1b[32m+ create")
        .says("early")
        .says("it: still running");
}
