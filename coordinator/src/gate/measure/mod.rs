//! Measures the score and the limits of a commit whose tests have passed.

mod paired_runs;
mod trend;

use pleach_git::Oid;
use pleach_prompts::scores::Scores as ScoreText;
use pleach_worker::protocol::{CheckJob, CommandResult, Outcome};
use tokio_util::sync::CancellationToken;

use self::paired_runs::PairedRuns;
pub(crate) use self::trend::Demand;
use self::trend::{Pair, Trend, mean, trend};
use super::{Gate, Purpose, TestRequest};
use crate::Problem;
use crate::core::{Measurement, ReasonCode, Setback, SlotId};
use crate::settings::Measure;
use crate::text::{one_line, tail};

const DEFAULT_MAX_RUNS: u16 = 60;
/// How often the score is run on a commit that is compared with none.
const RUNS_FOR_A_VALUE: u32 = 3;
const MAX_OUTPUT_BYTES: usize = 4000;

/// Why measuring ended without a pass.
pub(super) enum MeasureError {
    /// With what the test log should show of the command.
    Refused(Box<Setback>, Box<CommandResult>),
    Cancelled,
    Failed(Problem),
}

impl From<Problem> for MeasureError {
    fn from(problem: Problem) -> MeasureError {
        MeasureError::Failed(problem)
    }
}

/// Runs one measure's command in one slot. Both commits use that slot, so that neither is favoured
/// by its folder or its machine.
#[derive(Clone, Copy)]
struct Scorer<'a> {
    gate: &'a Gate,
    request: &'a TestRequest,
    measure: &'a Measure,
    has_held_out: bool,
    slot: SlotId,
    cancel: &'a CancellationToken,
}

impl Gate {
    pub(super) async fn measure(
        &self,
        request: &TestRequest,
        slot: SlotId,
        cancel: &CancellationToken,
    ) -> Result<Vec<Measurement>, MeasureError> {
        let rule = &request.rule;
        let is_measured = !matches!(request.purpose, Purpose::OwnCheck | Purpose::Probe)
            && !request.is_blank_project;
        if !is_measured || !rule.has_measures() {
            return Ok(Vec::new());
        }
        // Holding every permit keeps all other tests from running meanwhile.
        let permits = self.test_permits.acquire_many(self.permits_for_scoring);
        let _permits = cancel.run_until_cancelled(permits).await.ok_or(MeasureError::Cancelled)?;

        let mut measurements: Vec<Measurement> = Vec::new();
        for (index, measure) in rule.measures().enumerate() {
            let scorer = Scorer { gate: self, request, measure, has_held_out: false, slot, cancel };
            match scorer.judge(index == 0 && rule.score.is_some()).await {
                Ok(measurement) => measurements.push(measurement),
                Err(MeasureError::Refused(mut setback, ran))
                    if index > 0 || rule.score.is_none() =>
                {
                    // A try is a measurement of the score, and not of a limit.
                    setback.measurement =
                        rule.score.as_ref().and(measurements.into_iter().next()).map(Box::new);
                    return Err(MeasureError::Refused(setback, ran));
                }
                Err(halt) => return Err(halt),
            }
        }
        Ok(measurements)
    }
}

