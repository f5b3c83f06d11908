//! Takes the open issues that have the run's label as tasks, each after those that it depends on.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, LazyLock};

use pleach_forge::Issue;
use pleach_prompts::forge::Forge as ForgeText;
use regex::Regex;

use super::feedback::words_of;
use super::{ForgePoller, MARK, Result};
use crate::core::{ForgeFact, Pulls};
use crate::on_target::EarlierLandings;
use crate::plan::{TaskId, TaskSpec};

static DEPENDENCIES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(?:depends on|blocked by)[-:*\s]*((?:#[0-9]+(?:,|\s|-|and)*)+)")
        .expect("it is valid")
});

/// The line of a commit or a pull request with which a forge closes an issue.
pub(in crate::lead) fn closing_line(number: u64) -> String {
    format!("Closes #{number}.")
}

fn task_id(number: u64) -> TaskId {
    format!("issue-{number}").into()
}

/// An issue that may become a task, with the open issues that it depends on.
struct NewIssue {
    issue: Issue,
    after: BTreeSet<u64>,
}

impl ForgePoller {
    pub(super) fn take_issues(&mut self) -> Result<()> {
        let Some(label) = self.terms.label.clone() else { return Ok(()) };
        let mut issues = self.forge.open_issues(&label)?;
        issues.retain(|issue| !self.has_task_for(issue.number));
        if issues.is_empty() {
            if self.state().board.tasks().all(|task| task.issue.is_none()) {
                self.record_ignored(
                    Pulls::NO_ISSUES.into(),
                    format!("no open issue has the label {label}"),
                )?;
            }
            return Ok(());
        }
        let done = self.issues_done_before(&issues)?;
        let mut waiting = Vec::new();
        for issue in issues {
            let number = issue.number;
            if let Some(why) = self.why_untrusted(issue.author())? {
                self.pass_over_issue(number, &why)?;
            } else if done.contains(&number) {
                self.pass_over_issue(
                    number,
                    "an earlier run has done it, and that work is not merged yet",
                )?;
            } else if let Some(mut after) = self.open_dependencies(&issue)? {
                // Without pull requests, an earlier run's work is already on the target.
                after.retain(|other| self.terms.pull_requests.is_some() || !done.contains(other));
                waiting.push(NewIssue { issue, after });
            } else {
                self.pass_over_issue(number, "it waits for an issue of another repository")?;
            }
        }
        while let Some(place) =
            waiting.iter().position(|new| new.after.iter().all(|other| self.has_task_for(*other)))
        {
            self.take(waiting.remove(place))?;
        }
        for NewIssue { issue, after } in waiting {
            let others: Vec<String> = after
                .iter()
                .filter(|other| !self.has_task_for(**other))
                .map(|other| format!("#{other}"))
                .collect();
            self.pass_over_issue(
                issue.number,
                &format!("it waits for {}, which this run does not have", others.join(", ")),
            )?;
        }
        Ok(())
    }

    fn take(&mut self, NewIssue { issue, after }: NewIssue) -> Result<()> {
        let mut comments = Vec::new();
        for comment in self.forge.comments(issue.number)? {
            match self.why_untrusted(comment.author())? {
                None => comments.push(words_of(&comment)),
                Some(why) => self.record_ignored(
                    format!("comment-{}", comment.id),
                    format!("a comment on #{} is not used: {why}", issue.number),
                )?,
            }
        }
        let title = issue.title.trim();
        let task = TaskSpec {
            id: task_id(issue.number),
            title: Some(title.to_owned()),
            prompt: ForgeText::Issue { title, body: issue.body.trim(), comments: &comments }
                .to_string(),
            after: after.into_iter().map(task_id).collect(),
            ..TaskSpec::default()
        };
        self.record(ForgeFact::IssueTaken { number: issue.number, task: Arc::new(task) })
    }

    /// Those that the forge knows of, and those that the text names. `None` if one is in another repository.
    fn open_dependencies(&self, issue: &Issue) -> Result<Option<BTreeSet<u64>>> {
        let folder = |issue: &Issue| issue.url.rsplitn(3, '/').nth(2).map(str::to_owned);
        let mut numbers = BTreeSet::new();
        for blocker in self.forge.blockers(issue.number)?.iter().filter(|blocker| blocker.is_open())
        {
            if folder(blocker) != folder(issue) {
                return Ok(None);
            }
            numbers.insert(blocker.number);
        }
        for number in dependencies_in(&issue.body) {
            if number != issue.number
                && self.forge.issue(number)?.is_some_and(|other| other.is_open())
            {
                numbers.insert(number);
            }
        }
        Ok(Some(numbers))
    }

    /// The issues that are open only until another run's work on them is merged.
    fn issues_done_before(&self, issues: &[Issue]) -> Result<HashSet<u64>> {
        let mut numbers: HashSet<u64> = issues.iter().map(|issue| issue.number).collect();
        if self.terms.pull_requests.is_some() {
            let mut pulls = self.forge.open_pull_requests()?;
            pulls.retain(|pull| pull.body.starts_with(MARK));
            numbers.retain(|number| {
                pulls.iter().any(|pull| pull.body.lines().any(|line| line == closing_line(*number)))
            });
        } else {
            let earlier = EarlierLandings::read(&self.repo, &self.state().run.origin)?;
            for issue in issues {
                if earlier.find(&task_id(issue.number), &closing_line(issue.number))?.is_none() {
                    numbers.remove(&issue.number);
                }
            }
        }
        Ok(numbers)
    }

    fn has_task_for(&self, issue: u64) -> bool {
        self.state().board.get(&task_id(issue)).is_some()
    }

    fn pass_over_issue(&mut self, number: u64, why: &str) -> Result<()> {
        self.record_ignored(
            task_id(number).to_string(),
            format!("issue #{number} is not taken: {why}"),
        )
    }
}

fn dependencies_in(text: &str) -> Vec<u64> {
    let mut numbers = Vec::new();
    for found in DEPENDENCIES.captures_iter(text) {
        numbers.extend(
            found[1]
                .split(|c: char| !c.is_ascii_digit())
                .filter_map(|digits| digits.parse::<u64>().ok()),
        );
    }
    numbers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_are_read_as_people_write_them() {
        assert_eq!(
            dependencies_in("Depends on #1, #2 and #30.\r\nSee #4. Blocked by: #5"),
            [1, 2, 30, 5]
        );
        assert_eq!(
            dependencies_in("**Depends on:**\n- #7\n- #8\n\n2 more things, as in #9"),
            [7, 8]
        );
        assert!(dependencies_in("Depends on other/repo#3, or on the weather").is_empty());
    }
}
