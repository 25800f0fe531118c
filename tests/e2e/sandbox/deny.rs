//! `sandbox.deny` holds a path back from every grant, and leaves all beside it as it was.

use serde_json::json;
use wasmcmd_tests::Project;

use super::python;

const DENY: &str = "--deny .env --deny .aws --deny app/keys --deny absent/file";
const SNAPSHOT: &str = "ls -lAR --full-time .env .aws app/keys; cat .env; ls absent/file || true";

fn with_secrets() -> Project {
    let project = Project::default();
    for file in [".env", ".aws/config", ".aws/cli/cache", "app/keys/key"] {
        project.write(file, "private");
    }
    project.write("app/code", "public");
    project.write("old/file", "public");
    project.sh("ln -s .env planted").ok();
    project
}

#[test]
fn a_denied_path_is_closed_by_every_route() {
    let reopened = python("print(open(\"/proc/self/fd/%d\" % os.open(\".env\", os.O_PATH)).read())");
    let from_inside = python("print(os.read(os.open(\"config\", 0, dir_fd=os.open(\".aws\", os.O_PATH)), 9))");
    for script in [
        "cat .env",
        "cat .aws/config",
        "ls .aws",
        "cat app/../app/keys/key",
        "cat planted",
        "cd .aws; cat config",
        "cat /proc/self/cwd/.env",
        "ln -s ../.env old/link; cat old/link",
        "ln .env hard",
        "ln .aws/config old/hard",
        "mv .env moved",
        "mv .aws old",
        "mv app moved",
        "echo x > new; mv new .env",
        "echo x >> .env",
        ": > planted",
        "rm .env",
        "rm -r app",
        "touch .aws/cli/other",
        "chmod +x .aws/cli/cache",
        "mkdir absent; echo x > absent/file",
        "echo x > old/file; mv old absent",
        "ln -s old absent",
        &reopened,
        &from_inside,
    ] {
        let project = with_secrets();
        let before = project.sh(SNAPSHOT).ok().stdout;
        project
            .confined(DENY, script)
            .fails("`sandbox.deny` holds back")
            .never_says("private")
            .never_says("To allow it");
        assert_eq!(project.sh(SNAPSHOT).stdout, before, "{script}");
        with_secrets().confined("", script).ok();
    }
}

