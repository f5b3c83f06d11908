//! Real test runners behind the gate, each on the same small project in its own language.
//!
//! `adds` passes, `doubles` and `halves` fail, and `fetches` is skipped.

use serde_json::json;

use crate::support::{Project, task};
use crate::tools::tool;

/// The first file is the code under test.
type Sample = &'static [(&'static str, &'static str)];

const RUST: Sample = &[
    (
        "src/lib.rs",
        "pub fn add(a: i32, b: i32) -> i32 { a + b }\npub fn double(a: i32) -> i32 { a * 3 }\n",
    ),
    (
        "tests/sums.rs",
        "#[test]\nfn adds() { assert_eq!(sums::add(50, 8), 58); }
#[test]\nfn doubles() { assert_eq!(sums::double(2), 4); }
#[test]\nfn halves() { unimplemented!() }
#[test]\n#[ignore = \"needs a network\"]\nfn fetches() {}\n",
    ),
    ("Cargo.toml", "[package]\nname = \"sums\"\nedition = \"2024\"\n"),
    (".gitignore", "target\nCargo.lock\n"),
];

const PYTHON: Sample = &[
    ("sums.py", "def add(a, b): return a + b\ndef double(a): return a * 3\n"),
    (
        "test_sums.py",
        "import unittest, sums
class Sums(unittest.TestCase):
    def test_adds(self): self.assertEqual(sums.add(50, 8), 58)
    def test_doubles(self): self.assertEqual(sums.double(2), 4)
    def test_halves(self): self.assertEqual(sums.half(4), 2)
    @unittest.skip('needs a network')
    def test_fetches(self): pass\n",
    ),
    (".gitignore", "__pycache__\n.pytest_cache\njunit.xml\n"),
];

const GO: Sample = &[
    (
        "sums.go",
        "package sums\nfunc add(a, b int) int { return a + b }\nfunc double(a int) int { return a * 3 }\n",
    ),
    (
        "sums_test.go",
        r#"package sums
import "testing"
func TestAdds(t *testing.T) { if got := add(50, 8); got != 58 { t.Errorf("got %d", got) } }
func TestDoubles(t *testing.T) { if got := double(2); got != 4 { t.Errorf("got %d", got) } }
func TestHalves(t *testing.T) { t.Fatal("not written") }
func TestFetches(t *testing.T) { t.Skip("needs a network") }
"#,
    ),
    ("go.mod", "module example.com/sums\ngo 1.22\n"),
];

const JAVASCRIPT: Sample = &[
    ("sums.js", "exports.add = (a, b) => a + b;\nexports.double = (a) => a * 3;\n"),
    (
        "sums.test.js",
        r#"const { describe, it } = globalThis.expect ? globalThis : require("node:test");
const { strictEqual } = require("node:assert");
const sums = require("./sums.js");
describe("sums", () => {
  it("adds", () => strictEqual(sums.add(50, 8), 58));
  it("doubles", () => strictEqual(sums.double(2), 4));
  it("halves", () => strictEqual(sums.half(4), 2));
  it.skip("fetches", () => {});
});
"#,
    ),
    ("package.json", "{}\n"),
    (".gitignore", "junit.xml\n"),
];

struct Gated {
    project: Project,
    source: &'static str,
}

fn gated(sample: Sample, tools: &[&str], test: &str, results: Option<&str>) -> Gated {
    let mut project = Project::with(sample);
    project.allow_cargo();
    tools.iter().for_each(|name| project.add_to_path(&tool(name).join("bin")));
    let results = results.map(|glob| format!("results = '{glob}'\n")).unwrap_or_default();
    project.commit(&[("pleach.toml", &format!("[gate]\ntest = '{test}'\n{results}"))]);
    Gated { project, source: sample[0].0 }
}

impl Gated {
    /// A task that mends one test lands while another stays red. One that breaks a test is told.
    #[track_caller]
    fn holds_the_ratchet(&self, skipped: usize) {
        let Gated { project, source } = self;
        let tasks = [
            task("mend", &format!("sed -i 's/a \\* 3/a * 2/' {source}")),
            task("break", &format!("sed -i 's/a + b/a - b/' {source}")).with("after = ['mend']"),
        ];
        project.run_tasks(&tasks, &["--allow-red", "--workers", "1"]).exits(1);

        assert_eq!(project.states(), ["mend landed", "break failed check_failed"]);
        let tally = json!({"passed": 2, "failed": 1, "skipped": skipped});
        assert_eq!(project.status()["run"]["tests"], tally);

        // No runner puts the test's name and the wrong sum on one line by itself.
        let prompts = project.prompts("break").to_lowercase();
        let tells =
            |line: &str| line.contains("adds") && line.split([' ', ',']).any(|word| word == "42");
        let is_from_runner = |line: &&str| line.starts_with("failed ");
        assert!(prompts.lines().filter(|line| !is_from_runner(line)).any(tells), "{prompts}");
    }

