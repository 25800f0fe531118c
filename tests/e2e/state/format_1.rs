//! Deployments that wasmcmd 0.1.0 recorded, which every later version must open, update and destroy.
//!
//! `tests/fixtures/wasmcmd-0.1.0` holds the same three resources for each front end:
//!
//! | Resource | Is | Has |
//! |---|---|---|
//! | `team` | A local command | A generated name, a secret, a default, a plugin, a `watch` and a `read` |
//! | `service` | A remote command | A secret, a default and a `dir` |
//! | `site` | A copy of a folder | `prune` and `deleteOnDestroy` |
//!
//! The 0.1.0 binaries ran on the files that [`Deployment::undeployed`] writes. `state.json` is the state that
//! `wasmcmd apply` wrote for `wasmcmd.yaml`. `stack.json` is what `pulumi stack export --show-secrets` printed after
//! `pulumi up` of `Pulumi.yaml`, less the engine's `sourcePosition` and `stackTrace`, which are paths of its own code.
//! The only other edits were placeholders, such as `<SSH_PORT>`, for what differs from run to run:
//! [`Deployment::fixture`] fills those in. Never write these files again with a newer version.

use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Run, Stack, guest, repo};

use crate::NOTHING;

/// The secret that both commands were given.
const TOKEN: &str = "token-of-0.1.0";

#[derive(Clone, Copy, Debug)]
enum FrontEnd {
    CommandLine,
    Pulumi,
}

impl FrontEnd {
    /// The file that declares the resources.
    fn program(self) -> &'static str {
        match self {
            FrontEnd::CommandLine => "wasmcmd.yaml",
            FrontEnd::Pulumi => "Pulumi.yaml",
        }
    }

    /// The name that 0.1.0 generated for `team`, which is also the file that its `create` made.
    fn generated_name(self) -> &'static str {
        match self {
            FrontEnd::CommandLine => "team-e5d34e9",
            FrontEnd::Pulumi => "team-aa3076e",
        }
    }
}

/// A project and its remote host.
struct Deployment {
    front_end: FrontEnd,
    /// The command line uses only its folder and its variables.
    project: Stack,
    host: Sshd,
}

