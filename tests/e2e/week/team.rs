//! What the user's team does during the week: `submit`, `sync`, `undo`, `drop` and `wait`.

use super::Week;
use crate::team::branch_by;

impl Week {
    pub(super) fn team_works(&mut self) {
        match self.random.usize(..6) {
            0 => self.submit("touch team-$$", true),
            1 => self.submit("touch broken", false),
            2 => self.sync(),
            3 => self.undo(),
            4 => self.drop_unsound_task(),
            _ => {
                let code = self.pleach(&["wait"]).code;
                self.check_promises(Some(code));
            }
        }
    }

    pub(super) fn list_teams_refs(&self) -> String {
        self.project.sh("git for-each-ref refs/heads/team; git -C ../origin for-each-ref")
    }

    fn submit(&mut self, script: &str, is_sound: bool) {
        let branch = format!("team/{}", self.story.len());
        let commit = branch_by(&self.project, "Ann", &branch, script);
        self.teams_refs = self.list_teams_refs();
        self.pleach(&["submit", &branch, "--into=main"]).exits(if is_sound { 0 } else { 1 });
        assert_eq!(self.project.git("rev-list main").contains(&commit), is_sound);
    }

    fn sync(&mut self) {
        let commit = self.project.sh("cd ../mate; touch mate-$$; git add .; git commit -qm Theirs; git push -q; git rev-parse HEAD");
        self.teams_refs = self.list_teams_refs();
        self.pleach(&["sync", "--into=main"]).exits(0);
        assert!(self.project.git("rev-list main").contains(&commit));
    }

    /// Undoes a task that nothing builds on, and whose change no other task shares.
    fn undo(&mut self) {
        let mut ids =
            self.tasks.iter().map(|task| task.id.clone()).filter(|id| !id.starts_with("linked"));
        let is_needed = |id: &String| self.tasks.iter().any(|task| task.after.as_ref() == Some(id));
        if let Some(id) = ids.find(|id| !is_needed(id) && self.state_of(id) == "landed") {
            self.pleach(&["undo", &id]).exits(0);
            assert_eq!(self.state_of(&id), "dropped");
        }
    }

    fn drop_unsound_task(&mut self) {
        if let Some(id) = self.tasks.iter().rfind(|task| !task.is_sound).map(|task| task.id.clone())
        {
            self.pleach(&["drop", &id]).exits(0);
        }
    }
}
