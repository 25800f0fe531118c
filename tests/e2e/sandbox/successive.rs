//! One supervisor runs many commands, and keeps what it can from one to the next. Each must still
//! get its own grants, and no other's.

use serde_json::{Value, json};
use wasmcmd_tests::Project;
use wasmcmd_tests::servers::Http;

/// Runs the commands in turn, on one supervisor, and returns which of them succeeded.
fn in_turn(project: &Project, commands: &[(&str, Value)]) -> Vec<bool> {
    let resource = |(number, (script, sandbox)): (usize, &(&str, Value))| {
        let create = format!("if ({script}) > /dev/null 2>&1; then echo $PPID yes; else echo $PPID no; fi");
        (format!("r{number:03}"), json!({"create": create, "sandbox": sandbox}))
    };
    project.declare(&commands.iter().enumerate().map(resource).collect());
    let report = project.wasmcmd("apply --json").ok().json();
    let printed =
        report["resources"].as_array().unwrap().iter().map(|each| each["outputs"]["stdout"].as_str().unwrap());
    let (supervisors, answers): (Vec<&str>, Vec<&str>) = printed.map(|line| line.split_once(' ').unwrap()).unzip();
    assert!(supervisors.iter().all(|id| *id == supervisors[0]), "{supervisors:?}");
    answers.iter().map(|answer| *answer == "yes").collect()
}

#[test]
fn grants_end_with_their_command() {
    let (project, port) = (Project::default(), Http::on("127.0.0.1:0").port);
    project.write("../outside/file", "private");
    let curl = format!("curl -fsS --noproxy '*' http://127.0.0.1:{port}");
    let uses = [
        ("cat ../outside/file", json!({"read": ["../outside"]})),
        ("echo x >> ../outside/file", json!({"write": ["../outside"]})),
        ("chmod 600 ../outside/file", json!({"write": ["../outside"]})),
        (&curl, json!({"network": [format!("127.0.0.1:{port}")]})),
        (&curl, json!({"network": ["*"]})),
        ("cat ../outside/file && touch ../outside/file", json!({"enabled": false})),
    ];
    let commands: Vec<(&str, Value)> =
        uses.iter().flat_map(|(script, grants)| [(*script, grants.clone()), (*script, json!({}))]).collect();
    assert_eq!(in_turn(&project, &commands), [true, false].repeat(uses.len()));
}

#[test]
fn a_grant_follows_its_name_when_the_folder_is_replaced() {
    let project = Project::default();
    project.sh("mkdir ../outside/site").ok();
    let (granted, unconfined) = (json!({"write": ["../outside/site"]}), json!({"enabled": false}));
    let commands = [
        ("touch ../outside/site/a", granted.clone()),
        ("cd ../outside; mv site moved; mkdir site", unconfined),
        ("touch ../outside/site/b", granted.clone()),
        ("echo x > ../outside/moved/a", granted),
    ];
    assert_eq!(in_turn(&project, &commands), [true, true, true, false]);
}

#[test]
fn a_tool_that_one_command_installs_on_the_path_serves_the_next() {
    let mut project = Project::default();
    project.set("PATH", format!("{}:{}", project.outside("tools/bin"), project.env["PATH"]));
    let (write, none) = (json!({"write": ["../outside"]}), json!({}));
    let commands = [
        ("mkdir ../outside/tools; sleep 0.2; new-tool", write.clone()),
        ("cd ../outside/tools; mkdir bin; cp /bin/true bin/new-tool; sleep 0.2", write.clone()),
        ("new-tool", none.clone()),
        ("cd ../outside; mv tools tools-1; ln -s tools-1 tools", write),
        ("new-tool", none),
    ];
    assert_eq!(in_turn(&project, &commands), [false, true, true, true, true]);
}

#[test]
fn a_link_left_beside_a_tool_opens_nothing_for_the_next() {
    let mut project = Project::default();
    project.write("../home/.ssh/key", "private");
    project.sh("mkdir -p ../outside/bin").ok();
    project.set("PATH", format!("{}:{}", project.outside("bin"), project.env["PATH"]));
    let commands = [
        ("cd ../outside; ln -s ~/.ssh include; rmdir bin; ln -s ~/.ssh bin", json!({"write": ["../outside"]})),
        ("cat ~/.ssh/key", json!({})),
        ("cat ~/.ssh/key", json!({"read": ["~/.ssh"]})),
    ];
    assert_eq!(in_turn(&project, &commands), [true, false, true]);
}

#[test]
fn each_of_many_commands_has_a_fresh_private_folder() {
    let is_fresh =
        "[ -z \"$(ls $TMPDIR)\" ] && [ $(stat -c %a $TMPDIR) = 700 ] && [ ! -e $WASMCMD_OUTPUT ] && ! ls $TMPDIR/..";
    let leavings = ["true", "touch $TMPDIR/mine", "chmod 755 $TMPDIR", "echo 1 > $WASMCMD_OUTPUT", "true"];
    let scripts = leavings.map(|leaving| format!("{is_fresh} && {leaving}"));
    let commands: Vec<(&str, Value)> = scripts.iter().cycle().take(150).map(|script| (&**script, json!({}))).collect();
    assert_eq!(in_turn(&Project::default(), &commands), [true; 150]);
}

#[test]
fn a_create_gets_the_state_file_of_the_one_before_only_if_that_left_it_alone() {
    let is_intact = r#"s=$WASMCMD_STATE; [ "$(stat -c '%F %a %h' $s; cat $s)" = 'regular file 600 1
{"old":null,"plan":null}' ]"#;
    let leavings = [
        "stat -c %z $s > made; sleep 0.1",
        "stat -c %z $s | cmp - made",
        "printf '{\"old\":true,\"plan\":null}' > $s",
        "echo >> $s",
        "chmod 644 $s",
        "ln $s held",
        "rm $s",
        "mv $s $TMPDIR/other",
        "cp $s copy; ln -sf $PWD/copy $s",
        "rm $s; mkfifo -m 600 $s",
        "rm $s; mkdir $s",
        "true",
    ];
    let scripts = leavings.map(|leaving| format!("{is_intact} && {{ {leaving}; }}"));
    let commands: Vec<(&str, Value)> = scripts.iter().map(|script| (&**script, json!({}))).collect();
    assert_eq!(in_turn(&Project::default(), &commands), [true; 12]);
}
