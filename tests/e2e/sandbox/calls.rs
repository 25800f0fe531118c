//! A trapped system call behaves as the kernel's own. Each check runs without the sandbox too, which shows that it
//! asks for what the kernel does.

use wasmcmd_tests::Project;

use super::python;

const CHECKS: &str = include_str!("../../programs/sandbox/calls.py");

#[track_caller]
fn passes(check: &str, grants: &[&str]) {
    let project = Project::default();
    project.write("calls.py", CHECKS);
    let script = format!("timeout 60 python3 calls.py {check}");
    project.sh(&script).ok();
    for grants in grants {
        project.confined(grants, &script).ok().never_says("sandbox");
    }
}

#[test]
fn a_nonblocking_connect_returns_at_once() {
    passes("nonblocking_connect_returns_at_once", &["", "--network localhost:*"]);
}

#[test]
fn a_socket_keeps_its_options_its_copies_and_its_epoll_set() {
    passes("a_socket_keeps_its_options_its_copies_and_its_epoll_set", &["", "--network localhost:*"]);
}

#[test]
fn a_signal_interrupts_a_blocking_connect_or_restarts_it() {
    passes("a_signal_interrupts_a_blocking_connect", &[""]);
    passes("a_restarting_signal_does_not", &[""]);
}

#[test]
fn an_interrupted_call_leaves_nothing_under_way() {
    passes("an_interrupted_unix_connect_is_called_off", &["", "--network *"]);
    passes("an_interrupted_open_of_a_fifo_leaves_no_reader", &["", "--deny .env"]);
}

#[test]
fn a_dying_child_does_not_interrupt_the_next_kill() {
    passes("a_dying_child_does_not_interrupt_the_next_kill", &[""]);
}

#[test]
fn errors_are_the_kernels() {
    passes("errors_are_the_kernels", &["", "--network localhost:*"]);
}

#[test]
fn threads_connect_at_once() {
    passes("threads_connect_at_once", &[""]);
}

#[test]
fn closed_sockets_are_let_go() {
    passes("closed_sockets_are_let_go", &[""]);
}

#[test]
fn a_server_sees_a_close_through_the_proxy() {
    // In Python, a socket with a timeout is a non-blocking one.
    for timeout in ["None", "50"] {
        let code = format!(
            "from http.client import HTTPConnection; server = create_server((\"127.0.0.1\", 0)); \
             client = HTTPConnection(os.environ[\"https_proxy\"].removeprefix(\"http://\"), timeout={timeout}); \
             client.set_tunnel(*server.getsockname()); client.connect(); client.close(); \
             accepted = server.accept()[0]; accepted.settimeout(20); print(accepted.recv(1))"
        );
        Project::default().confined("", &python(&code)).ok().says("b''");
    }
}

#[test]
fn an_undumpable_program_is_served() {
    passes("an_undumpable_program_is_served", &["", "--network *"]);
}
