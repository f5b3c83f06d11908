//! A run in a real project, toolz, gated by the test suite that its authors wrote.

mod changes;

use pleach_demo::Server;

use crate::support::{Project, assert_has, write};
use crate::tools::tool;
use changes::{ADDITIONS, BROKEN_LAST};

const SUITE: &str = "python3 -m pytest -q";

fn toolz() -> Project {
    let mut project = Project::empty();
    project.add_to_path(&tool("python/bin"));
    project.set_variable("SOURCE", tool("toolz/source.tar.gz").to_str().unwrap());
    project.sh(r#"tar -xzf "$SOURCE" --strip-components 1 --no-same-owner"#);
    project.commit(&[]);
    project
}

#[test]
fn good_changes_land_and_one_that_breaks_a_test_is_refused() {
    let project = toolz();
    let server = Server::start(changes::model).unwrap();
    write(&project.outside("plan.toml"), include_str!("plan.toml"));
    let url = server.url();
    project
        .pleach(&["run", "--plan", "../plan.toml", "--model", "chat/local", "--base-url", &url])
        .exits(1)
        .says(&["simple_last"]);

    let (mut landed, mut good) = (project.landed(), ADDITIONS.map(|addition| addition.name));
    landed.sort();
    good.sort();
    assert_eq!(landed, good);

    let refused = project.task("simple_last");
    assert_eq!(refused["state"], "failed", "{refused:#}");
    assert_has(&project.saved("simple_last", "toolz/itertoolz.py"), &[BROKEN_LAST]);
    assert!(!project.read("toolz/itertoolz.py").contains(BROKEN_LAST));
    let was_told_why = server.exchanges().iter().map(|call| &call.request).any(|request| {
        request.task() == Some("simple_last")
            && request.last_prompt().contains("FAILED toolz/tests/test_itertoolz.py::test_last")
    });
    assert!(was_told_why, "the failing test never reached the agent");

    // The published suite has 180 tests, and each addition brings one.
    assert_eq!(project.git("status --porcelain"), "");
    assert_has(&project.sh(SUITE), &["186 passed"]);
    project.assert_never_red(SUITE);
}
