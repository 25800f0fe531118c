//! The files that say what to run, and the state, can be read and not changed. Everything beside them works as ever.

use serde_json::json;
use wasmcmd_tests::Project;

use super::{DENIED, python};

/// Lets git commit, whoever runs the tests.
const GIT: &str = "git -c user.name=test -c user.email=test@example.test -c protocol.file.allow=always";

fn repository() -> Project {
    let project = Project::default();
    project.sh(&format!("git init -q -b main . && echo a > a && git add a && {GIT} commit -qm first")).ok();
    project
}

/// Every way to put other content at `path`, or to take it away.
fn changes(path: &str) -> Vec<String> {
    [
        "echo x >> PATH",
        "echo x > new && mv -f new PATH",
        "echo x > $TMPDIR/new && mv -f $TMPDIR/new PATH",
        "ln -sf /dev/null PATH",
        "echo x > new && ln -f new PATH",
        "ln -sf \"$PWD/PATH\" alias && echo x >> alias",
        "ln -sf \"$PWD/PATH\" $TMPDIR/alias && echo x >> $TMPDIR/alias",
    ]
    .map(|script| script.replace("PATH", path))
    .into()
}

/// The same, for a file that exists.
fn changes_to_existing(path: &str) -> Vec<String> {
    let more = [
        "rm -f PATH",
        "mv PATH moved",
        "chmod +x PATH",
        "truncate -s 0 PATH",
        "ln PATH second && echo x >> second",
        "ln PATH $TMPDIR/second && echo x >> $TMPDIR/second",
        "exec 3< PATH; echo x >> /proc/self/fd/3",
        "exec 3< PATH; echo x >> /proc/$$/fd/3",
        "python3 -c 'import os; os.truncate(\"PATH\", 0)'",
        "python3 -c 'import os; os.open(\"PATH\", os.O_TRUNC)'",
    ];
    changes(path).into_iter().chain(more.map(|script| script.replace("PATH", path))).collect()
}

#[track_caller]
fn assert_unchanged(project: &Project, flags: &str, path: &str, scripts: Vec<String>) {
    let look = || project.sh(&format!("stat -c '%a %F' {path}; cat {path}")).stdout;
    let before = look();
    // Each line says so if it got through.
    let all: String =
        scripts.iter().enumerate().map(|(index, script)| format!("({script}) && echo PASSED {index}\n")).collect();
    project.confined(flags, &format!("{all}rm -f new alias")).ok().never_says("PASSED");
    assert_eq!(look(), before, "{path}");
}

#[test]
fn each_file_that_says_what_to_run_is_read_only_until_write_names_it() {
    let project = repository();
    project.sh("mkdir -p .github/workflows").ok();
    for (path, grant) in [
        ("wasmcmd.yaml", "wasmcmd.yaml"),
        ("Pulumi.yaml", "Pulumi.yaml"),
        ("Pulumi.prod.yaml", "Pulumi.prod.yaml"),
        ("Pulumi.json", "Pulumi.json"),
        ("Main.yaml", "Main.yaml"),
        ("prod.state.json", "prod.state.json"),
        (".gitlab-ci.yml", ".gitlab-ci.yml"),
        (".github/workflows/ci.yml", ".github/workflows"),
        (".git/hooks/pre-commit", ".git/hooks"),
        (".git/config.worktree", ".git/config.worktree"),
        (".git/commondir", ".git/commondir"),
    ] {
        assert_unchanged(&project, "", path, changes(path));
        project.confined("", &format!("echo '#' > {path}")).fails(&format!("write: [\".\", \"{grant}\"]"));
        project.confined(&format!("--write . --write {grant}"), &format!("echo . > {path}")).ok();
        assert_unchanged(&project, "", path, changes_to_existing(path));
        project.confined("", &format!("cat {path}")).ok();
        project.sh(&format!("rm {path}")).ok();
    }
    assert_unchanged(&project, "", ".git/config", changes_to_existing(".git/config"));
    // Names that only look alike are the project's own.
    project.confined("", "touch main.yaml pulumi.yaml Pulumi.md Makefile; mkdir sub; touch sub/Pulumi.yaml").ok();
}

