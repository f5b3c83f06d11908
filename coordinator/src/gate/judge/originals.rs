//! The verdict on a run of the user's original tests against new code.

use pleach_worker::protocol::CommandResult;

use super::pairing::Pairing;
use super::wording::Wording;
use crate::core::{Setback, Waiver};
use crate::gate::TestRequest;
use crate::gate::baseline::{BaselineTest, Originals};
use crate::gate::diff_facts::DiffFacts;
use crate::gate::results::{self, Outcome};

/// Returns the originals that guard later commits, or else the setback.
pub(in crate::gate) fn judge_originals(
    request: &TestRequest,
    originals: Originals,
    ran: &CommandResult,
    diffs: &[DiffFacts],
) -> Result<Originals, Box<Setback>> {
    let results = results::read(ran);
    let mut failing = Vec::new();
    if originals.tests.is_empty() {
        let passed = results.as_ref().map_or(0, |results| results.tally.passed);
        let may_have_fewer = matches!(diffs, [diff] if diff.uses_edits_tests() || !diff.edits.approved_paths.is_empty());
        if ran.exit.is_success() && (passed >= originals.passed || may_have_fewer) {
            return Ok(Originals { passed: passed.min(originals.passed), ..originals });
        }
        if ran.exit.is_success() {
            failing.push(format!("only {passed} of {} pass", originals.passed));
        }
    } else if let Some(results) = results.as_ref().filter(|results| results.lists_every_test) {
        let pairing = Pairing::new(&originals.tests, &results.tests, |_, _| true);
        failing.extend(pairing.broken().iter().map(|test| test.id()));
        failing.retain(|id| !request.flakes.contains(id));
        let has_run_whole = !results.stopped_early && results.load_errors.is_empty();
        for test in pairing.lost() {
            if !has_run_whole || !may_remove(request, diffs, test) {
                failing.push(test.id());
            }
        }
        if failing.is_empty() {
            let mut tests = Vec::new();
            for (_, test) in
                pairing.same.iter().filter(|(_, test)| test.outcome != Outcome::Skipped)
            {
                // A known flaky test may have failed this time.
                tests.push(BaselineTest {
                    outcome: Outcome::Passed,
                    ..BaselineTest::new(test, true)
                });
            }
            return Ok(Originals { tests, ..originals });
        }
    }

    let setback = Wording::new(request, ran, results.as_ref()).originals_fail(&failing);
    // Approving its own edits makes them the originals. Without any, it asks to drop the originals.
    Err(Box::new(match diffs {
        [diff] if diff.has_allowed_edits() => {
            Setback { names: diff.edits.paths(), ..setback }.waivable_by(diff.edits.waivers.clone())
        }
        _ => setback.waivable_by([Waiver::FewerUserTests]),
    }))
}

/// Whether the plan or the user has allowed the one candidate to remove this test.
fn may_remove(request: &TestRequest, diffs: &[DiffFacts], test: &BaselineTest) -> bool {
    let (Some(candidate), [diff]) = (request.sole_candidate(), diffs) else { return false };
    diff.may_edit_test(&test.name)
        || !diff.edits.approved_paths.is_empty()
        || candidate.waivers.contains(&Waiver::LostTest(test.id()))
}
