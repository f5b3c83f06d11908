//! What only a recent git, or Git LFS, can do.

use std::path::Path;

use crate::bubblewrap::sandboxed::prepare;
use crate::support::shapes::{lands_in, made_anew};
use crate::support::{PLEACH, Project, assert_has, task};
use crate::tools::tool;

fn project() -> Project {
    let mut project = Project::simple();
    project.add_to_path(&tool("git/bin"));
    project
}

#[test]
fn reftable() {
    lands_in(project(), &made_anew("--ref-format=reftable"), ".", "main", &[]);
}

#[test]
fn relative_worktrees() {
    lands_in(project(), "git worktree add -q --relative-paths ../side", "../side", "side", &[]);
}

#[test]
fn large_files_are_read_and_written_in_the_sandbox() {
    let mut project = project();
    prepare(&mut project);
    project.set_sandbox("mode = 'bubblewrap'");
    project.sh("git lfs install; git lfs track '*.big'");
    project.commit(&[("old.big", "content\n"), ("check.sh", "grep -q content old.big")]);
    project.write("../plan.toml", "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    let agent = "cat old.big old.big > new.big && git add -A && git commit -qm Mine";
    project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", agent]).exits(0);

    assert_has(&project.git("show main:new.big"), &["oid sha256:", "size 16"]);
    assert_eq!(project.read("new.big"), "content\ncontent\n");
    project.git("lfs fsck");
}

#[test]
fn hooks_in_the_config_apply_to_what_lands_and_not_to_pleachs_own_calls() {
    let project = project();
    let hook = |name: &str, event: &str, command: &str| {
        project.git(&format!("config hook.{name}.command '{command}'"));
        project.git(&format!("config --add hook.{name}.event {event}"));
    };
    hook("scan", "pre-commit", "test ! -e secret");
    hook("tag", "commit-msg", "sed -i 1s/^/X-1:/");
    hook("off", "pre-commit", "false");
    project.git("config hook.off.enabled no");
    hook("cleared", "pre-commit", "false");
    hook("cleared", "\"\"", "false");
    for event in ["post-checkout", "post-index-change", "post-merge", "reference-transaction"] {
        hook("spy", event, &format!("echo {event} >> $OUTSIDE/spied"));
    }
    project.run_tasks(&[task("a", "touch a"), task("leak", "touch secret")], &[]).exits(1);

    assert_eq!(project.lines("spied"), [""; 0]);
    assert_eq!(project.states(), ["a landed", "leak failed hook_refused"]);
    assert_eq!(project.git("log -1 --format=%s"), "X-1:Do a.");
}

#[test]
fn a_hook_in_the_config_may_run_a_script_in_the_home_folder() {
    for remote in ["--remote=none", "--remote=all"] {
        let mut project = project();
        prepare(&mut project);
        project.add_to_path(Path::new(PLEACH).parent().unwrap());
        project.set_sandbox("mode = 'bubblewrap'");
        project.sh(r#"
            echo 'test ! -e "$1" && test ! -e "${0%/*}/diary"' > ~/scan
            echo 'sed -i "1s/^/$1:/" "$2"' > ~/tag
            chmod +x ~/scan ~/tag; touch ~/diary
            git config --global hook.scan.event pre-commit; git config hook.scan.command '~/scan secret'
            git config hook.tag.event commit-msg; git config hook.tag.command "$HOME/tag X-1"
        "#);
        let agent = "--agent-command=touch $PLEACH_TASK";
        let task = |id| format!("[[task]]\nid = '{id}'\nprompt = 'Do {id}.'\n");
        project.write("../plan.toml", task("a") + &task("secret"));
        project.pleach(&["run", "--plan=../plan.toml", agent, "--launcher=env", remote]).exits(1);

        assert_eq!(project.states(), ["a landed", "secret failed hook_refused"]);
        assert_eq!(project.git("log -1 --format=%s"), "X-1:Do a.");
    }
}
