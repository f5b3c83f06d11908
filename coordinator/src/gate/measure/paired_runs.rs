//! The result of measuring two commits in turn, and the words for it.

use pleach_worker::protocol::{CommandResult, Exit};

use super::trend::{Pair, Trend};
use crate::amount::Figure;
use crate::core::Measurement;
use crate::text::one_line;

pub(super) struct PairedRuns {
    pub measurement: Measurement,
    pub trend: Trend,
    pub pairs: Vec<Pair>,
    pub is_same_code: bool,
}

impl PairedRuns {
    /// It gives the range of a noisy number, since that explains why a difference is not clear.
    pub fn describe(&self) -> String {
        if self.is_same_code {
            return "the target already has the same code".to_owned();
        }
        let measurement = &self.measurement;
        let command = one_line(&measurement.command, 100);
        let mut text = format!("`{command}` went {measurement} in {} runs", measurement.runs);
        let is_noisy = self.pairs.iter().any(|pair| *pair != self.pairs[0]);
        if is_noisy && self.trend == Trend::Level {
            let values = self.pairs.iter().flat_map(|pair| [pair.before, pair.after]);
            let lowest = values.clone().fold(f64::INFINITY, f64::min);
            let highest = values.fold(f64::NEG_INFINITY, f64::max);
            text +=
                &format!(", but single runs ranged from {} to {}", Figure(lowest), Figure(highest));
        }
        text
    }

    /// Every value, as the output of one command.
    pub fn for_log(&self) -> CommandResult {
        let mut output = String::new();
        for Pair { before, after } in &self.pairs {
            output += &format!("{before} without the change, {after} with it\n");
        }
        CommandResult {
            command: self.measurement.command.clone(),
            exit: Exit::Code(0),
            output,
            reports: Vec::new(),
            report_paths: Vec::new(),
        }
    }
}
