//! The supervisor as it is built for systems without the sandbox, such as macOS, run here on Linux.

use std::io::Write;
use std::process::Stdio;

use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::protocol::{Frame, Request, Status};
use wasmcmd_tests::{Project, Started, repo};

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
