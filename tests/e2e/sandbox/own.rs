//! What a command makes for itself needs no grant, and the same thing of another process stays closed.

use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use wasmcmd_tests::{Project, Run, Started, eventually};

use super::python;

/// Runs `script` confined, and calls `meanwhile` with what it has written to `told`. The script goes on once the
/// file `go` exists.
fn while_it_waits(project: &Project, grants: &str, script: &str, meanwhile: impl FnOnce(&str)) -> Run {
    project.sh("rm -f told go").ok();
    std::thread::scope(|threads| {
        let running = threads.spawn(|| project.confined(grants, script));
        eventually("the command has told", || project.read("told").ends_with('\n') || running.is_finished());
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| meanwhile(project.read("told").trim())));
        project.write("go", "");
        let run = running.join().unwrap();
        assert!(checked.is_ok(), "{}", run.text);
        run
    })
}

/// Python that writes `value` to `told`, and waits for `go`.
fn tell(value: &str) -> String {
    format!(
        "\nprint({value}, file=open(\"told\", \"w\"), flush=True)\nwhile not os.path.exists(\"go\"): time.sleep(0.02)\n"
    )
}

#[test]
fn a_command_talks_to_itself_on_a_port_of_the_kernels_choice() {
    let project = Project::default();
    let node = "const server = require('http').createServer((_, out) => out.end('hello')).listen(0, () =>
        require('child_process').exec(`curl -fsS localhost:${server.address().port}`, async (_, proxied) => {
            console.log(proxied, await (await fetch(`http://127.0.0.1:${server.address().port}`)).text());
            process.exit();
        }))";
    project.write("serve.js", node);
    project.confined("", "node serve.js").ok().says("hello hello").never_says("sandbox");
    let unbound = "s = socket(); s.listen(); create_connection((\"localhost\", s.getsockname()[1])); s.accept()";
    project.confined("", &python(unbound)).ok().never_says("sandbox");
}

#[test]
fn nobody_else_reaches_that_port_without_a_grant() {
    let project = Project::default();
    let script = python(&format!("s = create_server((\"127.0.0.1\", 0)){}", tell("s.getsockname()[1]")));
    let connect = |port: &str, limit| {
        TcpStream::connect_timeout(&format!("127.0.0.1:{port}").parse().unwrap(), Duration::from_secs(limit))
    };
    while_it_waits(&project, "", &script, |port| assert!(connect(port, 1).is_err())).ok();
    while_it_waits(&project, "--network localhost:*", &script, |port| assert!(connect(port, 60).is_ok())).ok();
    // The command can't take the key off, or add one that an accomplice knows.
    for option in [14, 32] {
        let unseal = format!("socket().setsockopt(IPPROTO_TCP, {option}, bytes(216))");
        project.confined("", &python(&unseal)).fails("Protocol not available");
    }
}

#[test]
fn a_port_that_it_has_closed_is_not_its_own_when_another_takes_it() {
    let project = Project::default();
    let code = format!(
        "s = create_server((\"127.0.0.1\", 0)); address = s.getsockname(); s.close(){}create_connection(address)",
        tell("address[1]")
    );
    let mut taken = None;
    let mut take = |port: &str| taken = Some(TcpListener::bind(format!("127.0.0.1:{port}")).unwrap());
    while_it_waits(&project, "", &python(&code), &mut take).fails("ConnectionRefusedError");
    while_it_waits(&project, "--network localhost:*", &python(&code), &mut take).ok();
}

#[test]
fn its_own_socket_file_is_open_and_another_under_the_same_name_is_not() {
    let project = Project::default();
    let _other = UnixListener::bind(project.dir.join("other")).unwrap();
    let own = "s = socket(AF_UNIX); s.bind(\"own\"); s.listen(); socket(AF_UNIX).connect(\"own\"); print(\"reached\")";
    let swapped =
        python(&format!("{own}; os.remove(\"own\"); os.link(\"other\", \"own\"); socket(AF_UNIX).connect(\"own\")"));
    for grants in ["", "--network *"] {
        project.confined(grants, &format!("rm -f own; {swapped}")).fails("PermissionError").says("reached");
    }
    project.confined("--sockets .", &format!("rm -f own; {swapped}")).ok();
    project.confined("", &python("socket(AF_UNIX).bind(\"../outside/own\")")).fails("PermissionError");
}

