//! A run in which one of several steps fails, or one of several hosts is down.

use serde_json::{Value, json};
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::Sshd;

use crate::with;

fn logging(name: &str) -> Value {
    json!({"create": format!("echo {name} >> log"), "delete": format!("echo no-{name} >> log")})
}

#[test]
fn a_run_ends_with_what_was_done_what_failed_and_what_was_not_reached() {
    let project = Project::default();
    project.declare(&json!({"a": logging("a"), "b": {"create": "exit 3"}, "c": logging("c")}));
    project.wasmcmd("apply").fails("Done: a. Failed: b. Not reached: c.");
    let report = project.wasmcmd("apply --json").json();
    assert_eq!([1, 2].map(|index| &report["resources"][index]["status"]), ["failed", "not reached"]);
}

#[test]
fn keep_going_runs_what_does_not_take_the_failed_outputs_and_deletes_nothing() {
    let project = Project::default();
    let remade = |trigger: u32| with(&logging("f"), json!({"triggers": [trigger]}));
    project.declare(&json!({"f": remade(1), "g": with(&logging("g"), json!({"name": "g"}))}));
    project.wasmcmd("apply").ok();
    project.ran();
    let taking = |name: &str, from: &str| json!({"create": format!("echo {name} >> log"), "environment": {"V": {"$output": format!("{from}.stdout")}}});
    project.declare(&json!({
        "a": {"create": "test -e mended"},
        "b": taking("b", "a"),
        "c": taking("c", "b"),
        "d": {"create": "echo d >> log"},
        "e": {"create": "test -e mended || exit 4"},
        "f": remade(2),
    }));
    let run = project.wasmcmd("apply --yes --keep-going").fails("Done: d. Failed: a, e. Not reached: b, c, f, g.");
    run.says("a: `create` exited with status 1").says("e: `create` exited with status 4");
    assert_eq!(project.ran(), ["d"]);
    project.write("mended", "");
    project.wasmcmd("apply --yes --keep-going").ok();
    assert_eq!(project.sh("sort log | xargs").stdout, "b c f no-f no-g\n");
}

#[test]
fn a_refresh_reads_hosts_side_by_side_and_reports_each_though_one_is_down() {
    let project = Project::default();
    let [down, first, second] = [(); 3].map(|()| Sshd::start(""));
    let meeting = first.work("");
    // Each of the two reads ends only once the other has begun.
    let on = |sshd: &Sshd, own: &str, other: &str| {
        let read = format!(
            "cd {meeting}; [ -e drifted ] || exit 0; touch {own}; until [ -e {other} ]; do sleep 0.1; done; echo now"
        );
        let connection = with(&sshd.connection(), json!({"dialErrorLimit": 0}));
        json!({"type": "remote:Command", "connection": connection, "create": "true", "read": read, "timeout": 50})
    };
    project.declare(&json!({"a": on(&down, "x", "x"), "b": on(&first, "b", "c"), "c": on(&second, "c", "b")}));
    project.wasmcmd("apply").ok();
    drop(down);
    first.files.write("work/drifted", "");
    let plan = project
        .wasmcmd("plan --refresh --detailed-exitcode --markdown")
        .fails("Refreshed 2: 2 drifted or gone. Failed: a.");
    assert!(
        plan.code == Some(1) && plan.stdout.contains("2 to update") && plan.stdout.contains("Not read"),
        "{}",
        plan.text
    );
    let report = project.wasmcmd("refresh --json").json();
    assert_eq!([0, 1, 2].map(|index| &report["resources"][index]["status"]), ["failed", "drifted", "drifted"]);
    project.wasmcmd("apply --refresh").fails("a: ").never_says("b: update");
    project.wasmcmd("apply --refresh --keep-going").fails("Done: b, c.");
}