impl Deployment {
    /// The program and the files that it refers to, before anything has run.
    fn undeployed(front_end: FrontEnd) -> Deployment {
        let host = Sshd::start("");
        let mut project = match front_end {
            FrontEnd::CommandLine => Stack::uninitialised(),
            FrontEnd::Pulumi => Stack::with_passphrase(),
        };
        project.0.set("TEAM_TOKEN", TOKEN);
        project.0.set("DEPLOY_KEY", host.files.read("user"));
        project.write("team.wasm", std::fs::read(guest("rust-team")).unwrap());
        project
            .sh("umask 022; mkdir -p members site/old; echo lead > members/ada
                 echo home > site/index.html; echo logo > site/logo.svg; echo news > site/old/news.html")
            .ok();
        let deployment = Deployment { front_end, project, host };
        deployment.project.write(front_end.program(), deployment.fixture(front_end.program()));
        deployment
    }

    /// As 0.1.0 left it: its state, the file that `team` made, and the copy on the host.
    fn released(front_end: FrontEnd) -> Deployment {
        println!("front end: {front_end:?}");
        let deployment = Deployment::undeployed(front_end);
        let (project, site) = (&deployment.project, deployment.host.work("site"));
        project.write(front_end.generated_name(), "builds\n");
        project.sh(&format!("cp -a site {site}; chown -R {} {site}", USER.uid)).ok();
        match front_end {
            FrontEnd::CommandLine => project.write("wasmcmd.state.json", deployment.fixture("state.json")),
            FrontEnd::Pulumi => {
                project.write("../stack.json", deployment.fixture("stack.json"));
                project.pulumi("stack import --file ../stack.json").ok();
            }
        }
        deployment
    }

    /// Each placeholder, with its value in this run.
    fn placeholders(&self) -> [(&'static str, String); 7] {
        let private_key = self.host.files.read("user");
        [
            ("<SSH_PORT>", self.host.port.to_string()),
            ("<SSH_USER>", USER.name.clone()),
            ("<SSH_HOST_KEY>", self.host.files.read("host.pub").split(' ').take(2).collect::<Vec<_>>().join(" ")),
            ("<SSH_PRIVATE_KEY>", private_key.replace('\n', r"\n")),
            // An export holds a secret as JSON within a JSON string, and a secret within a secret likewise.
            ("<SSH_PRIVATE_KEY_ESCAPED_TWICE>", private_key.replace('\n', r"\\n")),
            ("<SSH_PRIVATE_KEY_ESCAPED_THRICE>", private_key.replace('\n', r"\\\\n")),
            ("<HOST_FOLDER>", self.host.work("").trim_end_matches('/').into()),
        ]
    }

    /// A fixture's text, with its placeholders filled in.
    fn fixture(&self, name: &str) -> String {
        let path = repo("tests/fixtures/wasmcmd-0.1.0").join(name);
        let text = std::fs::read_to_string(path).unwrap();
        self.placeholders().iter().fold(text, |text, (placeholder, value)| text.replace(placeholder, value))
    }

    #[track_caller]
    fn edit_program(&self, from: &str, to: &str) {
        let text = self.project.read(self.front_end.program());
        assert!(text.contains(from), "no `{from}` in:\n{text}");
        self.project.write(self.front_end.program(), text.replace(from, to));
    }

    /// Runs whichever arguments are this front end's. They must succeed, and not show the secret.
    #[track_caller]
    fn run(&self, for_wasmcmd: &str, for_pulumi: &str) -> Run {
        let run = match self.front_end {
            FrontEnd::CommandLine => self.project.wasmcmd(for_wasmcmd),
            FrontEnd::Pulumi => self.project.deploy(for_pulumi),
        };
        run.ok().never_says(TOKEN)
    }

    #[track_caller]
    fn apply(&self) -> Run {
        self.run("apply", "up")
    }

    /// Checks that a plan is empty, and that carrying it out runs nothing.
    #[track_caller]
    fn has_no_changes(&self) {
        self.run("plan --detailed-exitcode", "preview --expect-no-changes");
        self.run("apply", "up --expect-no-changes");
        assert_eq!(self.project.ran(), NOTHING);
        assert_eq!(self.ran_on_host(), NOTHING);
    }

    /// Checks that a destroy deletes `team` and `service` with these values, and leaves nothing of the copy.
    #[track_caller]
    fn destroys(&self, team_name: &str, team_values: &str, service_version: &str) {
        self.host.files.sh("echo theirs > work/site/theirs").ok();
        self.run("destroy", "destroy");
        assert_eq!(self.project.ran(), [format!("delete {team_name} {team_values} eu {TOKEN}")]);
        assert_eq!(self.ran_on_host(), [format!("delete {service_version} eu {TOKEN}")]);
        assert_eq!(self.site_on_host(), ["theirs:theirs"]);
        assert!(!self.project.has(team_name) && !self.host.files.has("work/site/old"));
        match self.front_end {
            FrontEnd::CommandLine => assert!(self.project.record().is_null()),
            FrontEnd::Pulumi => _ = self.project.pulumi("stack export").ok().never_says("urn:"),
        }
    }

    /// The lines that `service` has logged since the last call.
    fn ran_on_host(&self) -> Vec<String> {
        let log = self.host.files.sh("touch work/log; cat work/log; rm work/log").ok().stdout;
        log.lines().map(String::from).collect()
    }

    /// Each file in the copy's folder, as `path:content`.
    fn site_on_host(&self) -> Vec<String> {
        self.host.files.sh("cd work/site; grep -r '' | sort").ok().stdout.lines().map(String::from).collect()
    }
}

/// Runs `test` on each front end's deployment, with the name that was generated for `team`.
fn with_each_front_end(test: impl Fn(&Deployment, &str)) {
    for front_end in [FrontEnd::CommandLine, FrontEnd::Pulumi] {
        test(&Deployment::released(front_end), front_end.generated_name());
    }
}

#[test]
fn it_has_no_changes_and_no_drift() {
    with_each_front_end(|deployment, name| {
        deployment.has_no_changes();
        assert_eq!(deployment.host.logins(), 0);
        deployment.run("refresh", "refresh --expect-no-changes");
        deployment.has_no_changes();
        deployment.destroys(name, "platform builds", "1.10");
    });
}

/// Nothing runs first, so `delete` sees the records just as 0.1.0 wrote them.
#[test]
fn it_is_destroyed_with_the_recorded_values() {
    with_each_front_end(|deployment, name| deployment.destroys(name, "platform builds", "1.10"));
}

#[test]
fn it_is_updated_in_place_and_then_destroyed() {
    with_each_front_end(|deployment, name| {
        deployment.edit_program("ABOUT: builds", "ABOUT: releases");
        deployment.edit_program("\"1.10\"", "\"1.11\"");
        deployment.project.sh("echo welcome > site/index.html; rm -r site/old").ok();
        deployment.apply().says("only the description changed").says("sent 1 of 2");
        assert_eq!(deployment.project.ran(), [format!("update {name} platform releases eu {TOKEN} made")]);
        assert_eq!(deployment.ran_on_host(), [format!("update 1.11 eu {TOKEN} started")]);
        assert_eq!(deployment.site_on_host(), ["index.html:welcome", "logo.svg:logo"]);
        deployment.has_no_changes();
        deployment.destroys(name, "platform releases", "1.11");
    });
}

#[test]
fn an_edit_of_a_watched_file_updates_it() {
    with_each_front_end(|deployment, name| {
        deployment.project.write("members/ada", "retired\n");
        deployment.apply().says("members/ada");
        assert_eq!(deployment.project.ran(), [format!("update {name} platform builds eu {TOKEN} made")]);
        deployment.has_no_changes();
    });
}

#[test]
fn its_drift_is_found_and_repaired() {
    with_each_front_end(|deployment, name| {
        deployment.project.write(name, "tampered\n");
        deployment.host.files.sh("echo defaced > work/site/index.html").ok();
        deployment.run("refresh", "refresh").says("tampered").says("index.html was changed");
        deployment.apply().says("sent 1 of 3");
        assert_eq!(deployment.project.ran(), [format!("update {name} platform builds eu {TOKEN} made")]);
        assert_eq!(deployment.site_on_host(), ["index.html:home", "logo.svg:logo", "old/news.html:news"]);
        deployment.has_no_changes();
    });
}

#[test]
fn its_plugin_replaces_it_under_a_new_name() {
    with_each_front_end(|deployment, old_name| {
        deployment.edit_program("SLUG: platform", "SLUG: tools");
        deployment.apply().says("a new slug is a new team");
        let new_name = deployment.project.sh("ls team-*").ok().stdout.trim().to_string();
        assert_ne!(new_name, old_name);
        assert_eq!(
            deployment.project.ran(),
            [
                format!("create {new_name} tools builds eu {TOKEN}"),
                format!("delete {old_name} platform builds eu {TOKEN}")
            ]
        );
        deployment.destroys(&new_name, "tools builds", "1.10");
    });
}
