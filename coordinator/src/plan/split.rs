//! Splits one big failure into tasks, given a command that can try any subset of its units.
//!
//! The command builds the chosen units with the new tool and the rest with one that is known to be
//! good. Bisection finds a smallest set of units that fails, be that one unit or a pair.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::sync::Arc;

use indexmap::IndexSet;
use pleach_prompts::lead::FailingUnits;
use pleach_prompts::plan::FailingUnitsTitle;
use pleach_text::shell;

use super::{Plan, TaskId, TaskSpec, new_id};
use crate::text::{some_of, tail};
use crate::{Problem, Result};

/// Makes a plan with a task for each smallest set of `units` (one on each line) that fails.
///
/// `command` runs in `dir`, and `progress` is told of each failing set as it is found.
pub fn plan(
    units: &str,
    command: &str,
    dir: &Path,
    mut progress: impl FnMut(&[&str]),
) -> Result<Plan> {
    let units = units.lines().map(str::trim).filter(|unit| !unit.is_empty()).collect();
    let mut bisector = Bisector { units, command, dir, trials: HashMap::new() };

    let baseline = bisector.try_subset(&[])?;
    if baseline.failed {
        let output = tail(&baseline.output, 300);
        return Err(Problem::new(
            format!("`{command}` fails with no unit chosen: {output}"),
            "It must pass when it is given no unit, and builds them all with the known-good tool.",
        ));
    }

    let mut tasks: Vec<Arc<TaskSpec>> = Vec::new();
    for set in bisector.failing_sets(&mut progress)? {
        let id = new_id(&set.join(", "), |id| tasks.iter().any(|task| *task.id == *id));
        let output = &bisector.try_subset(&set)?.output;
        tasks.push(Arc::new(task_for(id, &set, command, output)));
    }
    Ok(Plan { tasks, ..Plan::default() })
}

fn task_for(id: TaskId, units: &[&str], command: &str, output: &str) -> TaskSpec {
    let check = check_command(command, units);
    let prompt = FailingUnits {
        units: &units.join(", "),
        are_several: units.len() > 1,
        check: &check,
        output: tail(output, 2000),
    };
    TaskSpec {
        id,
        title: Some(FailingUnitsTitle { units: &some_of(units, 3) }.to_string()),
        prompt: prompt.to_string(),
        check: Some(check),
        ..TaskSpec::default()
    }
}

/// A shell script that runs `command` on these units as the bisection did, for a task's `check`.
fn check_command(command: &str, units: &[&str]) -> String {
    let units: Vec<String> = units.iter().map(|unit| shell::quote(unit)).collect();
    format!(
        r#"export PLEACH_UNITS="$(mktemp)"; printf '%s\n' {} > "$PLEACH_UNITS"; sh -c {} < "$PLEACH_UNITS""#,
        units.join(" "),
        shell::quote(command)
    )
}

/// The result of running the command on one subset.
struct Trial {
    failed: bool,
    /// The output is kept only for a failure.
    output: String,
}

struct Bisector<'a> {
    units: IndexSet<&'a str>,
    command: &'a str,
    dir: &'a Path,
    /// The trials so far, by the list that the command was given, so that none runs twice.
    trials: HashMap<String, Trial>,
}

impl<'a> Bisector<'a> {
    fn failing_sets(&mut self, progress: &mut impl FnMut(&[&str])) -> Result<Vec<Vec<&'a str>>> {
        let mut remaining: Vec<&str> = self.units.iter().copied().collect();
        let mut sets = self.remove_failures(&mut remaining, progress)?;

        // The unit that was removed for a set of several may also fail with other partners.
        for set in sets.clone() {
            let [_, .., removed] = set[..] else { continue };
            let mut candidates = vec![removed];
            candidates.extend(remaining.iter().filter(|unit| !set.contains(unit)));
            sets.extend(self.remove_failures(&mut candidates, progress)?);
        }
        Ok(sets)
    }

    /// Finds failing sets, and removes the last unit of each from `units`, until the rest pass.
    fn remove_failures(
        &mut self,
        units: &mut Vec<&'a str>,
        progress: &mut impl FnMut(&[&str]),
    ) -> Result<Vec<Vec<&'a str>>> {
        let mut sets = Vec::new();
        while self.fails(units)? {
            let set = self.smallest_failing_set(units)?;
            units.retain(|unit| Some(unit) != set.last());
            progress(&set);
            sets.push(set);
        }
        Ok(sets)
    }

    /// The last unit of the shortest failing prefix is needed for the failure. The search repeats
    /// on the units before it, until the needed units fail by themselves.
    fn smallest_failing_set(&mut self, mut units: &[&'a str]) -> Result<Vec<&'a str>> {
        let mut needed = Vec::new();
        while !units.is_empty() && !self.fails(&needed)? {
            let last = self.shortest_failing_prefix(units, &needed)? - 1;
            needed.insert(0, units[last]);
            units = &units[..last];
        }
        Ok(needed)
    }

    /// The length of the shortest prefix of `units` that fails together with `needed`.
    fn shortest_failing_prefix(&mut self, units: &[&str], needed: &[&str]) -> Result<usize> {
        let mut passing: usize = 0;
        let mut failing = units.len();
        while failing - passing > 1 {
            let middle = passing.midpoint(failing);
            if self.fails(&[&units[..middle], needed].concat())? {
                failing = middle;
            } else {
                passing = middle;
            }
        }
        Ok(failing)
    }

    fn fails(&mut self, subset: &[&str]) -> Result<bool> {
        Ok(self.try_subset(subset)?.failed)
    }

    fn try_subset(&mut self, subset: &[&str]) -> Result<&Trial> {
        // The command always gets its units in the order in which the user listed them.
        let subset: HashSet<&str> = subset.iter().copied().collect();
        let chosen = self.units.iter().filter(|unit| subset.contains(*unit));
        let list: String = chosen.map(|unit| format!("{unit}\n")).collect();

        if !self.trials.contains_key(&list) {
            let ended = self.run_command(&list).map_err(|error| {
                Problem::plain(format!("`{}` could not be run: {error}", self.command))
            })?;
            let failed = !ended.status.success();
            let output =
                if failed { pleach_text::from_output(&ended.stdout) } else { String::new() };
            self.trials.insert(list.clone(), Trial { failed, output });
        }
        Ok(&self.trials[&list])
    }

    /// Runs the command with `list` both on its stdin and in the file `$PLEACH_UNITS`.
    fn run_command(&self, list: &str) -> io::Result<Output> {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(list.as_bytes())?;
        Command::new("sh")
            .args(["-c", &format!("exec 2>&1\n{}", self.command)])
            .current_dir(self.dir)
            .env("PLEACH_UNITS", file.path())
            .stdin(file.reopen()?)
            .stderr(Stdio::null())
            .output()
    }
}
