//! The gate's rule, applied to the results of a check.

use pleach_prompts::lead::Setback as Words;
use pleach_worker::protocol::{Exit, Ran};

use crate::core::{ReasonCode, Score, Setback, Verdict};
use crate::text::{clip, tail};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    OwnCheck,
    Gate,
}

/// `results` holds the test command's, then those of the tasks' checks.
pub(crate) fn judge(results: &[Ran], place: Place) -> Verdict {
    let Some((index, ran)) = results.iter().enumerate().find(|(_, ran)| !ran.exit.is_success())
    else {
        return Verdict::Pass(Score { green: true, tally: None });
    };
    let (command, exit) = (&ran.command, &ran.exit.to_string());
    let is_error = |line: &&str| {
        ["error", "fail", "not found"].iter().any(|word| line.to_lowercase().contains(word))
    };
    let first_error = ran.output.lines().find(is_error).or(ran.output.lines().last());
    let summary =
        first_error.iter().fold(format!("`{}` {exit}", clip(command, 80)), |summary, error| {
            format!("{summary}: {}", clip(error.trim(), 160))
        });
    let (at_gate, output) = (place == Place::Gate, tail(&ran.output, 6000));
    let code = if at_gate { ReasonCode::GateFailed } else { ReasonCode::CheckFailed };
    let setback =
        Setback::new(code, summary, Words::CommandFailed { at_gate, command, exit, output });
    let setback = Setback { doubts_target: index == 0, ..setback };
    match ran.exit {
        Exit::Code(126 | 127) | Exit::NotStarted(_) => Verdict::CouldNotRun(setback),
        _ => Verdict::Fail(setback),
    }
}
