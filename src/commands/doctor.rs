//! `pleach doctor`: prints one line for each check, and a fix for each problem.

use pleach_coordinator::Result;
use pleach_coordinator::lead::{self, Finding, RunMode, RunRequest};
use pleach_coordinator::settings::WithoutSandbox;
use pleach_coordinator::text::counted;

use super::run;
use crate::args::Options;
use crate::exit_code;
use crate::terminal::{self, BAD, BOLD, GOOD, WARN, paint};

/// The width of the two columns before a check's text.
const INDENT: usize = 14;

pub fn run(options: &Options, is_live: bool) -> Result<u8> {
    let request = RunRequest {
        without_sandbox: WithoutSandbox::Refuse,
        checks_providers: is_live,
        ..run::build_request(crate::current_dir()?, RunMode::Goal(None), options)
    };
    let mut problems = 0;
    let mut notes = 0;
    lead::doctor(&request, &mut |check, finding| {
        match finding {
            Finding::Broken(_) => problems += 1,
            Finding::Doubtful(_) => notes += 1,
            Finding::Fine(_) => {}
        }
        terminal::print(format_finding(check, finding));
    })?;
    if problems > 0 {
        let problems = counted(problems, "problem");
        terminal::print(format_args!("\n{problems} to fix before `pleach run`."));
        return Ok(exit_code::FAILURE);
    }
    if notes > 0 {
        let notes = counted(notes, "note");
        terminal::print(format_args!(
            "\nNo check failed. Read the {notes} above before `pleach run`."
        ));
    } else {
        terminal::print("\nReady for `pleach run`.");
    }
    Ok(exit_code::SUCCESS)
}

fn format_finding(check: &str, finding: Finding) -> String {
    let (label, text, fix) = match finding {
        Finding::Fine(text) => (paint(GOOD, "ok  "), text, None),
        Finding::Doubtful(problem) => (paint(WARN, "note"), problem.cause, problem.mend),
        Finding::Broken(problem) => (paint(BAD, "FAIL"), problem.cause, problem.mend),
    };
    let text = terminal::sanitize(&format!("{}\n{}", text.trim_end(), fix.unwrap_or_default()));
    let indented = text.trim_end().replace('\n', &format!("\n{}", " ".repeat(INDENT)));
    format!("{label} {} {indented}", paint(BOLD, format_args!("{check:<8}")))
}
