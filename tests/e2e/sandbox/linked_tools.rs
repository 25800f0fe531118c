//! A tool on `PATH` may be a link into its own tree. A link that a command has made opens nothing.

use wasmcmd_tests::Project;

/// A project with `~/prefix/bin` on its `PATH`, in which `tool` links into `tree`, and reads a library there.
fn with_tool_in(tree: &str) -> Project {
    let mut project = Project::default();
    project.write(
        &format!("../home/{tree}/bin/tool"),
        "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/data\"",
    );
    project.write(&format!("../home/{tree}/lib/data"), "library");
    project.sh(&format!("cd; mkdir -p prefix/bin; chmod +x {tree}/bin/tool; ln -s ~/{tree}/bin/tool prefix/bin")).ok();
    project.set("PATH", format!("{}/prefix/bin:{}", project.env["HOME"], project.env["PATH"]));
    project
}

#[test]
fn homebrews_and_pipxs_tools_run() {
    with_tool_in("prefix/Cellar/tool/1.0").confined("", "tool").ok().says("library");
    let project = with_tool_in("pipx/venvs/tool");
    project.write("../home/pipx/venvs/tool/pipx_metadata.json", "an index's password");
    project.confined("", "tool").ok().says("library");
    project.confined("", "cat ~/pipx/venvs/tool/pipx_metadata.json").fails("Permission denied");
}

#[test]
fn any_other_tree_takes_the_grant_that_is_suggested() {
    let project = with_tool_in("work/private");
    let tree = format!("{}/work/private", project.env["HOME"]);
    project.confined("", "tool").fails(&format!("read: [\"{tree}\"]"));
    project.wasmcmd("run -- sh -c tool").fails(&format!("read: [\"{tree}\"]"));
    project.wasmcmd("run -- tool").fails(&tree);
    project.confined(&format!("--read {tree}"), "tool").ok().says("library");
}

#[test]
fn a_planted_link_opens_nothing() {
    let project = with_tool_in("work/private");
    project.write("../home/.ssh/key", "secret");
    project.write("../home/work/conf/key", "secret");
    let plant = "cd ~/prefix; ln -s ~/.ssh/key bin/key; ln -s ~/.ssh Cellar
        mkdir fake; touch fake/pipx_metadata.json; ln -s ~/work/private/bin ~/work/private/lib fake; ln -s ../fake/bin/tool bin/other
        mkdir -p hollow/bin lib; touch hollow/uv-receipt.toml lib/jvm.cfg; ln -s ~/work/private/lib hollow
        ln -s ../hollow/bin/tool bin/third; ln -s ~/work/conf conf";
    project.confined("--write ~/prefix", plant).ok();
    for path in ["~/.ssh/key", "~/work/private/bin/tool", "~/work/private/lib/data", "~/work/conf/key"] {
        project.confined("", &format!("cat {path}")).fails("Permission denied");
        project.confined("--read ~/.ssh --read ~/work", &format!("cat {path}")).ok();
    }
}
