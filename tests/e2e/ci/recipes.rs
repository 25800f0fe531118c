//! Runs the shell steps of the two recipes as they stand, each job on a fresh runner.

use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd::config::yaml::Document;
use wasmcmd::model::schema::Type;
use wasmcmd::model::value::Secrecy;
use wasmcmd_tests::s3::S3;
use wasmcmd_tests::{Project, Run, Started, bin_folder, eventually, repo, signal};

use super::KEY;
use crate::{NOTHING, secret_env, with};

/// A repository with its CI settings, its store, and the artifacts of its jobs.
struct Forge {
    recipe: Value,
    s3: S3,
    /// Its `main` is checked out here.
    origin: Project,
}

fn declare(project: &Project, resources: Value) {
    let file = json!({"variables": {"version": null}, "stacks": {"staging": {}, "prod": {}}, "resources": resources});
    project.write("wasmcmd.yaml", file.to_string());
}

impl Forge {
    fn new(recipe: &str) -> Forge {
        let recipe = Document::read(&repo(recipe)).unwrap().root.to_value(&Type::Any).to_json(Secrecy::Reveal);
        let (s3, origin) = (S3::start(), Project::default());
        let policy = json!({"sandbox": {"write": [s3.path("world")]}, "secretEnv": ["DEPLOY_TOKEN"]});
        origin.write("policy/policy.yaml", policy.to_string());
        declare(&origin, json!({}));
        origin.write("../outside/wasmcmd", format!("#!/bin/sh\nexec {}/wasmcmd \"$@\"", bin_folder().display()));
        origin.sh("cd ../outside; chmod +x wasmcmd; tar -czf release.tar.gz wasmcmd; mkdir artifacts").ok();
        origin.sh("git init -qb main; git config user.name ci; git config user.email ci@example.com; git add .; git commit -qm start").ok();
        s3.files.sh("mkdir world").ok();
        s3.runner("writer")
            .sh("echo 'resources: {}' > wasmcmd.yaml; wasmcmd apply --stack prod --state s3://states/app/prod.json")
            .ok();
        Forge { recipe, s3, origin }
    }

    /// What the settings hold under `name`. A job has the production secrets only if it `is_trusted`.
    fn setting(&self, name: &str, is_trusted: bool) -> String {
        match name {
            "STATES" => "s3://states/app".into(),
            "stack" | "STACK" => "prod".into(),
            "sha" | "CI_COMMIT_SHA" => self.origin.sh("git rev-parse main").stdout.trim().into(),
            "WASMCMD_URL" => format!("file://{}", self.origin.outside("release.tar.gz")),
            "WASMCMD_SHA256" => self.origin.sh("sha256sum ../outside/release.tar.gz").stdout[..64].into(),
            "AWS_REGION" => "us-east-1".into(),
            "READ_KEY_ID" => "reader".into(),
            "READ_SECRET" => S3::SECRET.into(),
            "WRITE_KEY_ID" if is_trusted => "writer".into(),
            "WRITE_SECRET" if is_trusted => S3::SECRET.into(),
            "WASMCMD_STATE_KEY" if is_trusted => KEY.into(),
            "DEPLOY_TOKEN" if is_trusted => "hunter2".into(),
            "default_branch" | "CI_DEFAULT_BRANCH" => "main".into(),
            _ => panic!("this job can't have {name}"),
        }
    }

    /// Runs a job on `branch`, and returns its log followed by its summary.
    fn job(&self, name: &str, branch: &str) -> Run {
        let artifacts = self.origin.outside("artifacts");
        self.runner(name, branch).sh(&format!(
            "status=0; bash -eo pipefail ../job || status=$?
            cp plan-prod.json {artifacts} 2>/dev/null || :; cat ../summary plan-prod.md 2>/dev/null || :; exit $status"
        ))
    }

    /// A runner with the checkout and the artifacts, and the job's script in `../job`.
    fn runner(&self, name: &str, branch: &str) -> Project {
        let mut runner = self.s3.runner("none");
        runner.env.retain(|name, _| !name.contains("KEY"));
        runner.set("PATH", "/usr/bin:/bin");
        runner.sh(&format!("git clone -qb {branch} {} .", self.origin.dir.display())).ok();
        let script = match &self.recipe["jobs"] {
            Value::Null => self.gitlab_script(&mut runner, &self.recipe[name]),
            jobs => self.github_script(&mut runner, &jobs[name]),
        };
        runner.write("../job", script);
        runner.sh(&format!("cp -r {}/. .", self.origin.outside("artifacts"))).ok();
        runner
    }

