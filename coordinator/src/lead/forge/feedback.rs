//! Passes comments, reviews and failed checks on to the task that they are about.

use std::collections::BTreeMap;
use std::time::Duration;

use pleach_forge::{CheckState, Comment};
use pleach_prompts::forge::Forge as ForgeText;

use super::{ForgePoller, MARK, Result};
use crate::core::ForgeFact;
use crate::journal;
use crate::plan::{TRAILER, TaskId};
use crate::text::{clip, some_of, tail};

const MAX_COMMENT_CHARACTERS: usize = 20_000;
const MAX_DIFF_LINES: usize = 8;
const MAX_CHECKS_QUOTED: usize = 5;
const MAX_OUTPUT_BYTES: usize = 6000;
/// A check can wait for ever, as for a runner or an approval.
const MAX_WAIT_FOR_RESULTS: Duration = Duration::from_secs(3 * 3600);
const MAX_COMMITS_SEARCHED: usize = 50;

impl ForgePoller {
    pub(super) fn take_comments(&mut self, name: &TaskId, number: u64) -> Result<()> {
        for comment in self.forge.comments(number)? {
            let key = format!("comment-{}", comment.id);
            if !comment.body.starts_with(MARK) && self.is_new_and_trusted(&key, &comment, number)? {
                let text =
                    ForgeText::Review { text: &words_of(&comment), remarks: &[] }.to_string();
                let task = self.task_for(name, None)?;
                self.send(key, task, text, false)?;
            }
        }
        Ok(())
    }

    pub(super) fn take_reviews(&mut self, name: &TaskId, number: u64) -> Result<()> {
        for review in self.forge.reviews(number)? {
            let key = format!("review-{}", review.id);
            if !self.is_new_and_trusted(&key, &review, number)? {
                continue;
            }
            let mut remarks_by_task: BTreeMap<Option<TaskId>, Vec<_>> = BTreeMap::new();
            for remark in self.forge.remarks(number, review.id)? {
                // On Gitea, anyone's answer to a remark becomes part of the same review.
                if self.is_new_and_trusted(&format!("remark-{}", remark.id), &remark, number)? {
                    let lines: Vec<&str> = remark.diff_hunk.lines().collect();
                    let lines = lines[lines.len().saturating_sub(MAX_DIFF_LINES)..].join("\n");
                    let task = self.task_for(name, Some(&remark.path))?;
                    remarks_by_task.entry(task).or_default().push((
                        remark.path.clone(),
                        lines,
                        words_of(&remark),
                    ));
                }
            }
            let text = if review.is_approval() { String::new() } else { words_of(&review) };
            if remarks_by_task.is_empty() && !text.is_empty() {
                remarks_by_task.insert(self.task_for(name, None)?, Vec::new());
            }
            for (task, remarks) in remarks_by_task {
                let key = format!("{key}-{}", task.as_deref().unwrap_or_default());
                self.send(
                    key,
                    task,
                    ForgeText::Review { text: &text, remarks: &remarks }.to_string(),
                    false,
                )?;
            }
            self.record_ignored(key, String::new())?;
        }
        Ok(())
    }