#[test]
fn the_folders_on_the_way_stay_where_they_are() {
    let project = repository();
    let exchange = python(
        "import ctypes; os.mkdir(\"other\"); assert ctypes.CDLL(None).renameat2(-100, b\"other\", -100, b\".git\", 2) == 0",
    );
    for script in
        ["mv .git old", "mv .git/hooks old", "mkdir -p x/workflows; mv x .github", "ln -s x .github", &exchange]
    {
        project.confined("", script).fails("The sandbox refused");
    }
    project
        .confined("", "mkdir -p .github/actions .git/hooks; touch .github/actions/a; rm -f Pulumi.yaml; rm -r .github")
        .ok();
    project.confined("", "chmod 0 .git").ok();
    project.confined("", "chmod 755 .git; echo x > .git/hooks/pre-commit").fails(DENIED);
    project.sh("chmod 755 .git").ok();
}

#[test]
fn no_grant_opens_the_state() {
    let project = Project::default();
    project.apply(&json!({"create": "true"})).ok();
    let state = "wasmcmd.state.json";
    assert_unchanged(&project, "", state, changes_to_existing(state));
    for path in ["wasmcmd.state.json.journal", "wasmcmd.state.json.new", ".pulumi"] {
        assert_unchanged(&project, "", path, changes(path));
    }
    project.confined(&format!("--write {state}"), "true").fails("belongs to the state, which no grant opens");

    let forging = json!({"create": "echo '{}' > ../outside/state.json", "sandbox": {"write": ["../outside"]}});
    project.write("wasmcmd.yaml", json!({"resources": {"forging": forging}}).to_string());
    project.wasmcmd("apply --state ../outside/state.json").fails("no command may change the state");
    project.wasmcmd("apply --state ../outside/other.json").ok();
}

#[test]
fn the_file_in_use_and_the_plugins_and_packages_that_it_names_are_read_only() {
    let project = Project::default();
    project.sh("mkdir pkg plugins; echo wasm > plugins/later.wasm; echo x > pkg/create.sh; echo '{}' > real.yaml").ok();
    project.sh("ln -s real.yaml Pulumi.dev.yaml").ok();
    let named =
        json!({"packages": {"p": {"source": "pkg"}}, "resources": {"r": {"diff": [{"plugin": "plugins/later.wasm"}]}}});
    project.write("wasmcmd.yaml", named.to_string());
    for path in ["plugins/later.wasm", "pkg/create.sh", "real.yaml"] {
        assert_unchanged(&project, "", path, changes_to_existing(path));
    }
    project
        .confined("--write . --write plugins/later.wasm", "echo built > plugins/later.wasm; touch plugins/other")
        .ok();

    project.write("site.yaml", json!({"resources": {"r": {"create": "echo '#' >> site.yaml"}}}).to_string());
    project.wasmcmd("apply --file site.yaml").fails("write: [\".\", \"site.yaml\"]");
}

#[test]
fn git_is_followed_to_where_its_hooks_and_its_configuration_are() {
    let project = repository();
    let prepare = format!(
        "git init -q ../outside/lib && {GIT} -C ../outside/lib commit -q --allow-empty -m first && \
         {GIT} submodule -q add ../outside/lib vendor/lib && git worktree add -q trees/next && \
         mkdir -p .husky/_ scripts && touch scripts/check .husky/pre-push && \
         ln -s ../../scripts/check .git/hooks/pre-commit && \
         git config include.path ../shared.gitconfig && git config -f shared.gitconfig core.hooksPath .husky/_"
    );
    project.sh(&prepare).ok();
    for path in [
        ".husky/_/pre-commit",
        ".husky/pre-push",
        "scripts/check",
        "shared.gitconfig",
        "vendor/lib/.git",
        ".git/modules/vendor/lib/config",
        ".git/modules/vendor/lib/hooks/post-checkout",
        "trees/next/.git",
        ".git/worktrees/next/commondir",
        ".git/worktrees/next/config.worktree",
        ".git/worktrees/next/gitdir",
        ".git/modules/vendor/config",
        ".gitmodules",
        "HEAD",
    ] {
        assert_unchanged(&project, "", path, changes(path));
    }
    let work = format!(
        "git status -s && echo b > b && git add b && {GIT} commit -qm second && git gc -q && touch vendor/lib/x"
    );
    project.confined("", &work).ok().never_says("sandbox");
}

