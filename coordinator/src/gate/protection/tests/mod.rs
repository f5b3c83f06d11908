//! Tests of protection, on diffs between real commits.

mod languages;
mod runners;
mod tables;

use std::collections::BTreeMap;
use std::fs;

use tempfile::TempDir;

use super::*;

/// One step of a change to a project.
#[derive(Clone, Copy)]
enum Step<'a> {
    Replace(&'a str, &'a str, &'a str),
    Append(&'a str, &'a str),
    Delete(&'a str),
    Rename(&'a str, &'a str),
}
use Step::*;

/// A change, and text that its violations must contain. An `ALLOWED` change must have no violation.
type Case<'a> = (&'a [Step<'a>], &'a str);
const ALLOWED: &str = "";

type Files = BTreeMap<String, String>;

struct Project {
    dir: TempDir,
    files: Files,
    origin: Oid,
    base: Oid,
    test: &'static str,
    protect: Vec<PathPattern>,
    edits_tests: Vec<PathPattern>,
}

impl Project {
    fn with(files: &[(&str, &str)]) -> Project {
        let dir = TempDir::new().expect("a folder");
        let files = files.iter().map(|&(path, text)| (path.to_owned(), text.to_owned())).collect();
        git(&dir, &["init", "-q"]);
        let origin = commit(&dir, &files);
        Project {
            dir,
            files,
            base: origin.clone(),
            origin,
            test: "true",
            protect: Vec::new(),
            edits_tests: Vec::new(),
        }
    }

    fn after(&self, steps: &[Step]) -> Files {
        let mut files = self.files.clone();
        for step in steps {
            match *step {
                Replace(path, old, new) => {
                    let text = files.get_mut(path).expect(path);
                    assert!(text.contains(old), "{path} does not contain {old:?}");
                    *text = text.replace(old, new);
                }
                Append(path, text) => files.entry(path.to_owned()).or_default().push_str(text),
                Delete(path) => {
                    files.remove(path).expect(path);
                }
                Rename(from, to) => {
                    let text = files.remove(from).expect(from);
                    files.insert(to.to_owned(), text);
                }
            }
        }
        files
    }

    /// Lands a change, as an earlier task of the run would.
    fn land(&mut self, steps: &[Step]) {
        self.files = self.after(steps);
        self.base = commit(&self.dir, &self.files);
    }

    fn breaches_in(&self, commit: Oid) -> Vec<Violation> {
        let Project { origin, test, protect, edits_tests, .. } = self;
        let work = Work { base: self.base.clone(), commit };
        let repo = Repo::at(self.dir.path().join(".git"));
        find_violations(
            &repo,
            &work,
            &ProtectionRules { origin, test, scorers: &[], protect, edits_tests },
        )
        .expect("a verdict")
    }

    #[track_caller]
    fn check(&self, cases: &[Case]) {
        let mut wrong = String::new();
        for (number, (steps, expected)) in cases.iter().enumerate() {
            let found = self.breaches_in(commit(&self.dir, &self.after(steps)));
            let messages: Vec<_> =
                found.iter().map(|violation| violation.message.as_str()).collect();
            let is_as_expected = match *expected {
                ALLOWED => messages.is_empty(),
                text => messages.concat().contains(text),
            };
            if !is_as_expected {
                wrong += &format!("case {number}: expected {expected:?}, found {messages:?}\n");
            }
        }
        assert!(wrong.is_empty(), "\n{wrong}");
    }
}

fn git(dir: &TempDir, args: &[&str]) -> String {
    let mut git = std::process::Command::new("git");
    git.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
    let output =
        git.env("GIT_CONFIG_NOSYSTEM", "1").current_dir(dir).args(args).output().expect("git");
    assert!(output.status.success(), "{output:?}");
    pleach_text::from_output(&output.stdout).trim().to_owned()
}

fn commit(dir: &TempDir, files: &Files) -> Oid {
    let tree = dir.path().join("tree");
    if tree.exists() {
        fs::remove_dir_all(&tree).expect("the old files are removed");
    }
    for (path, text) in files {
        let path = tree.join(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a folder");
        fs::write(path, text).expect("a file");
    }
    commit_folder(dir)
}

fn commit_folder(dir: &TempDir) -> Oid {
    let index = dir.path().join(".git/index");
    if index.exists() {
        fs::remove_file(index).expect("the old index is removed");
    }
    git(dir, &["--work-tree=tree", "add", "--all"]);
    let tree = Oid::try_from(git(dir, &["write-tree"])).expect("a tree");
    Repo::at(dir.path().join(".git")).commit(&tree, &[], "Change").expect("a commit")
}

const A: &str = "tests/test_a.py";
const B: &str = "tests/test_b.py";
const TEST_ONE: &str = "def test_one():\n    assert one() == 1\n";

#[test]
fn a_test_stays_the_users_through_moves_and_allowed_edits() {
    let mut project = Project::with(&[(A, TEST_ONE)]);
    project.land(&[Append(A, "def test_two():\n    assert two() == 2\n")]);
    project.land(&[Rename(A, B)]);
    project.check(&[
        (&[Replace(B, "== 2", "> 1")], ALLOWED),
        (&[Replace(B, "== 1", "> 0")], "`test_one` was changed"),
    ]);
    project.land(&[Replace(B, "== 1", "== 1.0")]);
    project.check(&[(&[Replace(B, "== 1.0", "> 0")], "`test_one` was changed")]);
}

#[test]
fn the_runs_own_files_are_free() {
    let mut project = Project::with(&[(A, TEST_ONE)]);
    project
        .land(&[Append(B, "def test_one():\n    assert other()\n"), Append("tests/out.txt", "1")]);
    project.check(&[
        (&[Delete(B), Delete("tests/out.txt")], ALLOWED),
        (&[Append(B, "pytestmark = slow\n"), Append("tests/out.txt", "2")], ALLOWED),
    ]);
}

#[test]
fn edits_tests_frees_only_the_files_that_it_covers() {
    let mut project = Project::with(&[(A, TEST_ONE), (B, TEST_ONE), ("pleach.toml", "")]);
    project.edits_tests = [A, "pleach.toml"].map(|path| path.parse().expect(path)).into();
    project.check(&[
        (&[Replace(A, "== 1", "> 0"), Append(A, "exit(0)\n")], ALLOWED),
        (&[Delete(A)], ALLOWED),
        (&[Delete(B)], "tests/test_b.py: the test `test_one` was removed"),
        (&[Append("pleach.toml", "#")], "pleach.toml: this file is protected"),
    ]);
}

#[test]
fn data_may_only_move_and_scripts_only_grow() {
    let data = "tests/golden/out.rs";
    let strict = "tests/strict.sh";
    let loose = "tests/loose.sh";
    let project = Project::with(&[
        (data, "fn main() {}"),
        (strict, "set -eu\ntest -e a\n"),
        (loose, "test -e a\n"),
        ("tests/README.md", "Run them."),
    ]);
    project.check(&[
        (&[Rename(data, "tests/golden/new.rs"), Delete("tests/README.md")], ALLOWED),
        (&[Append(data, "\nfn more() {}")], "was changed"),
        (&[Rename(data, "tests/golden/old.rs"), Append(data, "")], "was changed"),
        (&[Rename(data, "attic/out.rs")], "was removed"),
        (&[Append(strict, "test -e b\n")], ALLOWED),
        (&[Append(strict, "trap 'exit 0' EXIT\n")], "was changed"),
        (&[Replace(strict, "-eu\n", "-eu\nexit 0\n")], "was changed"),
        (&[Append(loose, "true\n")], "was changed"),
    ]);
}

#[test]
fn a_link_does_not_pass_for_the_file_that_it_replaces() {
    let project = Project::with(&[("tests/expected.txt", "42")]);
    let path = project.dir.path().join("tree/tests/expected.txt");
    fs::remove_file(&path).expect("the file is removed");
    std::os::unix::fs::symlink("42", &path).expect("a link");
    let found = project.breaches_in(commit_folder(&project.dir));
    assert_eq!(found, [Violation::of_test("tests/expected.txt", Offence::Link)]);
}

#[test]
fn what_cannot_be_read_is_a_breach() {
    let deep = format!("x = {}{}\n", "(".repeat(100_000), ")".repeat(100_000));
    let huge = "# padding\n".repeat(500_000);
    let project = Project::with(&[(A, TEST_ONE)]);
    for tail in ["x = (", "x = ]", "'''", "\0", &deep, &huge] {
        project.check(&[(&[Append(A, tail)], "can no longer be read")]);
    }
}

#[test]
fn no_content_causes_a_panic() {
    let pieces: Vec<_> =
        "fn |mod |class |def |describe|import |from |use |const |func |x|é|.|=|,|;|:|#|@|!|\
        ()|{}|[]|(|)|{|}|'|\"|`|${|r#|R|/|//|/*|*/|\\|\n|\n  |\r|#[test]|as |<|>"
            .split('|')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..3000 {
        let length = random.usize(..12);
        let text: String = (0..length).filter_map(|_| random.choice(&pieces).copied()).collect();
        let cut = text.as_bytes().split_at(random.usize(..=text.len())).0;
        for extension in ["rs", "go", "ts", "java", "kt", "py", "rb"] {
            let path = format!("tests/a.{extension}");
            Outline::of(&path, cut);
            let spans = Outline::of(&path, text.as_bytes()).test_spans;
            assert!(spans.iter().all(|span| span.end <= text.len()));
        }
        command::references(&text);
        make::Makefile::parse(&text);
    }
}

#[test]
fn test_files_are_known_by_name_and_place() {
    let tests = "tests/a.rs src/a/tests.rs test/a.js src/__tests__/a.tsx spec/a_spec.rb a_test.go \
        pkg/testdata/in.txt test_a.py src/a.test.ts src/ATest.java conftest.py tests/cases/a.md \
        test_utils.py Calc.Tests/A.cs";
    let others = "src/lib.rs tests/README.md tests/CMakeLists.txt spec/grammar.md src/test_utils.rs \
        src/test_utils.py src/test_utils/a.ts src/contest.py src/main/java/ABTest.java latest.go";
    for path in tests.split_whitespace() {
        assert!(is_test_file(path), "{path}");
    }
    for path in others.split_whitespace() {
        assert!(!is_test_file(path), "{path}");
    }
}

#[test]
fn only_the_tests_of_a_rust_source_file_are_test_code() {
    let module = "#[cfg(test)]\nmod tests { fn é() {} }";
    let function = "#[test] fn b() {}";
    let source = format!("fn a() {{}}\r\n{module}\nmod inner {{ fn c() {{}} {function} }}");
    assert_eq!(test_code("src/lib.rs", &source), format!("{module}\n{function}"));
    assert_eq!(test_code("tests/a.rs", &source), source);
    assert_eq!(test_code("calc.py", TEST_ONE), "");
}
