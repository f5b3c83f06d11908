//! Runs only a few tests on a commit, to find a culprit. Nothing lands on such a result.

use pleach_worker::protocol::{CheckJob, Outcome};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::{Gate, TestOutcome, TestRequest, judge};
use crate::core::{Score, Setback, SlotId, Verdict};
use crate::{Problem, Result};

impl Gate {
    pub async fn test_picked(
        &self,
        request: &TestRequest,
        tests: &[String],
        slot: SlotId,
        cancel: &CancellationToken,
    ) -> Result<TestOutcome> {
        let Some(baseline) =
            block_in_place(|| self.baselines.read(&request.parent, request.test_command()))
        else {
            return Ok(TestOutcome::BaselineLost);
        };
        let command = request
            .rule
            .command_for(tests)
            .ok_or_else(|| Problem::plain("no command picks tests"))?;
        let check = CheckJob {
            commands: vec![command],
            picked_tests: Some(tests.to_vec()),
            ..self.check_job(request)?
        };
        let Some(_permit) = cancel.run_until_cancelled(self.test_permits.acquire()).await else {
            return Ok(TestOutcome::Cancelled);
        };
        let ran = match self.run_check(request, check, slot, None, cancel).await? {
            Outcome::Checked(mut runs) if runs.len() == 1 => runs.remove(0),
            Outcome::SetupFailed(setup) => setup,
            _ => return Ok(TestOutcome::Cancelled),
        };
        Ok(TestOutcome::Judged(match judge::picked_tests(request, &baseline, tests, &ran) {
            Some(setback) => {
                Verdict::Fail(Setback { log: self.write_log(request, &[ran]), ..setback })
            }
            None => Verdict::Pass(Score::default()),
        }))
    }
}
