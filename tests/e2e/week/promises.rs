//! The five promises, checked from outside: by git, a fresh clone, and the model server's own count.

use serde_json::Value;

use super::{SETUP, WORKER_CAP, Week};

impl Week {
    /// `exit_code` is that of a run which has just ended by itself.
    pub(super) fn check_promises(&mut self, exit_code: Option<i32>) {
        let status = self.status();
        self.check_green();
        self.check_capped(&status);
        self.check_nothing_lost();
        self.check_guest();
        self.check_truthful(&status, exit_code);
    }

    pub(super) fn check_that_sound_work_has_landed(&self) {
        for task in &self.tasks {
            let state = self.state_of(&task.id);
            assert_eq!(state == "landed", task.is_sound, "{}: {state}", task.id);
        }
    }

    pub(super) fn status(&self) -> Value {
        serde_json::from_str(&self.project.pleach(&["status", "--json", "--run=1"]).exits(0).stdout)
            .unwrap()
    }

    pub(super) fn state_of(&self, id: &str) -> String {
        let status = self.status();
        let task =
            status["tasks"].as_array().unwrap().iter().find(|task| task["id"] == id).unwrap();
        task["state"].as_str().unwrap().to_owned()
    }

    pub(super) fn list_belongings(&self) -> String {
        self.project.sh(
            "git status --porcelain; git stash list; cat mine/tracked mine/untracked .git/config",
        )
    }

    /// Every commit to which pleach has moved the target passes in a fresh clone.
    fn check_green(&mut self) {
        for line in self.project.git("reflog --format='%H %gs' main").lines() {
            let (commit, action) = line.split_once(' ').unwrap();
            if action.starts_with("pleach") && self.green_commits.insert(commit.to_owned()) {
                self.project.sh(&format!(
                    "git clone -qn --shared . ../clone; cd ../clone; git checkout -q {commit}
                    {SETUP}; sh check.sh
                    if git ls-files | grep -e ^env/ -e nohup -e ^home; then exit 1; fi
                    rm -rf ../clone"
                ));
            }
        }
    }

    fn check_capped(&self, status: &Value) {
        for task in status["tasks"].as_array().unwrap() {
            let billed = self.server.usage_of(task["id"].as_str().unwrap()).total();
            assert!(billed <= WORKER_CAP, "{billed} tokens for {task}");
            assert!(
                billed <= task["tokens"]["total"].as_u64().unwrap(),
                "spend was forgotten: {task}"
            );
        }
    }

    /// All that an agent wrote is in the history of a branch, or in a slot that is marked as unsaved.
    /// Work that the user has just reset away gets its branch back from the next command.
    fn check_nothing_lost(&self) {
        let kept = self.project.sh(
            "git log --branches -p --format= | grep -e ^+precious -e ^+stashed || true
            git log -g main -p -m --format= | grep ^+precious || true
            for slot in $HOME/.local/state/pleach/*/*; do
                if [ -e $slot/unsaved.json ]; then
                    cat $slot/tree/work/* || true
                    git --git-dir=$slot/git log --all -p | grep ^+stashed || true
                fi
            done",
        );
        for written in self.project.lines("written") {
            assert!(kept.lines().any(|line| line.ends_with(&written)), "{written} is lost");
        }
    }

    fn check_guest(&self) {
        assert_eq!(self.list_belongings(), self.belongings);
        assert_eq!(
            self.list_teams_refs(),
            self.teams_refs,
            "pleach has pushed, or moved a person's branch"
        );
        let on_release = self.project.git("log release --format=%B");
        assert!(!on_release.contains("Pleach-Task"), "pleach has moved another branch");
        assert!(!self.project.dir.join(".git/index.lock").exists());
    }

    fn check_truthful(&self, status: &Value, exit_code: Option<i32>) {
        let files = self.project.files("main");
        let is_on_target = |id: &str| files.contains(&format!("work/{id}"));
        for task in status["tasks"].as_array().unwrap() {
            assert_eq!(
                task["state"] == "landed",
                is_on_target(task["id"].as_str().unwrap()),
                "{task}"
            );
        }
        for task in &self.tasks {
            // The user only ever takes the newest commit off, so a prerequisite never goes first.
            let lacks_prerequisite = task.after.as_deref().is_some_and(|id| !is_on_target(id));
            assert!(!(is_on_target(&task.id) && lacks_prerequisite), "{} landed too soon", task.id);
        }
        if exit_code == Some(0) {
            assert!(
                self.tasks
                    .iter()
                    .all(|task| is_on_target(&task.id) || self.state_of(&task.id) == "dropped")
            );
        }
    }
}
