//! A sealed repository, and the real binary run in it.
//!
//! Nothing of the machine gets in but its programs: the environment is empty, the home is thrown
//! away, and the only keys are dummies.

#![allow(dead_code, reason = "each test binary uses a part")]

mod ordinary_user;
mod process;
pub mod shapes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use ordinary_user::OrdinaryUser;
pub use process::{Ended, Latch, Live};

pub const PLEACH: &str = env!("CARGO_BIN_EXE_pleach");
pub const KEY: &str = "sk-dummy-key-for-tests-only-0123456789";

pub const TEST_SETTING: &str = "[gate]\ntest = \"sh check.sh\"\n";

pub struct Project {
    /// It is dropped first, so that the folders are removed with the rights that made them.
    user: Option<OrdinaryUser>,
    root: tempfile::TempDir,
    /// The user's checkout.
    pub dir: PathBuf,
    pub home: PathBuf,
    /// The folder that a test and its scripts share.
    shared: PathBuf,
    /// The binary under test.
    pub program: String,
    variables: Vec<(String, String)>,
}

impl Project {
    /// A repository on `main` with no commits.
    pub fn empty() -> Project {
        Project::in_folder(temporary_folder(), None)
    }

    /// A project as most people have it: run by an ordinary user, with the sandbox on. Its scripts
    /// can write only their worktree and `$OUTSIDE`.
    pub fn confined(files: &[(&str, &str)]) -> Project {
        let root = temporary_folder();
        // The build's own folder may be closed to that user.
        let program = root.path().canonicalize().unwrap().join("pleach");
        fs::hard_link(PLEACH, &program).unwrap_or_else(|_| copy_in_a_child(PLEACH, &program));
        fs::set_permissions(root.path(), fs::Permissions::from_mode(0o777)).unwrap();

        let mut project = Project::in_folder(root, Some(OrdinaryUser::for_this_thread()));
        project.program = program.display().to_string();
        project.shared = project.dir.with_file_name("shared");
        fs::create_dir(&project.shared).unwrap();
        if cfg!(target_os = "linux") {
            project.set_sandbox(&format!("mode = 'landlock'\nwrite = [{:?}]", project.shared));
        }
        project.commit(files);
        project
    }

    /// A confined project whose test command runs this script.
    pub fn confined_and_tested_by(script: &str) -> Project {
        Project::confined(&[("check.sh", script), ("pleach.toml", TEST_SETTING)])
    }

    /// A confined project whose tests fail when a file called `broken` exists.
    pub fn confined_simple() -> Project {
        Project::confined_and_tested_by("! test -e broken")
    }

    fn in_folder(root: tempfile::TempDir, user: Option<OrdinaryUser>) -> Project {
        let top = root.path().canonicalize().unwrap();
        let (dir, home) = (top.join("project"), top.join("home"));
        let program = PLEACH.to_owned();
        let project =
            Project { user, root, dir, home, shared: top, program, variables: Vec::new() };
        write(
            &project.home.join(".gitconfig"),
            "[user]\nname = Test User\nemail = user@example.com\n",
        );
        project.set_sandbox("mode = 'off'");
        fs::create_dir(&project.dir).unwrap();
        project.git("init -q -b main");
        project
    }

    pub fn with(files: &[(&str, &str)]) -> Project {
        let project = Project::empty();
        project.commit(files);
        project
    }

    /// A project whose tests fail when a file called `broken` exists.
    pub fn simple() -> Project {
        Project::tested_by("! test -e broken")
    }

    /// A project whose test command runs this script.
    pub fn tested_by(script: &str) -> Project {
        Project::with(&[("check.sh", script), ("pleach.toml", TEST_SETTING)])
    }

    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    /// Lets the machine's Rust toolchain be used, though not its cargo home.
    pub fn allow_cargo(&mut self) {
        let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
        self.add_to_path(&Path::new(String::from_utf8(sysroot).unwrap().trim()).join("bin"));
    }

    pub fn add_to_path(&mut self, dir: &Path) {
        self.set_variable("PATH", &format!("{}:{}", dir.display(), self.path()));
    }

    /// A path beside the repository, for what a test and its scripts share.
    pub fn outside(&self, name: &str) -> PathBuf {
        self.shared.join(name)
    }

    /// Puts a script on the PATH. The sandbox lets nothing write there, so it is not in `$OUTSIDE`.
    pub fn add_program(&mut self, name: &str, script: &str) {
        let folder = self.dir.with_file_name("programs");
        write_program(&folder.join(name), script);
        self.add_to_path(&folder);
    }