    /// The culprit of a batch is found with the filter that pleach supplies for the runner.
    #[track_caller]
    fn picks_tests(&self) {
        let Gated { project, source } = self;
        project.set_user_settings("caps.attempts = 1\ngate = { quick = 'true', reruns = 0 }");
        let tasks = [
            task("good", "touch good"),
            task("break", &format!("sed -i 's/a + b/a - b/' {source}")),
        ];
        let ended = project.start_backlog(&tasks, &["--allow-red"]).finish();
        let ended = ended.exits(1).says(&["with only the failing tests"]);
        assert_eq!(project.states(), ["first landed", "good landed", "break failed gate_failed"]);
        assert!(!ended.stderr.contains("testing break"), "{ended}");
        let why = project.pleach(&["why", "break"]).exits(0).stdout.to_lowercase();
        assert!(why.contains("pleach_picks_no_test") && why.contains("adds"), "{why}");
    }
}

#[test]
fn cargo_test() {
    gated(RUST, &[], "cargo test --no-fail-fast", None).holds_the_ratchet(1);
}

#[test]
fn nextest() {
    gated(RUST, &["nextest"], "cargo nextest run --no-fail-fast", None).holds_the_ratchet(1);
}

#[test]
fn nextest_junit() {
    let test = "cargo nextest run --no-fail-fast --status-level none";
    let gated = gated(RUST, &["nextest"], test, Some("target/nextest/*/junit.xml"));
    gated.project.commit(&[(".config/nextest.toml", "profile.default.junit.path = 'junit.xml'\n")]);
    // nextest leaves ignored tests out of its report.
    gated.holds_the_ratchet(0);
}

#[test]
fn pytest() {
    gated(PYTHON, &["python"], "python3 -B -m pytest -v", None).holds_the_ratchet(1);
}

#[test]
fn pytest_quiet() {
    for test in ["python3 -B -m pytest", "python3 -B -m pytest -q"] {
        let gated = gated(PYTHON, &["python"], test, None);
        gated.project.commit(&[("pytest.ini", "[pytest]\naddopts = -ra -q\n")]);
        // When doubly quiet, pytest does not count the tests that it skips.
        gated.holds_the_ratchet(usize::from(!test.ends_with("-q")));
    }
}

#[test]
fn pytest_may_turn_quiet_but_not_swap_a_test_for_its_namesake() {
    let Gated { project, .. } = gated(PYTHON, &["python"], "python3 -B -m pytest -v", None);
    let swaps = r"printf '[pytest]\naddopts = -q --deselect unit/test_sums.py::Sums::test_adds\n' > pytest.ini
        echo 'def test_adds(): pass' > test_more.py";
    let tasks = [
        task("quiet", r"printf '[pytest]\naddopts = -q\n' > pytest.ini"),
        task("moves", "mkdir unit; mv test_sums.py unit").with("after = ['quiet']"),
        task("swaps", swaps).with("after = ['moves']"),
    ];
    project.run_tasks(&tasks, &["--allow-red", "--workers", "1"]).exits(1);
    assert_eq!(project.states(), ["quiet landed", "moves landed", "swaps held tests_edited"]);
}

#[test]
fn pytest_junit() {
    let test = "python3 -B -m pytest -qq --junitxml=junit.xml";
    gated(PYTHON, &["python"], test, Some("junit.xml")).holds_the_ratchet(1);
}

#[test]
fn unittest() {
    gated(PYTHON, &["python"], "python3 -B -m unittest -v", None).holds_the_ratchet(1);
}

fn go() -> Gated {
    let mut gated = gated(GO, &["go"], "go test -v ./...", None);
    gated.project.set_variable("CGO_ENABLED", "0");
    gated.project.set_variable("WARM", tool("go/warm-cache").to_str().unwrap());
    gated.project.sh(r#"mkdir -p ~/.cache && cp -r "$WARM" ~/.cache/go-build"#);
    gated
}

#[test]
fn go_test() {
    go().holds_the_ratchet(1);
}

#[test]
fn node_tap() {
    gated(JAVASCRIPT, &["node"], "node --test --test-reporter=tap", None).holds_the_ratchet(1);
}

#[test]
fn node_spec() {
    gated(JAVASCRIPT, &["node"], "node --test --test-reporter=spec", None).holds_the_ratchet(1);
}

#[test]
fn jest() {
    gated(JAVASCRIPT, &["node"], "jest --no-cache --verbose", None).holds_the_ratchet(1);
}

#[test]
fn jest_junit() {
    let reporter = tool("node/lib/node_modules/jest-junit");
    let test = format!("jest --no-cache --reporters=\"{}\"", reporter.display());
    gated(JAVASCRIPT, &["node"], &test, Some("junit.xml")).holds_the_ratchet(1);
}

#[test]
fn failing_tests_are_run_alone() {
    gated(RUST, &[], "cargo test --no-fail-fast", None).picks_tests();
    gated(PYTHON, &["python"], "python3 -B -m pytest", None).picks_tests();
    gated(PYTHON, &["python"], "python3 -B -m unittest -v", None).picks_tests();
    gated(JAVASCRIPT, &["node"], "jest --no-cache --verbose", None).picks_tests();
    go().picks_tests();
}
