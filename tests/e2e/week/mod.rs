//! A random week: odd agents, a busy user, failing git commands and kills, chosen from a seed.
//!
//! All five promises are checked after each step. `PLEACH_WEEKS=500` runs more seeds than the few
//! that CI does, and `PLEACH_FIRST_WEEK` says where they start.

mod agents;
mod promises;
mod steps;
mod team;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use pleach_demo::Server;

use crate::model::{MODELS, serve};
use crate::promises::wrap_git;
use crate::support::{Ended, Project, write};

const DAYS: usize = 7;
const WORKER_CAP: u64 = 60_000;

const SETUP: &str = "mkdir -p generated && cp schema.t?t generated/client";
const CHECK: &str = "set -e; test ! -e broken; cmp used.txt generated/client; sh unix.sh
    for file in $(cat work/*.needs 2>/dev/null); do test -e $file; done";

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

struct Week {
    seed: u64,
    random: fastrand::Rng,
    project: Project,
    server: Server,
    tasks: Vec<agents::Task>,
    /// What has happened so far, for the message of a failure.
    story: Vec<String>,
    /// The commits that have passed in a fresh clone.
    green_commits: BTreeSet<String>,
    /// The user's uncommitted files, stash and settings, as they must stay.
    belongings: String,
    /// The branches that were submitted, and the remote's refs, as they must stay.
    teams_refs: String,
}

#[test]
fn every_promise_holds_through_a_random_week() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first: u64 = number("PLEACH_FIRST_WEEK", 0);
    let end = first + number("PLEACH_WEEKS", 4);
    let next_seed = AtomicU64::new(first);
    // A week spends much of its time waiting for locks and back-offs.
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                while let seed = next_seed.fetch_add(1, Ordering::Relaxed)
                    && seed < end
                    && !HAS_FAILED.load(Ordering::Relaxed)
                {
                    Week::begin(seed).run();
                }
            });
        }
    });
}

impl Week {
    fn begin(seed: u64) -> Week {
        let settings = format!(
            "[gate]\ntest = 'sh check.sh'\n[worktree]\nsetup = '{SETUP}'\nkeep = ['generated/']\n"
        );
        let mut project = Project::confined(&[
            ("pleach.toml", &settings),
            ("check.sh", CHECK),
            ("unix.sh", "set -e\ntrue\n"),
            ("schema.txt", "one\n"),
            ("used.txt", "one\n"),
            (".gitignore", "generated/\nlib/\n"),
            ("docs/a", "1\n"),
            ("mine/tracked", "1\n"),
        ]);
        project.sh("git branch release; echo 2 > mine/tracked; git stash -q
            echo 3 > mine/tracked; echo 4 > mine/untracked");
        project.sh("git clone -q --bare . ../origin; git remote add origin ../origin; git clone -q ../origin ../mate");
        project.with_attempts(1);
        wrap_git(&mut project);
        let server = serve(&mut project, agents::reply);
        let mut week = Week {
            seed,
            random: fastrand::Rng::with_seed(seed),
            project,
            server,
            tasks: Vec::new(),
            story: Vec::new(),
            green_commits: BTreeSet::new(),
            belongings: String::new(),
            teams_refs: String::new(),
        };
        week.belongings = week.list_belongings();
        week.teams_refs = week.list_teams_refs();
        week
    }

    fn run(mut self) {
        let first = self.new_task();
        write(
            &self.project.outside("plan.toml"),
            format!("[[task]]\nid = '{first}'\nprompt = '{first}'\n"),
        );
        let plan = self.project.outside("plan.toml").display().to_string();
        let (url, cap) = (self.server.url(), WORKER_CAP.to_string());
        let model = ["--model", MODELS[0], "--base-url", &url, "--worker-tokens", &cap];
        let ended = self.pleach(&[&["run", "--plan", &plan, "--workers=2"], &model[..]].concat());
        self.check_promises(Some(ended.code));

        for _ in 1..DAYS {
            self.add_tasks();
            self.user_works();
            self.check_promises(None);
            self.team_works();
            self.check_promises(None);
            let code = self.resume_with_trouble();
            self.check_promises(code);
        }
        self.finish_all_work();
    }

    /// With nothing in the way any more, all sound work lands, and pleach can clean up after itself.
    fn finish_all_work(&mut self) {
        let ended = self.pleach(&["resume"]);
        self.check_promises(Some(ended.code));
        for task in self.status()["tasks"].as_array().unwrap() {
            let id = task["id"].as_str().unwrap();
            let was_undone = task["state"] == "dropped"
                && self.tasks.iter().any(|task| task.id == id && task.is_sound);
            if task["reason_code"] == "not_on_target" || was_undone {
                self.pleach(&["retry", id]).exits(0);
            }
        }
        let ended = self.pleach(&["resume"]);
        self.check_promises(Some(ended.code));
        self.check_that_sound_work_has_landed();
        self.pleach(&["clean"]).exits(0);
        self.check_promises(None);
    }

    fn pleach(&mut self, args: &[&str]) -> Ended {
        let mut args = args.to_vec();
        // Submissions get runs of their own, which are newer than the week's.
        if ["add", "resume", "retry", "drop", "wait"].contains(&args[0]) {
            args.push("--run=1");
        }
        let ended = self.project.pleach(&args);
        self.story.push(format!("pleach {}: {ended}", args.join(" ")));
        assert!(!ended.stderr.contains("panicked"));
        ended
    }

    fn choose<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())]
    }
}

impl Drop for Week {
    fn drop(&mut self) {
        if std::thread::panicking() {
            HAS_FAILED.store(true, Ordering::Relaxed);
            eprintln!("{}\nThe week with the seed {} failed.", self.story.join("\n"), self.seed);
        }
    }
}
