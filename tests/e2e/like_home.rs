//! What passes in the user's checkout passes in a sandboxed slot.
//!
//! `tests/outside` runs these same cases with another `MODE`.

use super::sandboxed::{MODE, prepare};
use crate::support::{Ended, Project, write, write_program};

fn run(project: &mut Project, script: &str, settings: &str) -> Ended {
    prepare(project);
    project.set_sandbox(&format!("mode = '{MODE}'\n{settings}"));
    project.with_attempts(1);
    write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
    project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", script])
}

#[test]
fn a_hook_finds_its_tool_in_the_checkouts_environment() {
    let mut project = Project::simple();
    project.commit(&[(".gitignore", ".venv\n")]);
    let tool = project.dir.join(".venv/bin/lint");
    write_program(&tool, "true");
    write_program(&project.dir.join(".git/hooks/pre-commit"), &format!("exec {}", tool.display()));
    run(&mut project, "touch a", "").exits(0);
}

#[test]
fn a_committed_hook_finds_the_script_beside_it() {
    let mut project = Project::simple();
    write_program(&project.dir.join("scripts/lint"), "true");
    write_program(
        &project.dir.join(".githooks/pre-commit"),
        r#"exec "$(dirname "$0")/../scripts/lint""#,
    );
    project.git("config core.hooksPath .githooks");
    project.commit(&[]);
    run(&mut project, "touch a", "").exits(0);
}

#[test]
fn a_folder_that_is_let_in_is_at_its_place_in_the_home_until_it_no_longer_is() {
    let mut project = Project::simple();
    write_program(&project.home.join(".cache/browsers/start"), "true");
    run(&mut project, "~/.cache/browsers/start && touch a", "read = ['~/.cache/browsers']")
        .exits(0);
    run(&mut project, "mkdir ~/.cache/browsers && touch b", "").exits(0);
}

#[test]
fn mirrors_are_known_and_their_passwords_are_not() {
    let mut project = Project::tested_by(
        "set -e; git ls-remote --get-url https://forge.invalid/dep | grep ^file:
         grep mirror.invalid ~/.m2/settings.xml; grep mirror.invalid ~/.gradle/init.d/mirror.gradle
         ! grep -r hunter2 ~/.m2 ~/.gradle",
    );
    project.git("config --global url.file:///opt/mirror/.insteadOf https://forge.invalid/");
    let maven = "<url>https://mirror.invalid</url><servers><password>hunter2</password></servers>";
    write(&project.home.join(".m2/settings.xml"), maven);
    write(
        &project.home.join(".gradle/init.d/mirror.gradle"),
        "url 'https://mirror.invalid'\npassword 'hunter2'",
    );
    run(&mut project, "touch a", "").exits(0);
}

#[test]
fn the_temporary_folder_has_a_short_real_path() {
    let mut project =
        Project::tested_by("cd $TMPDIR && touch file && test $(pwd -P | wc -c) -lt 30");
    run(&mut project, "touch a", "").exits(0);
}

#[test]
fn large_files_can_be_restored_from_the_repositorys_store() {
    let mut project = Project::simple();
    project.add_program(
        "store",
        r#"git=$(git rev-parse --git-common-dir); read name
           if [ $1 = put ]; then mkdir -p $git/lfs/objects; echo $name | tee $git/lfs/objects/$name; exit; fi
           cat $git/lfs/objects/$name || cat $(cat $git/objects/info/alternates)/../lfs/objects/$name"#,
    );
    project.sh("git config filter.lfs.clean 'store put'; git config filter.lfs.smudge 'store get'
                git config filter.lfs.required true");
    project.commit(&[(".gitattributes", "*.bin filter=lfs\n"), ("logo.bin", "old\n")]);
    run(&mut project, "echo new > logo.bin && git checkout -- logo.bin && cp logo.bin a", "")
        .exits(0);
    assert_eq!(project.read("a"), "old\n");
}

#[test]
fn a_folder_beside_the_checkout_is_named_and_can_be_let_in() {
    let mut project = Project::tested_by("cat ../library/code");
    let library = project.dir.with_file_name("library");
    write(&library.join("code"), "1");
    run(&mut project, "touch a", "").exits(2).says(&["beside the checkout", "sandbox.read"]);
    run(&mut project, "touch a", &format!("read = [{library:?}]")).exits(0);
}