    pub fn latch(&self, name: &str) -> Latch {
        Latch::new(self.outside(name))
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        write(&self.dir.join(path), content);
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.dir.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// The lines of a file beside the repository; none if it does not exist.
    pub fn lines(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.outside(name))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    pub fn commit(&self, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.sh("git add -A && git commit -qm 'A commit by the user' && git rev-parse HEAD")
    }

    /// Sets all of the user's own settings but the sandbox's.
    pub fn set_user_settings(&self, settings: &str) {
        self.edit_user_settings(|_, sandbox| format!("{settings}\n[sandbox]\n{sandbox}"));
    }

    /// Sets the `[sandbox]` table. It starts out off, since most scripts talk to their test through files.
    pub fn set_sandbox(&self, sandbox: &str) {
        self.edit_user_settings(|settings, _| format!("{settings}\n[sandbox]\n{sandbox}"));
    }

    fn edit_user_settings(&self, edit: impl Fn(&str, &str) -> String) {
        let path = self.home.join(".config/pleach/config.toml");
        let text = fs::read_to_string(&path).unwrap_or_default();
        let (settings, sandbox) = text.split_once("\n[sandbox]\n").unwrap_or_default();
        write(&path, edit(settings, sandbox));
    }

    /// A sealed command. `$OUTSIDE` is the folder beside the repository.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(&self.dir).stdin(Stdio::null());
        command.env("PATH", self.path()).env("HOME", &self.home).env("GIT_CONFIG_NOSYSTEM", "1");
        // A run would otherwise ask this machine's systemd to keep it awake.
        command.env("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/nonexistent");
        command.env("OUTSIDE", self.outside("")).envs(self.variables.iter().cloned());
        command
    }

    /// Runs a script that must succeed, and returns what it printed.
    pub fn sh(&self, script: &str) -> String {
        let ended = Ended::from(self.command("sh").args(["-ec", script]).output().unwrap());
        assert_eq!(ended.code, 0, "{script}\n{ended}");
        ended.stdout.trim_end().to_owned()
    }

    pub fn git(&self, args: &str) -> String {
        self.sh(&format!("git {args}"))
    }

    pub fn start(&self, args: &[&str]) -> Live {
        Live::start(self.command(&self.program).args(args))
    }

    pub fn pleach(&self, args: &[&str]) -> Ended {
        self.start(args).finish()
    }

    /// Writes a plan beside the repository, and returns the arguments that run it with scripts as agents.
    pub fn plan(&self, tasks: &[Task]) -> Vec<String> {
        let mut plan = String::new();
        for Task { id, script, fields } in tasks {
            plan += &format!("[[task]]\nid = \"{id}\"\nprompt = \"Do {id}.\"\n{fields}\n");
            write(&self.outside(&format!("agents/{id}.sh")), script);
        }
        write(&self.dir.with_file_name("plan.toml"), plan);
        // Each agent's prompts are kept in `ID.prompts`.
        let agent =
            r#"cat >> "$OUTSIDE/$PLEACH_TASK.prompts"; sh -e "$OUTSIDE/agents/$PLEACH_TASK.sh""#;
        ["run", "--plan", "../plan.toml", "--agent-command", agent].map(str::to_owned).into()
    }

    pub fn start_tasks(&self, tasks: &[Task], flags: &[&str]) -> Live {
        Live::start(self.command(&self.program).args(self.plan(tasks)).args(flags))
    }

    pub fn run_tasks(&self, tasks: &[Task], flags: &[&str]) -> Ended {
        self.start_tasks(tasks, flags).finish()
    }

    /// Starts the tasks in turn, and lets the gate go on only once all of them are queued. They are
    /// held up by one more task, `first`.
    pub fn start_backlog(&self, tasks: &[Task], flags: &[&str]) -> Live {
        let gate = self.latch("gate");
        let check = "check = 'case $PWD in */gate-*) cat $OUTSIDE/gate;; esac'";
        let mut all = vec![task("first", "touch first").with(check)];
        all.extend_from_slice(tasks);
        let mut run = self.start_tasks(&all, &[&["--workers=1"], flags].concat());
        let _held = gate.reached_once();
        run.wait_for_count("is queued", all.len());
        run
    }

    /// Gives each task this many attempts, in place of all other settings of the user's.
    pub fn with_attempts(&self, attempts: u32) -> &Project {
        self.set_user_settings(&format!("caps.attempts = {attempts}"));
        self
    }

