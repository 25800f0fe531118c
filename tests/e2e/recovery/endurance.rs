//! Nothing is left behind: no process, descriptor, socket or temporary file.

use serde_json::{Value, json};
use tokio::task::JoinSet;
use wasmcmd_tests::rpc::{Handle, Program, Provider, start_engine};
use wasmcmd_tests::servers::Http;
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, eventually, is_running};

use crate::{puppet, with};

const OPERATIONS_PER_LIFE: usize = 8;
const AT_ONCE: usize = 4;

/// Two checks, a create, a diff, an update that fails and one that works, a read and a delete.
async fn live(mut resource: Handle, inputs: Value) {
    let created = resource.check_and_create(&inputs).await.unwrap();
    let changed = resource.check(&with(&inputs, json!({"environment": {"ACTION": "update"}}))).await;
    assert!(resource.diff(&created, changed.clone()).await.unwrap());
    let failing = wasmcmd::frontends::pulumi::wire::encode(with(&inputs, json!({"update": "exit 3"})).into(), true);
    assert!(resource.update(&created, Some(failing)).await.is_err_and(|error| error.message().contains("status 3")));
    let updated = resource.update(&created, changed).await.unwrap();
    resource.read(&updated).await.unwrap();
    resource.delete(&updated).await.unwrap();
}

/// The number of descriptors of a process. A supervisor keeps its private folder open or not, depending on its last
/// command, so one open folder isn't counted.
fn count_descriptors(id: &str) -> usize {
    let Ok(listing) = std::fs::read_dir(format!("/proc/{id}/fd")) else { return usize::MAX };
    let open: Vec<_> = listing.flatten().map(|entry| entry.path()).collect();
    open.len() - usize::from(open.iter().any(|descriptor| descriptor.is_dir()))
}

/// The number of descriptors of the provider and of each supervisor, less the provider's socket
/// and handle for each supervisor.
fn descriptors(provider: &Provider) -> Vec<usize> {
    let mut counts: Vec<usize> = provider.family().iter().map(|id| count_descriptors(id)).collect();
    counts[0] = counts[0].saturating_sub(2 * (counts.len() - 1));
    counts
}

#[tokio::test]
async fn ten_thousand_operations_leave_nothing_behind() {
    let (project, sshd, server) = (Project::default(), Sshd::start(""), Http::on("127.0.0.1:0"));
    let mut provider = Provider::configured(&Program::ours(), &project, &start_engine()).await;
    let local = json!({
        "create": "echo made > $TMPDIR/file",
        "update": "echo 1 > $WASMCMD_OUTPUT",
        "delete": "true",
        "stdin": "unread",
        "diff": [puppet(json!({}))],
    });
    let port = server.port;
    let networked =
        json!({"read": format!("curl -fsS localhost:{port}"), "sandbox": {"network": [format!("localhost:{port}")]}});
    let remote = json!({"connection": sshd.connection(), "environment": {"SHOWN": "1"}, "create": "true"});
    let variant = |life: usize| match life % 50 {
        0 => ("remote:Command", with(&local, remote.clone())),
        1 => ("remote:Command", with(&with(&local, remote.clone()), json!({"sandbox": {}}))),
        2 => ("local:Command", with(&local, networked.clone())),
        3 => ("local:Command", with(&local, json!({"create": "sleep 0.05 > /dev/null 2>&1 &"}))),
        4..10 => ("local:Command", with(&local, json!({"sandbox": {"enabled": false}, "create": "true"}))),
        _ => ("local:Command", local.clone()),
    };
    let run = async |lives: std::ops::Range<usize>| {
        let mut living = JoinSet::new();
        for (life, (kind, inputs)) in lives.clone().zip(lives.map(variant)) {
            if living.len() == AT_ONCE {
                living.join_next().await.unwrap().unwrap();
            }
            living.spawn(live(provider.resource(kind, life), inputs));
        }
        living.join_all().await;
    };

    run(0..100).await;
    let early = descriptors(&provider);
    run(100..100 + 10_000 / OPERATIONS_PER_LIFE).await;
    let most = |counts: &[usize]| counts[1..].iter().copied().filter(|count| *count != usize::MAX).max().unwrap();
    eventually(&format!("descriptors are as at first: {early:?}"), || {
        let late = descriptors(&provider);
        late[0] <= early[0] && late.len() <= 1 + AT_ONCE && most(&late) <= most(&early)
    });
    assert_eq!(sshd.logins(), 1);

    let family = provider.family();
    drop(provider.process.0.stdin.take());
    eventually("every process ends with the engine", || !family.iter().any(|id| is_running(id)));
    assert_eq!(project.sh("find . ../tmp -mindepth 1").ok().stdout, "");
}

#[test]
fn the_command_line_has_cleaned_up_when_it_exits() {
    let project = Project::default();
    let resource = |number| (format!("r{number}"), json!({"create": "echo $PPID > supervisor; mkdir $TMPDIR/folder"}));
    project.declare(&(0..3).map(resource).collect());
    project.wasmcmd("apply").ok();
    assert!(!is_running(&project.read("supervisor")));
    assert_eq!(project.sh("ls -A . ../tmp | xargs").stdout, ".: supervisor wasmcmd.state.json wasmcmd.yaml ../tmp:\n");
}