#[test]
fn the_key_agents_work_in_a_write_grant() {
    let project = Project::default();
    let ssh = "ssh-keygen -q -t ed25519 -N '' -C mine -f key; ssh-agent -a agent sh -c 'ssh-add -q key; ssh-add -l'";
    project.confined("", ssh).ok().says("mine (ED25519)").never_says("sandbox");
    let gpg = "export GNUPGHOME=$PWD/keys; mkdir -m 700 keys; trap 'gpgconf --kill all' EXIT
        gpg --batch --passphrase '' --quick-generate-key me@example.test ed25519; gpg --sign key.pub; gpg --verify key.pub.gpg";
    project.confined("", gpg).ok().says("Good signature").never_says("sandbox");
}

#[test]
fn its_shared_memory_is_its_own() {
    let project = Project::default();
    project.write("pool.py", include_str!("../../programs/sandbox/pool.py"));
    project.confined("", "python3 pool.py").ok().says("fork done\nspawn done").never_says("sandbox");

    let other = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    std::fs::write(&other, "private").unwrap();
    let name = other.path().file_name().unwrap().display();
    let with_memory = |code: &str| python(&format!("import _posixshmem as shm; name = \"/{name}\"; {code}"));
    let (read, remove) =
        (with_memory("print(os.read(shm.shm_open(name, os.O_RDWR), 9))"), with_memory("shm.shm_unlink(name)"));
    project.confined("", &read).fails("PermissionError");
    project.confined("", &remove).fails("PermissionError");
    // Its own of the same name is another, and ends with it.
    let same_name = "own = shm.shm_open(name, os.O_RDWR | os.O_CREAT); os.write(own, b\"changed\"); print(os.readlink(f\"/proc/self/fd/{own}\"))";
    let own = project.confined("", &with_memory(same_name)).ok().stdout;
    assert!(own.starts_with("/dev/shm/") && !std::path::Path::new(own.trim()).exists(), "{own}");
    project.confined("--write /dev/shm", &format!("{read}; {remove}")).ok().says("private");
}

#[test]
fn its_terminals_are_its_own() {
    let project = Project::default();
    project.confined("", "script -qec 'test -t 0 && tty' /dev/null").ok().says("/dev/pts/").never_says("sandbox");
    // The first terminals have a rule, and the supervisor opens the others.
    let by_name = "
for _ in range(5):
    master, terminal = os.openpty(); os.write(os.open(os.ttyname(terminal), os.O_RDWR), b\"own\"); print(os.read(master, 3).decode())";
    project.confined("", &python(&format!("pass{by_name}"))).ok().says(&"own\n".repeat(5));
    project.confined("", "script -qec 'stty sane < $(tty); echo named > $(tty)' /dev/null").ok().says("named");

    // The other terminal may well get the number that the command's has just had.
    let code = format!(
        "[os.close(end) for _ in range(4) for end in os.openpty()]{}os.open(open(\"name\").read().strip(), os.O_RDWR)",
        tell("0")
    );
    let hold = python("print(os.ttyname(os.openpty()[1]), file=open(\"name\", \"w\"), flush=True); time.sleep(600)");
    let mut other = None;
    let mut open_another = |_: &str| {
        project.write("name", "");
        other = Some(Started(project.command("sh").args(["-c", &format!("exec {hold}")]).spawn().unwrap()));
        eventually("the other terminal is open", || project.read("name").ends_with('\n'));
    };
    while_it_waits(&project, "", &python(&code), &mut open_another).fails("PermissionError");
    while_it_waits(&project, "--write . --write /dev/pts", &python(&code), &mut open_another).ok();
}

#[test]
fn another_process_socket_stays_closed_when_it_is_linked_or_moved_into_tmpdir() {
    let project = Project::default();
    let _other = UnixListener::bind(project.dir.join("other.sock")).unwrap();
    let connect = python("import socket, os; socket.socket(socket.AF_UNIX).connect(os.environ[\"AT\"])");
    project.confined("--sockets other.sock", &format!("AT=other.sock {connect}")).ok();
    for bring in ["ln", "mv"] {
        project
            .confined("", &format!("{bring} other.sock $TMPDIR/s; AT=$TMPDIR/s {connect}"))
            .fails("connect to the socket");
    }
}

#[test]
fn a_grant_to_listen_everywhere_opens_no_local_port() {
    let (project, server) = (Project::default(), wasmcmd_tests::servers::Http::on("127.0.0.1:0"));
    let port = server.port;
    for client in [format!("exec 3<> /dev/tcp/0.0.0.0/{port}"), format!("curl -fsS --noproxy '' http://0.0.0.0:{port}")]
    {
        project.confined("--network 0.0.0.0:*", &client).fails("The sandbox refused");
    }
    assert_eq!(server.count(), 0);
    project.confined(&format!("--network localhost:{port}"), &format!("exec 3<> /dev/tcp/0.0.0.0/{port}")).ok();
}