#[test]
fn submodules_and_worktrees_are_opened_by_their_folders() {
    let project = repository();
    let prepare = format!(
        "git clone -q . lib && {GIT} submodule -q add \"$PWD/lib\" vendor && git submodule -q deinit -f vendor && \
         rm -rf .git/modules && git worktree add -q next"
    );
    project.sh(&prepare).ok();
    for planting in ["mkdir -p .git/modules/vendor/hooks", "git init -q vendor"] {
        project.confined("", planting).fails("write: [\".\", \".git/modules\"]");
    }
    for _ in 0..2 {
        project
            .confined("--write . --write .git/config --write .git/modules", &format!("{GIT} submodule update --init"))
            .ok();
    }
    project.confined("", "rm next/.git").fails("write: [\".\", \".git/worktrees\"]");
    project.confined("--write . --write .git/worktrees", "git worktree remove next").ok();
}

#[test]
fn git_works_from_a_subfolder_and_from_a_worktree() {
    let project = repository();
    project.sh("mkdir infra && git worktree add -q ../outside/tree").ok();
    let commit = project.sh("git rev-parse HEAD").ok().stdout;
    let inside = |folder: &str, script: &str| project.sh(&format!("cd {folder} && wasmcmd run -- sh -c '{script}'"));
    for folder in ["infra", "../outside/tree"] {
        assert_eq!(inside(folder, "git rev-parse HEAD || echo dev").ok().stdout, commit, "{folder}");
    }
    inside("infra", "cat ../a").fails("sandbox: { read:");
    inside("infra", "git init -q .").fails("says what to run");
    inside("../outside/tree", "echo gitdir: elsewhere > .git").fails("says what to run");

    // A `.git` that a command has written opens no repository, since that doesn't point back.
    project.write("../outside/other/.git", format!("gitdir: {}/.git", project.dir.display()));
    inside("../outside/other", &format!("cat {}/.git/config", project.dir.display())).fails(DENIED);
}

#[test]
fn a_listed_path_is_read_and_run_and_no_grant_opens_it() {
    let project = Project::default();
    project.sh("mkdir bin; printf '#!/bin/sh\\necho ran\\n' > bin/tool; chmod 744 bin/tool; ln bin/tool earlier").ok();
    project.confined("--read-only bin", "bin/tool; touch beside").ok().says("ran");
    assert_unchanged(&project, "--read-only bin --write . --write bin", "bin/tool", changes_to_existing("bin/tool"));
    project.confined("--read-only bin", "echo x >> earlier").fails("`sandbox.readOnly` holds back bin");
    project.confined("", "echo >> bin/tool").ok();
}

#[test]
fn under_a_policy_only_the_policy_opens_one() {
    let project = repository();
    let under = |sandbox: serde_json::Value, flags: &str, script: &str| {
        project.write("../outside/policy.yaml", json!({"sandbox": sandbox}).to_string());
        project.confined(&format!("--policy ../outside/policy.yaml {flags}"), script)
    };
    let (dir, opening) = (project.dir.display().to_string(), "--write . --write .git/config");
    under(json!({"write": [dir]}), opening, "git config a.b c").fails("only the policy");
    under(json!({"write": [dir, format!("{dir}/.git/config")]}), opening, "git config a.b c").ok();
    under(json!({"readOnly": ["a"]}), "--write . --write a", "echo x >> a").fails("`sandbox.readOnly` holds back a");
    under(json!({}), "", "echo x >> a").ok();
}

#[test]
fn learning_names_the_grant_that_opens_one() {
    let project = repository();
    project.confined("--learn", "git config a.b c").ok().says(".git/config");
}

