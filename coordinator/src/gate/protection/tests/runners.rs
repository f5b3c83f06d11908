//! Tests of which files a test command protects, and which it leaves free.

use super::*;

#[test]
fn the_settings_and_the_listed_files_are_protected() {
    let mut project = Project::with(&[("ci/run.yml", "a"), (A, TEST_ONE)]);
    project.protect = vec!["ci".parse().expect("a pattern")];
    let files = project.after(&[Append("pleach.toml", ""), Delete("ci/run.yml"), Delete(A)]);
    let found = project.breaches_in(commit(&project.dir, &files));
    let found: Vec<_> =
        found.iter().map(|violation| (&*violation.path, violation.is_protected_file)).collect();
    assert_eq!(found, [("ci/run.yml", true), ("pleach.toml", true), (A, false)]);
}

#[test]
fn scripts_are_protected_and_what_is_only_mentioned_is_not() {
    let mut project = Project::with(&[
        ("run", "#!/bin/sh\n"),
        ("ci/all.sh", ""),
        ("tool.py", "#!/usr/bin/env python3\n"),
        ("data.txt", ""),
        (A, TEST_ONE),
    ]);
    let repo = Repo::at(project.dir.path().join(".git"));
    for (test, path, is_protected) in [
        ("./run data.txt", "run", true),
        ("./run data.txt", "data.txt", false),
        ("A=1 timeout 60 bash -e ci/all.sh 2>&1", "ci/all.sh", true),
        ("(cd ci && sh ./all.sh) && python3 tool.py", "ci/all.sh", true),
        ("(cd ci && sh ./all.sh) && python3 tool.py", "tool.py", true),
        ("sh -c 'cd ci; . ../run'", "run", true),
        ("prove run", "run", true),
        ("python3 tool.py -m slow", "tool.py", true),
        ("bash -xc 'python3 tool.py'", "tool.py", true),
        ("if false; then :; elif python3 tool.py; then :; fi", "tool.py", true),
        ("for file in ci/all.sh; do sh $file; done", "ci/all.sh", true),
        ("python3 < tool.py", "tool.py", true),
        ("sh <<END\ncd ci\nsh all.sh\nEND", "ci/all.sh", true),
        ("$(which python3) ./tool.py", "tool.py", true),
        ("python3 $(cat data.txt) tool.py", "tool.py", true),
        ("cd `git rev-parse --show-toplevel` && ./run", "run", true),
        ("A=$(cd ci; ./all.sh) ./run", "run", true),
        ("./run > ci/all.sh", "ci/all.sh", false),
        ("ruff check tool.py && ./run", "tool.py", false),
        ("python3 tests/test_a.py", A, false),
        ("sh new.sh; ./run", "new.sh", false),
    ] {
        project.test = test;
        let expected = if is_protected { "this script is protected" } else { ALLOWED };
        project.check(&[(&[Append(path, "def test_two():\n    pass\n")], expected)]);
        assert!(command_runs_existing_script(&repo, &project.origin, test), "{test}");
    }
    assert!(!command_runs_existing_script(
        &repo,
        &project.origin,
        "sh new.sh ../run /run data.txt"
    ));
}

#[test]
fn only_the_rule_that_make_runs_is_protected() {
    let mut project =
        Project::with(&[("Makefile", "CC := cc\napp:\n\tcc a.c\ntest: app\n\t./app\n")]);
    project.test = "make -k -j 2 test";
    project.check(&[
        (&[Replace("Makefile", "a.c", "a.c b.c"), Append("Makefile", "lint:\n\ttrue\n")], ALLOWED),
        (&[Replace("Makefile", "./app", "-./app")], "`test` in this file is protected"),
        (&[Append("Makefile", "lint test:\n\ttrue\n")], "protected"),
        (&[Append("Makefile", ".IGNORE:\n")], "protected"),
        (&[Append("GNUmakefile", "test:\n")], "GNUmakefile: `test`"),
    ]);
}

#[test]
fn make_is_followed_through_prerequisites_and_variables() {
    const FILE: &str = "Makefile";
    let makefile = "SOURCES = a.c b.c\nSLOW := two\nTESTS = one \\\n  $(SLOW)\n\
        test: all unit\n\t$(MAKE) style\nall: app\napp: $(SOURCES)\n\t$(CC) -O2 $^\n\
        unit: test\n\t./app $(TESTS)\nstyle:\n\tlint\n";
    let mut project = Project::with(&[(FILE, makefile)]);
    project.test = "make test";
    project.check(&[
        (&[Replace(FILE, "b.c", "c.c"), Replace(FILE, "-O2", "-g")], ALLOWED),
        (&[Replace(FILE, "all: app", "all: app lib"), Replace(FILE, "one", "one three")], ALLOWED),
        (&[Append(FILE, "TESTS += three\n")], ALLOWED),
        (&[Replace(FILE, "$(TESTS)", "$(TESTS) || true")], "`unit` in this file is protected"),
        (&[Replace(FILE, "lint", "true")], "`style`"),
        (&[Replace(FILE, "all: app", "all:")], "`all`"),
        (&[Replace(FILE, "one", "")], "`TESTS`"),
        (&[Replace(FILE, "two", "")], "`SLOW`"),
        (&[Append(FILE, "TESTS = one\n")], "`TESTS`"),
        (&[Append(FILE, "MAKEFLAGS += -i\n")], "`MAKEFLAGS`"),
    ]);
    project.land(&[Replace(FILE, "one", "one three")]);
    project.check(&[(&[Replace(FILE, " three", "")], ALLOWED)]);
}

#[test]
fn npm_is_followed_through_the_scripts_that_it_runs() {
    const FILE: &str = "package.json";
    let manifest = r#"{"scripts": {"test": "npm run build && npm run unit && run-s e2e:*",
        "build": "tsc", "unit": "jest || npm test", "e2e:web": "cypress", "docs": "typedoc"}}"#;
    let mut project = Project::with(&[(FILE, manifest)]);
    project.test = "npm test";
    project.check(&[
        (&[Replace(FILE, "tsc", "vite"), Replace(FILE, "typedoc", "jsdoc")], ALLOWED),
        (&[Replace(FILE, "jest", "true")], "`unit` in this file is protected"),
        (&[Replace(FILE, "cypress", "true")], "`e2e:web`"),
    ]);
}

#[test]
fn only_the_scripts_that_npm_runs_are_protected() {
    const FILE: &str = "web/package.json";
    let mut project = Project::with(&[(FILE, r#"{"scripts": {"build": "tsc", "test": "jest"}}"#)]);
    project.test = "cd web && npm run test -- --ci";
    project.check(&[
        (&[Replace(FILE, "tsc", "vite")], ALLOWED),
        (&[Replace(FILE, "jest", "true")], "`test` in this file is protected"),
        (&[Replace(FILE, "build", "pretest")], "protected"),
    ]);
}

#[test]
fn no_new_module_takes_the_place_of_the_runner() {
    let mut project = Project::with(&[("calc.py", "")]);
    project.test = "python3 -m pytest calc.py";
    project.check(&[
        (&[Append("pytest.py", "")], "`python -m pytest`"),
        (&[Append("pytest/__main__.py", "")], "`python -m pytest`"),
        (&[Append("pytest.ini", ""), Append("calc.py", "#")], ALLOWED),
    ]);
}
