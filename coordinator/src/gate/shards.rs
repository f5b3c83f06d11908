//! Runs the test command as several shards on one commit, and merges their results.

use futures_util::future::join_all;
use pleach_worker::protocol::{CheckJob, CommandResult, Exit, Outcome};
use tokio_util::sync::CancellationToken;

use super::{Gate, TestRequest, results};
use crate::Result;
use crate::core::SlotId;

impl Gate {
    /// The first shard runs the checks too. An error means that some shard's slot was lost.
    pub(super) async fn run_shards(
        &self,
        request: &TestRequest,
        check: CheckJob,
        first_slot: usize,
        cancel: &CancellationToken,
    ) -> Result<Outcome> {
        // The doctor's trial has only the one slot, whose number is 0.
        let slots = if first_slot == 0 { 1 } else { self.slots_per_test };
        let run_in_turn = async |offset: usize| {
            let mut outcomes = Vec::new();
            for shard in (offset..self.shards).step_by(slots) {
                let mut check = CheckJob { shard: Some((shard + 1, self.shards)), ..check.clone() };
                if shard > 0 {
                    check.commands.truncate(1);
                }
                let slot = SlotId::Gate(first_slot + offset);
                outcomes.push((shard, self.run_check(request, check, slot, None, cancel).await));
            }
            outcomes
        };
        let mut outcomes: Vec<_> =
            join_all((0..slots).map(run_in_turn)).await.into_iter().flatten().collect();
        outcomes.sort_by_key(|(shard, _)| *shard);

        let mut suite_runs = Vec::new();
        let mut runs = Vec::new();
        for (_, outcome) in outcomes {
            match outcome? {
                Outcome::Checked(mut own) if !own.is_empty() => {
                    suite_runs.push(own.remove(0));
                    runs.extend(own);
                }
                other => return Ok(other),
            }
        }
        runs.insert(0, merge(suite_runs));
        Ok(Outcome::Checked(runs))
    }
}

/// One result that has the output and the reports of all the shards, and fails if any of them does.
fn merge(shards: Vec<CommandResult>) -> CommandResult {
    let fault = fault_of(&shards);
    let mut merged = CommandResult {
        command: String::new(),
        exit: Exit::Code(0),
        output: String::new(),
        reports: Vec::new(),
        report_paths: Vec::new(),
    };
    // The failures come last, since an agent is shown the end of the output.
    let (passed, failed): (Vec<_>, Vec<_>) =
        shards.into_iter().partition(|ran| ran.exit.is_success());
    for ran in passed.into_iter().chain(failed) {
        merged.command = ran.command;
        // A signal or a time-out must not be hidden by a plain failure, which the ratchet allows.
        if matches!(merged.exit, Exit::Code(0..126)) {
            merged.exit = ran.exit;
        }
        merged.output += &format!("{}\n", ran.output.trim_end());
        merged.reports.extend(ran.reports);
        merged.report_paths.extend(ran.report_paths);
    }
    if let Some(fault) = fault {
        merged.exit = Exit::NotStarted(fault);
    }
    merged
}

/// Why shards that exited 0 can't be trusted, if they can't.
fn fault_of(shards: &[CommandResult]) -> Option<String> {
    let results: Vec<_> = shards.iter().map(results::read).collect();
    for (index, (ran, own)) in shards.iter().zip(&results).enumerate() {
        let is_silent =
            own.is_none() && (ran.output.trim().is_empty() || results.iter().any(Option::is_some));
        if is_silent && ran.exit.is_success() {
            return Some(format!("shard {} of {} reported no results", index + 1, shards.len()));
        }
    }
    let first = results.first()?.as_ref().filter(|first| first.tests.len() > 1)?;
    let is_repeated =
        results.iter().all(|other| other.as_ref().is_some_and(|other| other.tests == first.tests));
    is_repeated.then(|| {
        "every shard ran the same tests, so the command must be made to read PLEACH_SHARD"
            .to_owned()
    })
}
