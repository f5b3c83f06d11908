//! Ordinary projects go from `pleach run` to a landed change in a sandbox, with no settings.

use crate::bubblewrap::sandboxed::prepare;
use crate::support::{Project, write};
use crate::tools::{bare_python, reach_registries, tool};

const BOTH: &[&str] = &["bubblewrap", "landlock"];

/// `change` is the agent's script. It adds a second test, which the gate must count.
#[track_caller]
fn lands(modes: &[&str], files: &[(&str, &str)], change: &str, equip: impl Fn(&mut Project)) {
    for mode in modes {
        let mut project = Project::with(files);
        prepare(&mut project);
        project.set_sandbox(&format!("mode = '{mode}'"));
        reach_registries(&mut project);
        equip(&mut project);
        write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
        project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", change]).exits(0);
        assert_eq!(project.status()["run"]["tests"]["passed"], 2, "under {mode}");
        assert_eq!(project.git("diff --name-only main~ main").lines().count(), 1);
    }
}

#[test]
fn rust() {
    let manifest = "[package]\nname = 'digits'\nedition = '2024'\n[dependencies]\nitoa = '1'\n";
    let code = "#[test]\nfn prints() { assert_eq!(itoa::Buffer::new().format(7), \"7\"); }\n";
    let files = [("Cargo.toml", manifest), ("src/lib.rs", code)];
    lands(
        BOTH,
        &files,
        "mkdir tests && cp src/lib.rs tests/more.rs && cargo test",
        Project::allow_cargo,
    );
}

#[test]
fn node() {
    let manifest = r#"{"scripts": {"test": "node --test"}, "dependencies": {"ms": "2.1.3"}}"#;
    let code =
        "require('node:test')('parses', (t) => t.assert.equal(require('ms')('1s'), 1000));\n";
    let change = "sed s/parses/again/ ms.test.js > more.test.js && npm test";
    lands(BOTH, &[("package.json", manifest), ("ms.test.js", code)], change, |project| {
        project.add_to_path(&tool("node/bin"));
    });
}

/// `manager` is a tool's folder, and the script `lock` makes its lock file.
#[track_caller]
fn node_lands(manager: &str, lock: &str, runner: &str, version: &str) {
    let manifest = format!(
        r#"{{"scripts": {{"test": "{runner}"}}, "devDependencies": {{"{}": "{version}"}}}}"#,
        runner.split(' ').next().unwrap()
    );
    let files = [("package.json", &*manifest), ("test/a.test.js", "it('a', () => {});")];
    lands(&["bubblewrap"], &files, "echo \"it('b', () => {});\" > test/b.test.js", |project| {
        project.add_to_path(&tool("node/bin"));
        project.add_to_path(&tool(manager).join("bin"));
        project.sh(&format!("{lock}; git add *lock*; git commit -qm Lock"));
    });
}

#[test]
fn pnpm_and_vitest() {
    node_lands("pnpm", "touch pnpm-lock.yaml", "vitest --globals", "5.1.2");
}

#[test]
fn yarn_classic_and_jest() {
    node_lands("yarn/classic", "touch yarn.lock", "jest", "30.5.2");
}

#[test]
fn yarn_berry_and_mocha() {
    node_lands("yarn/berry", "yarn install --mode=update-lockfile", "mocha", "12.0.3");
}

#[test]
fn uv() {
    let files = [
        ("pyproject.toml", "[project]\nname = 'hosts'\nversion = '1'\ndependencies = ['idna']\n"),
        ("tests/test_hosts.py", "import idna\ndef test_it(): assert idna.encode('a') == b'a'\n"),
    ];
    lands(BOTH, &files, "cp tests/test_hosts.py tests/test_more.py && uv run pytest", |project| {
        bare_python(project);
        project.add_to_path(&tool("uv/bin"));
        project.sh("uv lock; git add uv.lock; git commit -qm Lock");
    });
}

#[test]
fn python() {
    let files = [
        ("pyproject.toml", "[project]\nname = 'hosts'\nversion = '1'\ndependencies = ['idna']\n"),
        ("src/hosts/__init__.py", "from idna import encode\n"),
        ("tests/test_hosts.py", "import hosts\ndef test_it(): assert hosts.encode('a') == b'a'\n"),
    ];
    lands(
        &["bubblewrap"],
        &files,
        "cp tests/test_hosts.py tests/test_more.py && pytest",
        bare_python,
    );
}

#[test]
fn python_with_only_unittest_files_needs_no_registry() {
    let code = "import unittest\nclass T(unittest.TestCase):\n  def test_it(self): assert 1 < 2\n";
    lands(BOTH, &[("tests/test_a.py", code)], "cp tests/test_a.py tests/test_b.py", |project| {
        bare_python(project);
        project.set_variable("PIP_NO_INDEX", "1");
    });
}

#[test]
fn go() {
    let code = "package sums\nimport \"testing\"\nfunc TestAdds(t *testing.T) { t.TempDir() }\n";
    let files = [("go.mod", "module example.com/sums\ngo 1.22\n"), ("sums_test.go", code)];
    lands(&["landlock"], &files, "sed s/Adds/More/ sums_test.go > more_test.go", |project| {
        project.add_to_path(&tool("go/bin"));
        // Each slot's empty cache would take a minute to fill, so it starts as a copy of a warm one.
        let (go, warm) = (tool("go/bin/go"), tool("go/warm-cache"));
        let (go, warm) = (go.display(), warm.display());
        let wrapper = format!(
            "#!/bin/sh\nmkdir ~/.cache 2>/dev/null && cp -r {warm} ~/.cache/go-build\nexec {go} \"$@\"\n"
        );
        write(&project.home.join("bin/go"), wrapper);
        project.sh("chmod +x ~/bin/go");
        project.add_to_path(&project.home.join("bin"));
    });
}