    /// Waits until every check on the head has a result, so that a task hears of all failures at once.
    pub(super) fn take_checks(&mut self, name: &TaskId) -> Result<()> {
        let pull = self.pull(name);
        let (Some(head), None) = (&pull.head, pull.unpushed()) else { return Ok(()) };
        let checks = self.forge.checks(head.as_str())?;
        let since_push = u128::from(journal::now().saturating_sub(pull.pushed_at));
        let may_yet_appear =
            checks.is_empty() && since_push < self.settings.wait_for_checks().as_millis();
        let pending = checks.iter().find(|check| check.state == CheckState::Pending);
        if may_yet_appear || (pending.is_some() && since_push < MAX_WAIT_FOR_RESULTS.as_millis()) {
            return Ok(());
        }
        if let Some(check) = pending.filter(|_| pull.is_checking) {
            let why = format!(
                "the check {} on #{} has not ended, and is waited for no longer",
                check.name,
                pull.number.unwrap_or_default()
            );
            self.record_ignored(format!("pending-{head}"), why)?;
        }
        let failed: Vec<_> =
            checks.iter().filter(|check| check.state == CheckState::Failed).collect();
        let key = format!("checks-{head}");
        if !failed.is_empty() && !self.state().pulls.seen.contains(&key) {
            let task = self.task_for(name, None)?;
            let state = self.state();
            let tries =
                task.as_ref().and_then(|id| state.board.get(id)).map_or(0, |task| task.ci_failures);
            if tries >= state.terms.limits.attempts {
                let names = some_of(&failed.iter().map(|check| &check.name).collect::<Vec<_>>(), 3);
                let number = pull.number.unwrap_or_default();
                self.record_ignored(
                    key,
                    format!("CI still fails on #{number}, after {tries} tries to fix it: {names}"),
                )?;
            } else {
                let mut quoted = Vec::new();
                for check in failed.iter().take(MAX_CHECKS_QUOTED) {
                    let output = pleach_text::strip_ansi(&format!(
                        "{}\n{}",
                        check.text,
                        self.forge.log(check)?
                    ));
                    quoted.push((
                        check.name.clone(),
                        tail(output.trim(), MAX_OUTPUT_BYTES).to_owned(),
                    ));
                }
                self.send(
                    key,
                    task,
                    ForgeText::ChecksFailed { checks: &quoted }.to_string(),
                    true,
                )?;
            }
        }
        if pull.is_checking {
            self.record(ForgeFact::ChecksEnded { pull: name.clone() })?;
        }
        Ok(())
    }

    /// With no CI, a run can end after this long, and need not wait for the next poll.
    pub(super) fn time_left_for_checks_to_appear(&self) -> Option<Duration> {
        let checking = self.state().pulls.iter().filter(|(_, pull)| pull.is_checking);
        let last_push = checking.map(|(_, pull)| pull.pushed_at).max()?;
        let since_push = Duration::from_millis(journal::now().saturating_sub(last_push));
        self.settings.wait_for_checks().checked_sub(since_push)
    }

    /// A stranger's text is passed over here, and never stored.
    fn is_new_and_trusted(&mut self, key: &str, comment: &Comment, number: u64) -> Result<bool> {
        if self.state().pulls.seen.contains(key) {
            return Ok(false);
        }
        let Some(why) = self.why_untrusted(comment.author())? else { return Ok(true) };
        self.record_ignored(key.to_owned(), format!("a comment on #{number} is not used: {why}"))?;
        Ok(false)
    }

    fn send(
        &mut self,
        key: String,
        task: Option<TaskId>,
        text: String,
        is_from_ci: bool,
    ) -> Result<()> {
        match task {
            _ if self.state().pulls.seen.contains(&key) => Ok(()),
            Some(task) => self.record(ForgeFact::Feedback { key, task, text, is_from_ci }),
            None => self.record_ignored(
                key,
                "feedback on the pull request is not used: no agent's work is in it".into(),
            ),
        }
    }

    /// A task's own pull request is its own affair. In the run's, feedback goes to the agent that
    /// last changed the file that it is about, or else to the one that landed last.
    fn task_for(&self, name: &TaskId, path: Option<&str>) -> Result<Option<TaskId>> {
        let state = self.state();
        if state.has_pull_per_task() {
            return Ok(Some(name.clone()));
        }
        let paths: Vec<String> = path.into_iter().map(str::to_owned).collect();
        for message in
            self.repo.messages(&state.run.origin, &state.queue.tip, &paths, MAX_COMMITS_SEARCHED)?
        {
            let id = message.lines().rev().find_map(|line| line.strip_prefix(TRAILER));
            if let Some(task) =
                id.and_then(|id| state.board.get(id.trim())).filter(|task| !task.has_no_agent)
            {
                return Ok(Some(task.spec.id.clone()));
            }
        }
        if path.is_some() { self.task_for(name, None) } else { Ok(None) }
    }
}

pub(super) fn words_of(comment: &Comment) -> String {
    clip(comment.body.trim(), MAX_COMMENT_CHARACTERS)
}