    /// All that a task's scripted agent was told.
    pub fn prompts(&self, id: &str) -> String {
        self.lines(&format!("{id}.prompts")).join("\n")
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.pleach(&["status", "--json"]).exits(0).stdout).unwrap()
    }

    pub fn task(&self, id: &str) -> Value {
        let status = self.status();
        let task = status["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id);
        task.unwrap_or_else(|| panic!("no task {id} in {status:#}")).clone()
    }

    /// Each task as `ID STATE`, with the reason's code where there is one.
    pub fn states(&self) -> Vec<String> {
        let describe = |task: &Value| {
            ["id", "state", "reason_code"]
                .iter()
                .filter_map(|key| task[key].as_str())
                .collect::<Vec<_>>()
                .join(" ")
        };
        self.status()["tasks"].as_array().unwrap().iter().map(describe).collect()
    }

    /// A file on the branch that keeps a task's work.
    pub fn saved(&self, id: &str, path: &str) -> String {
        self.git(&format!(
            "show {}:{path}",
            self.task(id)["branch"].as_str().expect("the task has no branch")
        ))
    }

    /// The ids in the target's `Pleach-Task` trailers, oldest first.
    pub fn landed(&self) -> Vec<String> {
        let trailers = self.git(
            "log --reverse --topo-order --format='%(trailers:key=Pleach-Task,valueonly)' main",
        );
        trailers.split_whitespace().map(str::to_owned).collect()
    }

    /// The paths of the files in a commit.
    pub fn files(&self, commit: &str) -> Vec<String> {
        self.git(&format!("ls-tree -r --name-only {commit}")).lines().map(str::to_owned).collect()
    }

    /// The folder of a slot, such as `worker-1`.
    pub fn slot(&self, name: &str) -> PathBuf {
        self.sh(&format!("echo $HOME/.local/state/pleach/*/{name}")).into()
    }

    /// Runs `test` on every commit at which `main` has ever stood.
    pub fn assert_never_red(&self, test: &str) {
        let commits =
            self.git("reflog --format=%H main") + "\n" + &self.git("rev-list --first-parent main");
        for commit in commits.lines().collect::<std::collections::BTreeSet<_>>() {
            self.sh(&format!("mkdir ../at && git archive {commit} | tar -xC ../at && (cd ../at && {test}) && rm -rf ../at"));
        }
    }

    fn path(&self) -> String {
        let set = self.variables.iter().rev().find(|(name, _)| name == "PATH");
        let git = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .find(|dir| dir.join("git").exists());
        set.map_or_else(
            || format!("{}:/usr/bin:/bin", git.unwrap().display()),
            |(_, path)| path.clone(),
        )
    }
}

impl Drop for Project {
    /// Tests leave read-only folders.
    fn drop(&mut self) {
        if self.user.is_some() {
            pleach_git::make_accessible(self.root.path());
        }
    }
}

fn temporary_folder() -> tempfile::TempDir {
    tempfile::Builder::new().prefix("pleach-test-").tempdir().unwrap()
}

/// A program can't be started while a process that another test has just forked holds it open.
fn copy_in_a_child(from: &str, to: &Path) {
    assert!(Command::new("cp").arg(from).arg(to).status().unwrap().success());
}

/// A task whose agent is a shell script.
#[derive(Clone)]
pub struct Task {
    id: String,
    script: String,
    fields: String,
}

pub fn task(id: &str, script: &str) -> Task {
    Task { id: id.to_owned(), script: script.to_owned(), fields: String::new() }
}

impl Task {
    /// Adds a line to its table in the plan.
    pub fn with(mut self, field: &str) -> Task {
        self.fields += &format!("{field}\n");
        self
    }
}

pub fn write(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

pub fn write_program(path: &Path, script: &str) {
    write(path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// A test command for `Project::tested_by`: each script in `tests/` is one test, reported as TAP.
/// Exit code 77 skips.
pub const TAP_RUNNER: &str = r#"
count=0 status=0
for test in $(ls tests 2>/dev/null); do
    count=$((count + 1)) name=${test%.sh}
    sh tests/$test > $TMPDIR/said 2>&1
    case $? in
        0) echo "ok $count - $name";;
        77) echo "ok $count - $name # SKIP";;
        *) echo "not ok $count - $name"; sed 's/^/# /' $TMPDIR/said; status=1;;
    esac
done
echo "1..$count"
exit $status
"#;
