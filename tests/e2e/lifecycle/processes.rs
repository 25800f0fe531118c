//! Output, children, timeouts and cancels, here and on a remote host, confined and not.

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, eventually, is_running, signal};

use crate::with;

/// Runs `test` with the inputs that put a command in each place, and with a folder that it works in.
fn everywhere(test: impl Fn(&Project, Value, &dyn Fn(&str) -> String)) {
    let sshd = Sshd::start("");
    for (is_remote, enabled) in [(false, true), (false, false), (true, false), (true, true)] {
        println!("remote: {is_remote}, confined: {enabled}");
        let project = Project::default();
        let dir = if is_remote { sshd.work("") } else { project.dir.display().to_string() };
        let place =
            if is_remote { json!({"type": "remote:Command", "connection": sshd.connection()}) } else { json!({}) };
        sshd.files.sh("rm -f work/*").ok();
        test(&project, with(&place, json!({"dir": dir, "sandbox": {"enabled": enabled}})), &|name| {
            project.read(&format!("{dir}/{name}"))
        });
    }
}

#[test]
fn a_long_line_is_whole_and_reaches_delete() {
    everywhere(|project, place, read| {
        project
            .apply(&with(
                &place,
                json!({"create": "head -c 300000 /dev/zero | tr '\\0' x", "delete": "cp $WASMCMD_STATE state"}),
            ))
            .ok();
        assert_eq!(project.record()["stdout"], "x".repeat(300_000));
        project.wasmcmd("destroy").ok();
        assert!(read("state").contains(&"x".repeat(300_000)));
    });
}

#[test]
fn bytes_that_are_not_text_are_recorded_with_a_warning() {
    everywhere(|project, place, _| {
        for script in ["printf 'a\\377\\0'", "printf 'b\\377'"] {
            project.apply(&with(&place, json!({"create": script}))).ok().says("stdout was not UTF-8");
        }
        assert_eq!(project.record()["stdout"], "b\u{fffd}");
    });
}

#[test]
fn a_background_child_lives_on_as_confined_as_it_began() {
    everywhere(|project, place, read| {
        let outside = project.outside("late");
        project.sh("chmod 777 ../outside").ok();
        let child = format!(
            "(until [ -e go ]; do sleep 0.05; done; touch {outside} 2>/dev/null; \
             touch mine && chmod 600 mine && echo yes > done) &"
        );
        project.apply(&with(&place, json!({"create": child}))).ok();
        project.write(&format!("{}/go", place["dir"].as_str().unwrap()), "");
        eventually("the child goes on", || read("done") == "yes\n");
        assert_eq!(project.has(&outside), place["sandbox"]["enabled"] == false);
    });
}

const FAMILY: &str = "(setsid sh -c 'trap \"\" TERM; echo $$ > stubborn; exec sleep 600' &)
                      sh -c 'trap \"echo term > noticed; exit\" TERM; echo $$ > polite; sleep 600 & wait' & wait";

#[test]
fn a_timeout_ends_every_descendant() {
    everywhere(|project, place, read| {
        project.apply(&with(&place, json!({"create": FAMILY, "timeout": 4}))).fails("timed out after 4 s");
        eventually("all have ended", || !is_running(&read("stubborn")) && !is_running(&read("polite")));
        assert_eq!(read("noticed"), "term\n");
    });
}

#[test]
fn ctrl_c_ends_every_descendant() {
    everywhere(|project, place, read| {
        project.declare(&json!({"it": with(&place, json!({"create": FAMILY}))}));
        let mut apply = wasmcmd_tests::Started(
            project.command("sh").args(["-c", "exec wasmcmd apply >said 2>&1"]).spawn().unwrap(),
        );
        eventually("both have started", || !read("stubborn").is_empty() && !read("polite").is_empty());
        signal(apply.0.id(), Signal::INT);
        assert_eq!(apply.0.wait().unwrap().code(), Some(1));
        assert!(project.read("said").contains("was cancelled"), "{}", project.read("said"));
        eventually("all have ended", || !is_running(&read("stubborn")) && !is_running(&read("polite")));
    });
}

#[test]
fn values_arrive_byte_for_byte_and_in_no_process_list() {
    let value = "-n it's $(touch ran) `x` \\n \"%s\" naïve\n\nmark-7f3a\n";
    everywhere(|project, place, read| {
        let create = "printf %s \"$V\" > variable; cat > stdin; cat /proc/[0-9]*/cmdline > listed 2>/dev/null; \
            echo '[1]' > $WASMCMD_OUTPUT";
        project
            .apply(&with(&place, json!({"create": create, "environment": {"V": value}, "stdin": format!("{value}\0")})))
            .ok()
            .never_says("warning");
        assert_eq!((read("variable"), read("stdin")), (value.into(), format!("{value}\0")));
        assert!(read("listed").contains("wasmcmd") && !read("listed").contains("mark-7f3a"));
        assert_eq!(project.record()["result"], json!([1]));
    });
}

#[test]
fn output_past_the_cap_is_cut_and_the_resource_recorded() {
    let project = Project::default();
    let inputs = json!({
        "create": "head -c 30000000 /dev/zero | tr '\\0' x; touch finished",
        "maxOutput": "1KiB",
        "logging": "none",
    });
    project.apply(&inputs).ok().says("only the first 1 KiB of stdout");
    assert_eq!((project.record()["stdout"].as_str().unwrap().len(), project.has("finished")), (1024, true));
}

#[test]
fn a_command_that_exits_0_when_stopped_is_not_recorded() {
    everywhere(|project, place, _| {
        project
            .apply(&with(&place, json!({"create": "trap 'exit 0' TERM; sleep 600 & wait", "timeout": 1})))
            .fails("timed out");
        assert!(project.record().is_null());
    });
}
