//! Published projects go from `pleach run GOAL` to a landed change, in a sandbox and with no settings.

use crate::bubblewrap::sandboxed::prepare;
use crate::support::Project;
use crate::tools::{bare_python, reach_registries, tool};

fn published(name: &str) -> Project {
    let mut project = Project::empty();
    prepare(&mut project);
    project.set_variable("SOURCE", tool(&format!("{name}/source.tar.gz")).to_str().unwrap());
    project.sh(r#"tar -xzf "$SOURCE" --strip-components 1 --no-same-owner; rm -r ~/.config"#);
    project.commit(&[]);
    reach_registries(&mut project);
    project
}

/// `change` is the agent's script, which touches `files` and leaves `passing` tests.
#[track_caller]
fn lands(project: &Project, change: &str, files: &str, passing: u64) {
    let agent = format!(
        r#"case $PLEACH_TASK in
            planner*) printf '[[task]]\nid = "a"\nprompt = "Do a."\n' > pleach-plan.toml;;
            *) {change};;
        esac"#
    );
    let run = project.pleach(&["run", "Add a function", "--agent-command", &agent]);
    run.exits(0).says(&["sandbox bubblewrap"]);
    assert_eq!(project.landed(), ["a"]);
    assert_eq!(project.status()["run"]["tests"]["passed"], passing);
    assert_eq!(project.git("diff --name-only main~ main"), files);
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn rust_strsim() {
    let mut project = published("strsim");
    project.allow_cargo();
    let change =
        "echo 'pub fn is_near(a: &str, b: &str) -> bool { levenshtein(a, b) < 2 }' >> src/lib.rs
        echo '#[test] fn near() { assert!(strsim::is_near(\"cat\", \"cut\")); }' > tests/near.rs";
    lands(&project, change, "src/lib.rs\ntests/near.rs", 108);
}

#[test]
fn node_concat_map() {
    let mut project = published("concat-map");
    project.add_to_path(&tool("node/bin"));
    let change = "echo 'module.exports.flat = (xs) => module.exports(xs, (x) => x);' >> index.js
        echo \"require('tape')('flat', (t) => { t.same(require('..').flat([[1], 2]), [1, 2]); t.end(); });\" > test/zz.js";
    lands(&project, change, "index.js\ntest/zz.js", 6);
}

#[test]
fn python_toolz() {
    let mut project = published("toolz");
    bare_python(&mut project);
    let change = r"printf '\n\ndef third(seq):\n    return nth(2, seq)\n' >> toolz/itertoolz.py
        printf 'from toolz.itertoolz import third\ndef test_third(): assert third([1, 2, 3]) == 3\n' > toolz/tests/test_third.py";
    lands(&project, change, "toolz/itertoolz.py\ntoolz/tests/test_third.py", 181);
}
