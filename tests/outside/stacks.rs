//! Ordinary projects go from `pleach run` to a landed change in a sandbox, with no settings.

use crate::bubblewrap::sandboxed::prepare;
use crate::support::{Project, write};
use crate::tools::tool;

/// What it takes to reach the registries from behind a proxy.
const NETWORK_VARIABLES: &str = "CARGO_HTTP_CAINFO HTTPS_PROXY NODE_EXTRA_CA_CERTS NO_PROXY \
    PIP_CERT PIP_INDEX_URL SSL_CERT_DIR SSL_CERT_FILE https_proxy no_proxy npm_config_registry";

const BOTH: &[&str] = &["bubblewrap", "landlock"];

/// `change` is the agent's script. It adds a second test, which the gate must count.
#[track_caller]
fn lands(modes: &[&str], files: &[(&str, &str)], change: &str, equip: impl Fn(&mut Project)) {
    for mode in modes {
        let mut project = Project::with(files);
        prepare(&mut project);
        equip(&mut project);
        project.set_sandbox(&format!("mode = '{mode}'"));
        for name in NETWORK_VARIABLES.split(' ') {
            std::env::var(name).iter().for_each(|value| project.set_variable(name, value));
        }
        write(&project.outside("plan.toml"), "[[task]]\nid = 'a'\nprompt = 'Do a.'\n");
        project.pleach(&["run", "--plan", "../plan.toml", "--agent-command", change]).exits(0);
        assert_eq!(project.status()["run"]["tests"]["passed"], 2, "under {mode}");
        assert_eq!(project.git("diff --name-only main~ main").lines().count(), 1);
    }
}

/// An interpreter that has nothing installed, as a user's often has not.
fn bare_python(project: &mut Project) {
    project.sh(&format!("{} -m venv --without-pip ~/python", tool("python/bin/python3").display()));
    project.add_to_path(&project.home.join("python/bin"));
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