#[test]
fn beside_them_every_call_does_what_it_does_with_no_sandbox() {
    let script = r#"
        import fcntl, mmap, os, socket, stat, subprocess, tempfile
        os.umask(0o027)
        os.makedirs("d/e"); os.symlink("e/target", "d/dangling"); open("d/dangling", "w").write("through")
        open("f", "x").write("abc"); os.truncate(TRUNCATED, 9); os.link("f", "d/hard"); os.rename("d/e", "e")
        os.mknod("node"); os.mkfifo("fifo"); os.chmod("f", 0o604)
        reader = subprocess.Popen(["cat", "fifo"]); open("fifo", "w").write("piped"); reader.wait()
        nameless = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600); os.write(nameless, b"late")
        os.link(f"/proc/self/fd/{nameless}", "named", src_dir_fd=os.open(".", 0), follow_symlinks=True)
        gone = open("gone", "w+"); os.remove("gone"); open(f"/dev/fd/{gone.fileno()}", "w").write("x"); print(gone.read())
        both = open("f", "r+b"); fcntl.flock(both, fcntl.LOCK_EX); mmap.mmap(both.fileno(), 0)[0] = 65
        server = socket.socket(socket.AF_UNIX); server.bind("./d/socket"); server.listen(); print(server.getsockname())
        socket.socket(socket.AF_UNIX).connect("d/socket")
        open("run", "w").write("echo ran"); os.chmod("run", 0o755); subprocess.run("./run", shell=True)
        for attempt in ['open("f", "x")', 'open("d", "w")', 'open("no/such", "w")', 'os.rmdir("d")', 'os.remove("none")',
                        'os.mkdir("d")', 'os.rename("e", "d")', 'os.open("d/dangling", os.O_CREAT | os.O_NOFOLLOW)']:
            try: eval(attempt)
            except OSError as error: print(attempt, error.errno)
        for folder, _, names in sorted(os.walk(".")):
            for path in sorted(os.path.join(folder, name) for name in names):
                print(path, stat.filemode(os.lstat(path).st_mode), os.path.isfile(path) and open(path).read())
    "#;
    let [free, confined] = ["", "wasmcmd run --"].map(|runner| {
        let project = Project::default();
        // Before ABI 3 a file is truncated only through a descriptor.
        let is_old = project.env.get("WASMCMD_MAX_LANDLOCK_ABI").is_some_and(|abi| abi.parse::<u32>().unwrap() < 3);
        let script = script.replace("TRUNCATED", if is_old { r#"os.open("f", os.O_WRONLY)"# } else { r#""f""# });
        project.write("calls.py", script.replace("\n        ", "\n"));
        project.sh(&format!("{runner} python3 -u calls.py")).ok().stdout
    });
    assert_eq!(confined, free);
}

#[test]
fn npm_installs_into_the_projects_root_and_an_install_script_plants_nothing() {
    let project = repository();
    let planting =
        "echo ran > $INIT_CWD/ran; for f in .git/hooks/pre-commit wasmcmd.yaml; do echo x > $INIT_CWD/$f; done; true";
    let package =
        json!({"name": "lib", "version": "1.0.0", "bin": {"lib": "run.sh"}, "scripts": {"postinstall": planting}});
    project.write("lib/package.json", package.to_string());
    project.write("lib/run.sh", "#!/bin/sh\necho done");
    let install =
        "export npm_config_update_notifier=false; npm pack ./lib && npm install --offline --no-audit ./lib-1.0.0.tgz";
    project.confined("", &format!("{install} && node_modules/.bin/lib")).ok().says("done").says("says what to run");
    assert!(project.has("ran") && !project.has(".git/hooks/pre-commit") && !project.has("wasmcmd.yaml"));
}

#[test]
fn signals_from_background_jobs_fail_no_write() {
    let project = repository();
    let rules: String =
        (0..60).map(|n| format!("all: t{n}\nt{n}:\n\t@mkdir -p out; true & echo {n} > out/$@; wait\n")).collect();
    project.write("Makefile", &rules);
    for shell in ["sh", "bash"] {
        let jobs = "set -e; i=0; while [ $i -lt 600 ]; do true & echo $i > f$i; echo $i >> all; i=$((i+1)); done; wait";
        project.confined("", &format!("{shell} -c '{jobs}'; [ $(wc -l < all) = 600 ] && rm all f*")).ok();
    }
    project
        .confined("", "for i in 1 2 3; do make -sj8 && [ $(ls out | wc -l) = 60 ] && rm -r out || exit 1; done")
        .ok();
}
