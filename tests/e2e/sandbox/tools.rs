//! Real tools, each at a real job. Each runs with the grants that docs/tools.md gives it, fails without them, and runs
//! with those that `--learn` prints.

use std::time::Duration;

use serde_json::{Value, json};
use wasmcmd_tests::postgres::Postgres;
use wasmcmd_tests::private_network::{FAR, PrivateNetwork};
use wasmcmd_tests::servers::{Http, Relay};
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, repo};

use super::learn::{apply_with, learnt_block};

/// Each tool as the page names it, a script that does its job, and what that prints.
#[rustfmt::skip]
const JOBS: &[(&str, &str, &str)] = &[
    ("aws", "/usr/bin/aws --endpoint-url http://s3.corp.test s3api get-object --bucket b --key k got; cat got", "hello"),
    ("cargo", "cargo new -q --vcs none app; cd app; cargo run -q --offline", "Hello, world!"),
    ("curl", "curl -fsS http://api.corp.test/", "hello"),
    ("expect", "expect -c 'spawn sh -c {read word < /dev/tty; echo got $word}; send done\\r; expect eof'", "got done"),
    ("gcc, make", "echo 'int puts(const char *); int main() { puts(\"done\"); }' > app.c; make -s app; ./app", "done"),
    ("git", "git init -q a; git -C a -c user.name=t -c user.email=t@t commit -q --allow-empty -m done; git clone -q a b; git -C b log", "done"),
    ("git config, git remote", "git config core.pager less; git remote add other ../other; git config --local -l", "remote.other.url"),
    ("git push -u", "git init -q --bare far; git remote get-url origin; git push -u origin HEAD; git rev-parse @{upstream}", "set up to track"),
    ("git submodule", "git clone -q . lib; git -c protocol.file.allow=always submodule -q add \"$PWD/lib\" vendor; git submodule -q deinit -f vendor; git submodule -q update --init; git submodule", "vendor"),
    ("git over SSH", "$SSH $LOGIN git init -q --bare $FAR_FOLDER/r; GIT_SSH_COMMAND=$SSH git clone $LOGIN:$FAR_FOLDER/r", "empty repository"),
    ("go", "go mod init app; echo 'package main; func main() { println(\"done\") }' > app.go; go run .", "done"),
    ("gpg", "export GNUPGHOME=$PWD/keys; mkdir -m 700 keys; trap 'gpgconf --kill all' EXIT
        gpg --batch --passphrase '' --quick-generate-key me@example.test future-default
        echo done | gpg -e -r me@example.test | gpg -d", "done"),
    ("java", "java Job.java", "done"),
    ("jq", "echo '{\"a\": [\"done\"]}' | jq -r '.a[0]'", "done"),
    ("mvn", "echo '<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>b</artifactId><version>1</version></project>' > pom.xml
        mvn -B -o validate", "BUILD SUCCESS"),
    ("node", "node -e 'fetch(\"http://api.corp.test\").then(answer => answer.text()).then(console.log)'", "hello"),
    ("npm", "mkdir lib; echo '{\"name\": \"lib\", \"version\": \"1.0.0\"}' > lib/package.json; echo 'console.log(\"done\")' > lib/index.js
        export npm_config_update_notifier=false; npm pack ./lib; npm install --offline --no-audit ./lib-1.0.0.tgz; node -r lib -e ''", "done"),
    ("openssl", "openssl req -x509 -newkey ed25519 -noenc -subj /CN=done -keyout key.pem | openssl x509 -noout -subject", "done"),
    ("perl", "perl -MFile::Temp=tempfile -e '($file, $name) = tempfile(); print $file \"done\"; close $file; exec \"cat\", $name'", "done"),
    ("pip", "mkdir lib-1.dist-info; echo 'print(\"done\")' > lib.py; cd lib-1.dist-info; touch RECORD
        printf 'Metadata-Version: 2.1\\nName: lib\\nVersion: 1\\n' > METADATA; printf 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n' > WHEEL; cd ..
        python3 -m zipfile -c lib-1-py3-none-any.whl lib.py lib-1.dist-info
        pip install -q --isolated --disable-pip-version-check --no-index --target site ./*.whl; python3 site/lib.py", "done"),
    ("psql", "psql -XAt -h db.corp.test -p 5432 -U postgres -c \"select 'do' || 'ne'\"", "done"),
    ("python", "python3 pool.py", "spawn done"),
    ("rsync", "mkdir a; echo done > a/file; rsync -rlpt a/ ../outside/; cat ../outside/file", "done"),
    ("rsync over SSH", "echo done > file; rsync -e \"$SSH\" file $LOGIN:$FAR_FOLDER; $SSH $LOGIN cat $FAR_FOLDER/file", "done"),
    ("script", "script -qec 'test -t 0 && echo done' /dev/null", "done"),
    ("sqlite3", "sqlite3 data.db 'pragma journal_mode = wal; create table t (a); insert into t values (1); select count(*) || \" row\" from t'", "1 row"),
    ("ssh", "$SSH $LOGIN echo done", "done"),
    ("ssh-agent", "ssh-keygen -q -t ed25519 -N '' -C done -f own; ssh-agent sh -c 'ssh-add -q own; ssh-add -l'", "done"),
    ("tar, gzip", "mkdir a b; echo done > a/file; tar -czf a.tgz a; tar -C b -xzf a.tgz; cat b/a/file", "done"),
    ("terraform, tofu", "echo 'resource \"terraform_data\" \"it\" { input = \"done\" }' > main.tf; export CHECKPOINT_DISABLE=1
        tool=$(command -v tofu terraform | head -1); $tool init -no-color; $tool apply -auto-approve -no-color", "1 added"),
    ("tmux", "tmux -S socket new-session -d 'echo done; tmux wait-for -S ran; sleep 60' \\; wait-for ran
        until tmux -S socket capture-pane -p | grep done; do sleep 0.1; done; tmux -S socket kill-server", "done"),
    ("wget", "wget -q --no-hsts -O - http://api.corp.test/", "hello"),
];

/// The rows of the page's table: each tool, and its grants as a resource's `sandbox`.
fn documented() -> Vec<(String, Value)> {
    let page = std::fs::read_to_string(repo("docs/tools.md")).unwrap();
    let table = page.lines().skip_while(|line| !line.starts_with("|---")).skip(1).take_while(|line| !line.is_empty());
    let row = |line: &str| {
        let [_, tool, _job, grants, _] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let lists = grants.split('`').skip(1).step_by(2).map(|grant| {
            let (key, list) = grant.split_once(": ").unwrap();
            (key.to_string(), json!(list.trim_matches(['[', ']']).replace('"', "").split(", ").collect::<Vec<_>>()))
        });
        (tool.replace('`', ""), lists.collect())
    };
    table.map(row).collect()
}

/// A new project with what the jobs use, and `job` as its script.
fn prepared(job: &str, sshd: &Sshd) -> Project {
    let mut project = Project::default();
    project.write("Job.java", include_str!("../../programs/sandbox/Job.java"));
    project.write("pool.py", include_str!("../../programs/sandbox/pool.py"));
    project.write("../home/.ssh/deploy", sshd.files.read("user"));
    project.write("known", format!("git.corp.test {}", sshd.files.read("host.pub")));
    project.sh("chmod 600 ~/.ssh/deploy").ok();
    project.sh("git init -q; git -c user.name=t -c user.email=t@t commit -q --allow-empty -m first; git remote add origin far").ok();
    let ssh = "ssh -F none -i $HOME/.ssh/deploy -o IdentitiesOnly=yes -o UserKnownHostsFile=$PWD/known";
    let settings = format!("SSH=\"{ssh}\" LOGIN={}@git.corp.test FAR_FOLDER={}", USER.name, sshd.work(""));
    project.write("job.sh", format!("{settings}; export AWS_EC2_METADATA_DISABLED=true\n{job}"));
    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"] {
        project.set(name, "dummy");
    }
    project.set("PGPASSWORD", Postgres::PASSWORD);
    project
}

#[test]
#[ignore = "needs root: it makes a network"]
fn each_tool_does_its_job_with_the_documented_grants_and_with_the_learnt_ones() {
    let documented = documented();
    assert_eq!(
        documented.iter().map(|(tool, _)| &**tool).collect::<Vec<_>>(),
        JOBS.iter().map(|job| job.0).collect::<Vec<_>>()
    );
    PrivateNetwork::enter(|_| {
        let (sshd, _server) = (Sshd::start(&format!("ListenAddress {FAR}:22")), Http::on(&format!("{FAR}:80")));
        let database = Postgres::start();
        Relay::at(&format!("{FAR}:5432"), database.port, Duration::ZERO);
        let check = |(_, job, printed): &(&str, &str, &str), grants: &Value| {
            let apply =
                |sandbox: &Value| prepared(job, &sshd).apply(&json!({"create": "bash -e job.sh", "sandbox": sandbox}));
            apply(grants).ok().says(printed).never_says("The sandbox").never_says("Permission denied");
            for key in grants.as_object().unwrap().keys() {
                apply(&crate::with(grants, json!({key: null}))).fails("`create` exited");
            }
            let learning = prepared(job, &sshd);
            let block = learnt_block(&learning.wasmcmd("run --learn -- bash -e job.sh").ok().says(printed));
            // With no grant learnt, and none documented, that run has just been made.
            if *grants != json!({}) || !block.starts_with("sandbox: {}") {
                let project = prepared(job, &sshd);
                let block =
                    block.replace(&*learning.root.path().to_string_lossy(), &project.root.path().to_string_lossy());
                println!("{block}");
                apply_with(&project, "bash -e job.sh", &block).ok().says(printed);
            }
        };
        let has_failed = |(job, (_, grants)): &(&(&str, &str, &str), &(String, Value))| {
            println!("{}", job.0);
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(job, grants))).is_err()
        };
        let failed: Vec<&str> = JOBS.iter().zip(&documented).filter(has_failed).map(|(job, _)| job.0).collect();
        assert_eq!(failed, crate::NOTHING);
    });
}