    fn github_script(&self, runner: &mut Project, job: &Value) -> String {
        let exports = |owner: &Value| -> String {
            let export = |(name, value): (&String, &Value)| {
                let named = value.as_str().unwrap().strip_suffix(" }}").and_then(|text| text.rsplit('.').next());
                format!("export {name}='{}'\n", self.setting(named.unwrap(), !job["environment"].is_null()))
            };
            owner["env"].as_object().into_iter().flatten().map(export).collect()
        };
        for (name, file) in
            [("RUNNER_TEMP", "tmp"), ("GITHUB_ENV", "env"), ("GITHUB_PATH", "path"), ("GITHUB_STEP_SUMMARY", "summary")]
        {
            runner.set(name, runner.root.path().join(file));
        }
        let inherit = "touch $GITHUB_ENV $GITHUB_PATH; set -a; . $GITHUB_ENV; set +a; PATH=$PATH:$(cat $GITHUB_PATH)";
        let steps = job["steps"].as_array().unwrap().iter();
        let mut scripts: Vec<String> =
            steps.filter_map(|step| Some(format!("{inherit}\n{}{}\n", exports(step), step["run"].as_str()?))).collect();
        // Each step has a shell of its own. The last has the job's, so that it can be signalled.
        let last = scripts.pop().unwrap();
        exports(&self.recipe)
            + &exports(job)
            + &scripts.iter().map(|script| format!("({script})\n")).collect::<String>()
            + &last
    }

    fn gitlab_script(&self, runner: &mut Project, job: &Value) -> String {
        let open = [
            "STATES",
            "STACK",
            "CI_COMMIT_SHA",
            "WASMCMD_URL",
            "WASMCMD_SHA256",
            "AWS_REGION",
            "READ_KEY_ID",
            "READ_SECRET",
            "CI_DEFAULT_BRANCH",
        ];
        let protected = ["WRITE_KEY_ID", "WRITE_SECRET", "WASMCMD_STATE_KEY", "DEPLOY_TOKEN"];
        for name in open.into_iter().chain(protected.into_iter().filter(|_| !job["environment"].is_null())) {
            runner.set(name, self.setting(name, true));
        }
        let export = |(name, value): (&String, &Value)| format!("export {name}={}\n", value.as_str().unwrap());
        let lines =
            [&self.recipe["default"]["before_script"], &job["script"]].map(|lines| lines.as_array().unwrap().iter());
        let lines = lines.into_iter().flatten().map(|line| format!("{}\n", line.as_str().unwrap()));
        job["variables"].as_object().unwrap().iter().map(export).chain(lines).collect()
    }

    /// Commits `resources` to the branch `change`, after the script `edit`.
    fn propose(&self, resources: Value, edit: &str) {
        self.origin.sh("git checkout -qB change").ok();
        declare(&self.origin, resources);
        self.origin.sh(&format!("{edit}\ngit commit -qam change; git checkout -q main")).ok();
    }
}

#[test]
fn each_recipe_plans_a_pull_request_applies_on_merge_and_finds_drift() {
    for recipe in ["docs/github-actions.yml", "docs/gitlab-ci.yml"] {
        let forge = Forge::new(recipe);
        let (world, ran) = (&forge.s3.files, || forge.s3.files.sh("cat world/log; rm -f world/log").stdout);
        let honest = json!({
            "create": "echo right > thing; echo $TOKEN $WASMCMD_STACK $VERSION >> log",
        "environment": {"VERSION": {"$var": "version"}},
            "read": "cat thing",
            "dir": forge.s3.path("world"),
            "credentials": {"TOKEN": secret_env("DEPLOY_TOKEN")},
        });
        forge.propose(json!({"it": honest}), "");
        forge.job("plan", "change").ok().says("### Plan: 1 to create").says("runs create: echo right");
        assert_eq!(world.ran(), NOTHING);
        forge.origin.sh("git merge -q change").ok();
        forge.job("plan", "main").ok();
        forge.job("apply", "main").ok().never_says("hunter2");
        assert_eq!(ran(), format!("hunter2 prod {}\n", forge.setting("sha", false)));

        forge.job("drift", "main").ok();
        world.write("world/thing", "wrong");
        assert_eq!(forge.job("drift", "main").says("it: drifted").code, Some(2));

        // Deciding runs a pull request's scripts, within the policy of main and without the store's key.
        let prying = json!({"diff": [{"script": "env >&2; echo more > thing"}], "sandbox": {"enabled": false}});
        forge.propose(json!({"it": with(&honest, prying.clone())}), "echo 'ssh: {}' > policy/policy.yaml");
        forge.job("plan", "change").fails("does not allow unconfined commands").says("### The plan failed");
        forge.propose(json!({"it": with(&with(&honest, prying), json!({"sandbox": null}))}), "");
        forge.job("plan", "change").fails("Permission denied").says("WASMCMD_OPERATION=diff").never_says("AWS_");
        assert_eq!((world.read("world/thing"), ran()), ("wrong".into(), String::new()));
    }
}

#[test]
fn a_cancelled_job_leaves_the_state_unlocked() {
    for recipe in ["docs/github-actions.yml", "docs/gitlab-ci.yml"] {
        let forge = Forge::new(recipe);
        forge.propose(json!({"it": {"create": "touch begun; sleep 60", "dir": forge.s3.path("world")}}), "");
        forge.origin.sh("git merge -q change").ok();
        forge.job("plan", "main").ok();
        let runner = forge.runner("apply", "main");
        let mut shell = runner.command("bash");
        shell.args(["-eo", "pipefail", "../job"]).stdout(Stdio::null()).stderr(Stdio::null());
        let mut job = Started(shell.spawn().unwrap());
        eventually("the command runs", || forge.s3.files.has("world/begun"));
        signal(job.0.id(), Signal::INT);
        assert_eq!(job.0.wait().unwrap().code(), Some(1));
        forge.job("plan", "main").ok().says("interrupted during the create of it").never_says("is locked");
    }
}