impl Scorer<'_> {
    async fn judge(self, is_score: bool) -> Result<Measurement, MeasureError> {
        let request = self.request;
        let command = &self.measure.command;
        let mut demand = match request.candidates.as_slice() {
            [] => Demand::Nothing,
            [candidate] if is_score || candidate.demand == Demand::Nothing => candidate.demand,
            _ => Demand::NoLoss,
        };
        let earlier = match demand {
            Demand::NoLoss => request.best.get(command).unwrap_or(&request.parent),
            _ => &request.parent,
        };
        // A new project's first commit has nothing to measure.
        if request.rule.new_project && *earlier == request.origin {
            demand = Demand::Nothing;
        }
        if demand == Demand::Nothing {
            return self.value(if is_score { RUNS_FOR_A_VALUE } else { 1 }).await;
        }

        let comparison = self.compare(earlier, demand).await?;
        let measurement = comparison.measurement.clone();
        let mut figures = comparison.describe();
        let mut code = match (demand, comparison.trend) {
            (Demand::Gain, Trend::Level) => Some(ReasonCode::NoGain),
            (_, Trend::Worse) => Some(ReasonCode::ScoreWorse),
            _ => None,
        };
        if code.is_none() && demand == Demand::Gain && request.rule.held_out.is_some() {
            let held_out = Scorer { has_held_out: true, ..self }.compare(earlier, demand).await?;
            if held_out.trend != Trend::Better {
                figures = format!("it gains nothing on the held-out inputs, although {figures}");
                code = Some(ReasonCode::NoGain);
            }
        }
        let setback = match code {
            None => return Ok(measurement),
            Some(code @ ReasonCode::NoGain) => Setback::new(
                code,
                format!("no clear gain: {figures}"),
                ScoreText::NoGain { figures: &figures },
            ),
            Some(code) => {
                let tolerance = &self.measure.tolerance;
                let figures =
                    format!("against its best so far, {figures}, and the tolerance is {tolerance}");
                Setback::new(
                    code,
                    format!("it makes a number worse: {figures}"),
                    ScoreText::Worse { figures: &figures },
                )
            }
        };
        let setback = Setback { measurement: Some(Box::new(measurement)), ..setback };
        Err(MeasureError::Refused(Box::new(setback), Box::new(comparison.for_log())))
    }

    /// Measures the commit by itself. That also finds a broken command before any agent is paid.
    async fn value(self, runs: u32) -> Result<Measurement, MeasureError> {
        let commit = &self.request.commit;
        let mut values = Vec::new();
        for _ in 0..runs {
            values.push(self.run(commit).await?);
        }
        if self.request.rule.held_out.is_some()
            && self.request.rule.score.as_ref() == Some(self.measure)
        {
            Scorer { has_held_out: true, ..self }.run(commit).await?;
        }
        let value = mean(values.into_iter());
        Ok(Measurement {
            command: self.measure.command.clone(),
            before: value,
            after: value,
            runs,
            is_gain: false,
        })
    }

    async fn compare(self, earlier: &Oid, demand: Demand) -> Result<PairedRuns, MeasureError> {
        let commit = &self.request.commit;
        let max_runs = usize::from(self.request.rule.max_scoring_runs.unwrap_or(DEFAULT_MAX_RUNS));
        let repo = &self.gate.repo;
        let is_same_code = repo.tree_of(commit).map_err(Problem::from)?
            == repo.tree_of(earlier).map_err(Problem::from)?;
        let mut pairs = Vec::new();
        let mut found = None;
        while found.is_none() && (pairs.len() + 1) * 2 <= max_runs {
            // The commits take turns to go first, so that a machine which warms up favours neither.
            if pairs.len().is_multiple_of(2) {
                let after = self.run(commit).await?;
                pairs.push(Pair { before: self.run(earlier).await?, after });
            } else {
                let before = self.run(earlier).await?;
                pairs.push(Pair { before, after: self.run(commit).await? });
            }
            found =
                if is_same_code { Some(Trend::Level) } else { trend(self.measure, demand, &pairs) };
        }
        let measurement = Measurement {
            command: self.measure.command.clone(),
            before: mean(pairs.iter().map(|pair| pair.before)),
            after: mean(pairs.iter().map(|pair| pair.after)),
            runs: pairs.len() as u32 * 2,
            is_gain: found == Some(Trend::Better),
        };
        Ok(PairedRuns { measurement, trend: found.unwrap_or(Trend::Level), pairs, is_same_code })
    }

    async fn run(self, commit: &Oid) -> Result<f64, MeasureError> {
        let Scorer { gate, request, .. } = self;
        let of_commit =
            TestRequest { commit: commit.clone(), candidates: Vec::new(), ..request.clone() };
        let check = CheckJob {
            commands: vec![self.measure.command.clone()],
            // The command must not be able to tell the two commits apart by what it sees as the target.
            parent: None,
            results: None,
            held_out: request.rule.held_out.clone().filter(|_| self.has_held_out),
            ..gate.check_job(&of_commit)?
        };
        let ran = match gate.run_check(&of_commit, check, self.slot, None, self.cancel).await? {
            Outcome::Checked(mut runs) if runs.len() == 1 => runs.remove(0),
            Outcome::SetupFailed(setup) => setup,
            _ => return Err(MeasureError::Cancelled),
        };
        let output = pleach_text::strip_ansi(&ran.output);
        let last_line =
            output.lines().map(str::trim).rfind(|line| !line.is_empty()).unwrap_or_default();
        let fault = match last_line.trim_start_matches('\u{feff}').parse::<f64>() {
            _ if !ran.exit.is_success() => ran.exit.to_string(),
            Ok(value) if value.is_finite() => return Ok(value),
            _ if self.has_held_out => "printed no number".to_owned(),
            _ if last_line.is_empty() => "printed nothing".to_owned(),
            _ => format!("ended with `{}`, which is not a finite number", one_line(last_line, 60)),
        };
        let inputs = if self.has_held_out { " on the held-out inputs" } else { "" };
        let why = format!("`{}` {fault}{inputs}", one_line(&ran.command, 100));
        let output = if self.has_held_out { "" } else { tail(output.trim(), MAX_OUTPUT_BYTES) };
        let is_score = request.rule.score.as_ref() == Some(self.measure);
        let what = if is_score { "there is no score" } else { "a limit can't be checked" };
        let setback = Setback::new(
            ReasonCode::ScoreFailed,
            format!("{what}: {why}"),
            ScoreText::Failed { why: &why, output },
        );
        // The command may be failing on the target too.
        Err(MeasureError::Refused(
            Box::new(Setback { doubts_target: true, ..setback }),
            Box::new(ran),
        ))
    }
}