#[test]
fn the_kernel_refuses_it_too_when_the_path_changes_after_the_supervisor_has_looked() {
    let project = with_secrets();
    let race = "import ctypes, threading; libc = ctypes.CDLL(None); path = ctypes.create_string_buffer(b\"none\", 9)
def flip():
    while True: libc.strcpy(path, b\".env\"); libc.strcpy(path, b\"none\")
threading.Thread(target=flip, daemon=True).start()
for _ in range(TRIES):
    if (opened := libc.open(path, 0)) >= 0: print(os.read(opened, 9)); break";
    project.confined(DENY, &python(&race.replace("TRIES", "3000"))).ok().never_says("private");
    // With no supervisor to wait for, 3,000 tries can be over before a busy machine has run the other thread.
    project.confined("", &python(&race.replace("TRIES", "10**8"))).ok().says("private");
}

#[test]
fn all_beside_it_works_and_so_does_what_is_new() {
    let project = with_secrets();
    let script = "umask 027; ls . app; cat app/code old/file; echo new > new; echo more >> new; sed -i s/new/newer/ new; cat new
        echo x > app/new; mv app/new old; ln old/new hard; ln -s hard soft; cat soft; truncate -s 1 hard; chmod 600 hard; rm hard soft
        mkdir -p build/deep; cp /bin/true build/deep/tool; build/deep/tool; cp /bin/true tool; ./tool; stat -c '%n %a' build new
        rm -r old; mkdir old; touch old/again; mv build old; mkfifo pipe; echo piped > pipe & cat pipe; echo out > /dev/stdout
        for n in $(seq 50); do mkdir d$n; echo $n > d$n/f; echo $n > f$n; done; cat d50/f f50; tar -cf $TMPDIR/t.tar d*; rm -r d* f*";
    let ran = project.confined(DENY, script).ok().never_says("sandbox");
    ran.says("newer\nmore").says("build 750\nnew 640").says("piped\nout\n50\n50");
    assert_eq!(project.sh("ls -A . ../tmp | xargs").stdout, ".: .aws .env app new old pipe planted tool ../tmp:\n");
}

#[test]
fn it_goes_before_every_grant_and_widens_none() {
    let project = with_secrets();
    project.confined("--deny .aws --read .aws/config --write .aws", "cat .aws/config").fails("Permission denied");
    project.confined("--deny /etc/passwd", "cat /etc/group; cat /etc/passwd").fails("passwd: Permission denied");
    project.confined("--deny planted", "cat .env").fails("Permission denied");
    project
        .confined("--deny .env --write old", "cat app/code; touch old/new; touch new")
        .fails("'new': Permission denied");
    project.write("../outside/file", "private");
    project.confined("--deny .env", "ln -s ../outside/file link; cat link").fails("Permission denied");
    project.confined("--deny .env --write . --write ../outside/file", "ln ../outside/file hard").fails("hard");
    project.confined("--deny .env --write . --write ../outside", "ln ../outside/file hard").ok();
    // The supervisor opens files for the command, and must not open its own.
    let supervisors = "ln -s /proc/self/environ own; cat own /proc/$PPID/environ";
    project
        .confined("--deny /proc/none --deny .env", supervisors)
        .fails("Permission denied")
        .never_says("WASMCMD_CACHE");
    project.confined("--deny .env", "echo x > locked; chmod 0 locked; cat locked").fails("locked: Permission denied");
}

#[test]
fn what_could_not_be_held_back_is_an_error() {
    let project = with_secrets();
    project.confined("--deny *.pem", "true").fails("is a glob");
    project.sh("ln .env old/copy").ok();
    project.confined("--deny .env", "cat old/copy").fails("has a hard link").never_says("private");
}

#[test]
fn a_policy_imposes_it_on_commands_and_on_what_is_read_for_them() {
    let mut project = with_secrets();
    let returning =
        json!({"assetPaths": [".env", "planted", "app/code"], "watch": [".env", "app/code"], "create": "true"});
    let keys = |project: &Project, output: &str| project.record()[output].as_object().unwrap().len();
    project.apply(&returning).ok();
    assert_eq!((keys(&project, "assets"), keys(&project, "files")), (3, 2));
    project.sh("rm wasmcmd.state.json*").ok();

    project.write("../policy.yaml", "sandbox: {deny: [.env, .aws]}");
    project.set("WASMCMD_POLICY", "../policy.yaml");
    project.apply(&json!({"create": "cat .env", "sandbox": {"deny": []}})).fails("holds back").never_says("private");
    project.apply(&json!({"watch": [".aws/*"]})).fails("held back by a policy");
    project.apply(&returning).ok();
    assert_eq!((keys(&project, "assets"), keys(&project, "files")), (1, 1));
    project.write("wasmcmd.yaml", "packages: {all: {source: .}}\nresources: {}");
    project.wasmcmd("plan").fails("held back by a policy");
}

#[test]
fn closing_the_folder_of_a_denied_link_does_not_free_its_target() {
    let project = Project::default();
    project.sh("mkdir config; echo hunter2 > real; ln -s ../real config/.env; chmod 0 config").ok();
    // Root can search any folder, and so still finds the target.
    let cause = if rustix::process::geteuid().is_root() { "Permission denied" } else { "chmod u+x" };
    project.confined("--deny config/.env", "cat real").fails(cause).never_says("hunter2");
    project.confined("", "cat real; chmod 755 config").ok().says("hunter2");
}

#[test]
fn a_commands_descriptors_by_name_are_its_own() {
    let script =
        "cat <(echo one); echo two > file; cat /dev/stdin < file; chmod 600 /dev/fd/7 7< file; stat -c %a file";
    assert_eq!(with_secrets().confined("--deny .env", script).ok().stdout, "one\ntwo\n600\n");
}

#[test]
fn an_old_delete_gets_the_new_resources_denials_with_its_grants() {
    for (deny, expected) in [(json!(["../outside/key"]), ""), (json!([]), "kept")] {
        let project = Project::default();
        project.write("../outside/key", "kept");
        let delete = ": $V; cat ../outside/key > seen || :";
        let old = json!({"create": "true", "delete": delete, "environment": {"V": 1}, "triggers": [1]});
        project.apply(&old).ok();
        let edit = json!({"environment": {"V": 2}, "triggers": [2], "sandbox": {"read": ["../outside"], "deny": deny}});
        project.apply(&crate::with(&old, edit)).ok();
        assert_eq!((project.has("seen"), project.read("seen").as_str()), (true, expected));
    }
}
