//! A real project, toolz, goes from red to green as its gutted functions are written again.

use serde_json::json;

use crate::support::{Project, assert_has, task, write};
use crate::tools::tool;

const SUITE: &str = "python3 -B -m pytest -v --continue-on-collection-errors";

/// Each function's module, its name, and the task that it waits for.
const GUTTED: [(&str, &str, Option<&str>); 6] = [
    ("dicttoolz", "valfilter", None),
    ("itertoolz", "take_nth", None),
    ("itertoolz", "interpose", None),
    ("itertoolz", "sliding_window", None),
    ("itertoolz", "frequencies", None),
    ("recipes", "countby", Some("frequencies")),
];

/// Its docstring and code, up to the next thing at the margin.
fn body<'a>(source: &'a str, function: &str) -> &'a str {
    let (_, definition) = source.split_once(&format!("\ndef {function}(")).unwrap();
    let (_, rest) = definition.split_once('\n').unwrap();
    rest.split_once("\n\n\n").unwrap().0
}

/// Keeps a function's body beside the repository, and leaves one line in its place.
fn gut(project: &Project, path: &str, function: &str) {
    let source = project.read(path);
    let body = body(&source, function);
    write(&project.outside(&format!("{function}.body")), format!("{body}\n"));
    project
        .write(path, source.replace(body, &format!("    raise NotImplementedError('{function}')")));
}

#[test]
fn a_gutted_suite_starts_red_and_ends_green() {
    let mut project = Project::empty();
    project.add_to_path(&tool("python/bin"));
    project.set_variable("SOURCE", tool("toolz/source.tar.gz").to_str().unwrap());
    project.sh(r#"tar -xzf "$SOURCE" --strip-components 1 --no-same-owner"#);
    let published = project.commit(&[]);

    let tasks = GUTTED.map(|(module, function, after)| {
        let path = format!("toolz/{module}.py");
        gut(&project, &path, function);
        let restore = format!(
            "sed -i -e \"/NotImplementedError('{function}')/{{r $OUTSIDE/{function}.body\" -e 'd}}' {path}"
        );
        let check = format!("python3 -B -m pytest toolz/tests/test_{module}.py::test_{function}");
        let check = if module == "dicttoolz" { check.replace("::", "::TestDict::") } else { check };
        task(function, &restore)
            .with(&format!("check = '{check}'"))
            .with(&format!("after = {:?}", after.as_slice()))
    });
    project.commit(&[]);

    project.run_tasks(&tasks, &["--test", SUITE]).exits(2).says(&["--allow-red"]);
    assert_has(&project.sh(&format!("! {SUITE}")), &["10 failed, 170 passed"]);

    project.run_tasks(&tasks, &["--test", SUITE, "--allow-red"]).exits(0);
    assert_eq!(project.landed().len(), GUTTED.len());
    let run = &project.status()["run"];
    assert_eq!(run["green"], true);
    assert_eq!(run["tests"], json!({"passed": 180, "failed": 0, "skipped": 0}));
    assert_eq!(project.git(&format!("diff {published} main")), "");
}
