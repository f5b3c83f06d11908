//! What the user does during the week, and what goes wrong.

use super::Week;
use crate::promises::arm_git;

/// The user's steps. Each may fail, as any git command does while another has the lock.
const USER_STEPS: [&str; 7] = [
    "file=$(mktemp mine/XXXXXXXX); $GIT add $file; $GIT commit -qm Mine $file || $GIT rm -qf $file || rm $file",
    "$GIT switch -q release",
    "$GIT switch -q main",
    "$GIT switch -q main",
    "[ $($GIT rev-list --count HEAD) = 1 ] || $GIT reset -q --keep HEAD^",
    "$GIT gc -q",
    "(set -C; : > .git/index.lock) && { (sleep 0.3; rm .git/index.lock) > /dev/null 2>&1 & }",
];

/// The git calls of a landing, in their order.
const LANDING_CALLS: [&str; 4] =
    ["--ignored=matching", "symbolic-ref -q HEAD", "read-tree -m -u", "update-ref -m"];

/// The git calls with which a slot is reset and saved.
const SLOT_CALLS: [&str; 4] =
    ["read-tree --reset", "clean", "ls-files -z -t", "update-index --add"];

const KILL_LEAD: &str = "kill -9 $(head -1 $OUTSIDE/../project/.git/pleach/lead.lock)";

/// What a power cut can leave empty.
const FRAGILE_FILES: [&str; 5] = [
    ".git/worktrees/pleach-*/index",
    ".git/worktrees/pleach-*/HEAD",
    "$HOME/.local/state/pleach/*/*/unsaved.json",
    "$HOME/.local/state/pleach/*/*/known.json",
    "$HOME/.local/state/pleach/*/*/setup.json",
];

impl Week {
    pub(super) fn user_works(&mut self) {
        // The last step takes a lock, which matters only while pleach is running.
        let step = self.choose(&USER_STEPS[..USER_STEPS.len() - 1]);
        self.story.push(format!("The user runs: {step}"));
        self.project.sh(&format!("GIT=git; {{ {step}; }} || true"));
    }

    /// Resumes the run, and has something go wrong in it. Returns its exit code, unless it was killed.
    pub(super) fn resume_with_trouble(&mut self) -> Option<i32> {
        let any_call = self.choose(&[LANDING_CALLS, SLOT_CALLS].concat());
        let landing_call = self.choose(&LANDING_CALLS);
        let slot_call = self.choose(&SLOT_CALLS);
        let user_step = self.choose(&USER_STEPS);
        let trouble = self.random.usize(..9);
        let (call, action) = match trouble {
            0..=2 => (landing_call, format!("as_user '{user_step}'")),
            3 => (any_call, "echo 'fatal: out of memory' >&2; exit 128".to_owned()),
            4 => (any_call, r#"$GIT "$@"; kill -TERM $$"#.to_owned()),
            5 => (any_call, KILL_LEAD.to_owned()),
            // The parent of a slot's git is its worker.
            6 => (slot_call, "kill -9 $PPID 0".to_owned()),
            _ => (any_call, format!(r#"{KILL_LEAD} $PPID; $GIT "$@"; kill -9 0"#)),
        };
        let skips = if LANDING_CALLS.contains(&call) { 0 } else { self.random.usize(..3) };
        self.story.push(format!("At `{call}`, after {skips}: {action}"));
        arm_git(&self.project, call, skips, &action);
        let ended = self.pleach(&["resume"]);
        self.project.sh("rm -f $OUTSIDE/armed");
        self.wait_until_quiet();
        if ended.code >= 0 {
            return Some(ended.code);
        }
        if trouble >= 7 {
            let files = self.choose(&FRAGILE_FILES);
            self.story.push(format!("The power cut empties {files}"));
            self.project.sh(&format!("for file in {files}; do [ ! -e $file ] || : > $file; done"));
            // After a power cut, only the next pleach can put things right.
            let command = self.choose(&["resume", "clean"]);
            let ended = self.pleach(&[command]);
            assert!(command == "resume" || ended.code == 0);
        }
        None
    }

    /// Waits for the workers and the landing that outlive a killed lead, and for the user's lock.
    fn wait_until_quiet(&self) {
        self.project.sh(
            "for lock in .git/pleach/landing.lock $HOME/.local/state/pleach/*/*/lock; do
                [ ! -e $lock ] || flock $lock true
            done
            while [ -e .git/index.lock ] && [ ! -s .git/index.lock ]; do sleep 0.05; done",
        );
    }
}
