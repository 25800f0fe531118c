//! Systems without the sandbox, such as macOS: the supervisor as it is built for them, and a kernel with no Landlock.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;
use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{Frame, Request, Status};
use wasmcmd_tests::{Project, Started, bin_folder, repo};

#[test]
fn an_unconfined_command_runs_and_a_confined_one_does_not() {
    let project = Project::default();
    let mut command = project.command(repo("target/helpers/portable/wasmcmd-helper"));
    let mut supervisor = Started(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut run = |confinement: Option<Confinement>| {
        let argv = ["sh", "-c", "touch ran; exit 3"].map(String::from).into();
        let request = Request { argv, dir: Some(project.dir.clone()), confinement, ..Request::default() };
        supervisor.0.stdin.as_mut().unwrap().write_all(&Frame::Run(request.into()).encode().unwrap()).unwrap();
        let Frame::Done(outcome) = Frame::read(supervisor.0.stdout.as_mut().unwrap()).unwrap() else { panic!() };
        outcome.status
    };
    let Status::NotStarted(reason) = run(Some(Confinement::default())) else { panic!("it ran") };
    assert!(reason.contains("needs Linux") && reason.contains("enabled: false") && !project.has("ran"), "{reason}");
    assert_eq!((run(None), project.has("ran")), (Status::Exited(3), true));
}

#[test]
fn one_machine_with_no_sandbox_can_say_so() {
    let mut project = Project::default();
    let inputs = json!({"create": "touch ../outside/made"});
    project.set("WASMCMD_ALLOW_UNCONFINED", "true");
    // Where there is a sandbox, it holds.
    project.apply(&inputs).fails("Permission denied").never_says("unconfined");

    project.sh("WASMCMD_MAX_LANDLOCK_ABI=0 wasmcmd apply").fails("does not offer Landlock");

    project.write("../shim/no_landlock.py", include_str!("../../programs/sandbox/no_landlock.py"));
    let (hider, real) = (project.root.path().join("shim/no_landlock.py"), bin_folder().join("wasmcmd"));
    project.write(
        "../shim/wasmcmd",
        format!("#!/bin/sh\nexec /usr/bin/python3 {} {} \"$@\"", hider.display(), real.display()),
    );
    project.sh("chmod +x ../shim/wasmcmd").ok();
    project.set("PATH", format!("{}/shim:/usr/bin:/bin", project.root.path().display()));
    project.write("../policy.yaml", "secretEnv: []");
    project.wasmcmd("apply --policy ../policy.yaml").fails("does not offer Landlock");
    project.confined("--policy ../policy.yaml", "touch ../outside/made").fails("does not offer Landlock");
    assert!(!project.has("../outside/made"));
    project.wasmcmd("apply").ok().says("the command runs unconfined");
    project.confined("", "rm ../outside/made").ok().says("the command runs unconfined");
    assert_eq!(project.record()["sandbox"], json!({"enabled": true}));

    project.env.remove("WASMCMD_ALLOW_UNCONFINED");
    project.wasmcmd("plan --detailed-exitcode").ok();
    project.confined("", "true").fails("WASMCMD_ALLOW_UNCONFINED=true");
}

#[test]
fn under_another_listener_doctor_fails_and_the_variable_lets_commands_run() {
    let project = Project::default();
    project.write("../with_listener.py", include_str!("../../programs/sandbox/with_listener.py"));
    let run = |variable: &str, command: &str| {
        project.sh(&format!("{variable} /usr/bin/python3 ../with_listener.py wasmcmd {command}"))
    };
    run("", "doctor").fails("not proven");
    run("", "run -- true").fails("WASMCMD_ALLOW_UNCONFINED=true");
    run("WASMCMD_ALLOW_UNCONFINED=true", "run -- true").ok().says("the command runs unconfined");
}
