//! Splits one big failure into tasks, given a command that can try any subset of its units.
//!
//! The command builds the chosen units with the new tool and the rest with one that is known to be
//! good. Halving finds a smallest set of units that fails, be that one unit or a pair.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use pleach_prompts::lead as words;

use crate::plan::{self, Plan, TaskSpec};
use crate::text::{some_of, tail};
use crate::{Problem, Result};

/// Tries a subset. A failure comes with its output.
type Try<'a> = dyn FnMut(&[&str]) -> Result<Option<String>> + 'a;

/// Runs `command` in `dir`, and tells `progress` of each failing set as it is found.
pub fn plan(
    units: &str,
    command: &str,
    dir: &Path,
    mut progress: impl FnMut(&[&str]),
) -> Result<Plan> {
    let units: indexmap::IndexSet<_> =
        units.lines().map(str::trim).filter(|unit| !unit.is_empty()).collect();
    let mut tried: HashMap<String, Option<String>> = HashMap::new();
    let mut try_subset = |subset: &[&str]| {
        let list: String = units
            .iter()
            .filter(|unit| subset.contains(unit))
            .flat_map(|unit| [unit, "\n"])
            .collect();
        if !tried.contains_key(&list) {
            tried.insert(list.clone(), run(command, &list, dir)?);
        }
        Ok(tried[&list].clone())
    };
    if let Some(output) = try_subset(&[])? {
        let mend =
            "It must pass when it is given no unit, and builds them all with the known-good tool.";
        return Err(Problem::new(
            format!("`{command}` fails with no unit chosen: {}", tail(&output, 300)),
            mend,
        ));
    }
    let mut tasks: Vec<Arc<TaskSpec>> = Vec::new();
    for culprits in failing_sets(units.iter().copied().collect(), &mut try_subset, &mut progress)? {
        let check = check_command(command, &culprits);
        let (names, output) = (culprits.join(", "), try_subset(&culprits)?.unwrap_or_default());
        let prompt = words::FailingUnits {
            units: &names,
            are_several: culprits.len() > 1,
            check: &check,
            output: tail(&output, 2000),
        };
        let id = plan::new_id(&names, |id| tasks.iter().any(|task| *task.id == *id));
        let title = Some(format!("Make {} work", some_of(&culprits, 3)));
        tasks.push(Arc::new(TaskSpec {
            id,
            title,
            prompt: prompt.to_string(),
            check: Some(check),
            ..TaskSpec::default()
        }));
    }
    Ok(Plan { tasks, ..Plan::default() })
}

fn failing_sets<'a>(
    units: Vec<&'a str>,
    fails: &mut Try,
    found: &mut impl FnMut(&[&str]),
) -> Result<Vec<Vec<&'a str>>> {
    let (mut left, mut sets) = (units, Vec::<Vec<&str>>::new());
    let mut pools = Vec::new();
    while fails(&left)?.is_some() {
        let set = smallest_failing_set(&left, fails)?;
        left.retain(|unit| Some(unit) != set.last());
        found(&set);
        pools.extend((set.len() > 1).then(|| set.clone()));
        sets.push(set);
    }
    // The unit that was set aside from a pair may also fail with another partner.
    for pair in pools {
        let mut pool: Vec<_> = left.iter().copied().filter(|unit| !pair.contains(unit)).collect();
        pool.splice(..0, pair.last().copied());
        while fails(&pool)?.is_some() {
            let set = smallest_failing_set(&pool, fails)?;
            pool.retain(|unit| Some(unit) != set.last());
            found(&set);
            sets.push(set);
        }
    }
    Ok(sets)
}

/// Finds the shortest failing prefix, keeps its last unit, and looks before that for what else it needs.
fn smallest_failing_set<'a>(mut units: &[&'a str], fails: &mut Try) -> Result<Vec<&'a str>> {
    let mut needed = Vec::new();
    while !units.is_empty() && fails(&needed)?.is_none() {
        let (mut passes_at, mut fails_at) = (0, units.len());
        while fails_at - passes_at > 1 {
            let middle = passes_at.midpoint(fails_at);
            *if fails(&[&units[..middle], &needed].concat())?.is_some() {
                &mut fails_at
            } else {
                &mut passes_at
            } = middle;
        }
        needed.insert(0, units[fails_at - 1]);
        units = &units[..fails_at - 1];
    }
    Ok(needed)
}

fn run(command: &str, list: &str, dir: &Path) -> Result<Option<String>> {
    let try_it = || {
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(list.as_bytes())?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("exec 2>&1\n{command}")])
            .current_dir(dir)
            .env("PLEACH_UNITS", file.path());
        shell.stdin(file.reopen()?).stderr(Stdio::null()).output()
    };
    let ended = try_it()
        .map_err(|error| Problem::plain(format!("`{command}` could not be run: {error}")))?;
    Ok((!ended.status.success()).then(|| String::from_utf8_lossy(&ended.stdout).into_owned()))
}

/// The same try, as a task's `check`.
fn check_command(command: &str, units: &[&str]) -> String {
    let quote = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let list: Vec<_> = units.iter().map(|unit| quote(unit)).collect();
    format!(
        r#"export PLEACH_UNITS="$(mktemp)"; printf '%s\n' {} > "$PLEACH_UNITS"; sh -c {} < "$PLEACH_UNITS""#,
        list.join(" "),
        quote(command)
    )
}
