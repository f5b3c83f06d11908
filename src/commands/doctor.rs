//! `pleach doctor`: one line for each check, and a mend for each problem.

use pleach_coordinator::Result;
use pleach_coordinator::lead::{self, Finding, Order, Request};
use pleach_coordinator::settings::WithoutSandbox;
use pleach_coordinator::text::counted;

use super::run;
use crate::args::Options;
use crate::terminal::{self, BAD, BOLD, GOOD, WARN, paint};

/// The width of the two columns before a check's text.
const MARGIN: usize = 14;

pub fn run(options: &Options) -> Result<u8> {
    let request = Request {
        without_sandbox: WithoutSandbox::Refuse,
        ..run::request(crate::current_dir()?, Order::Goal(None), options)
    };
    let mut problems = 0;
    lead::examine(&request, &mut |check, finding| {
        problems += usize::from(matches!(finding, Finding::Broken(_)));
        terminal::result(row(check, finding));
    })?;
    terminal::result(match problems {
        0 => "\nReady for `pleach run`.".to_owned(),
        _ => format!("\n{} to mend before `pleach run`.", counted(problems, "problem")),
    });
    Ok(u8::from(problems > 0))
}

fn row(check: &str, finding: Finding) -> String {
    let (sign, text, mend) = match finding {
        Finding::Fine(text) => (paint(GOOD, "ok  "), text, None),
        Finding::Doubtful(doubt) => (paint(WARN, "note"), doubt.cause, doubt.mend),
        Finding::Broken(problem) => (paint(BAD, "FAIL"), problem.cause, problem.mend),
    };
    let text = terminal::lines(&format!("{}\n{}", text.trim_end(), mend.unwrap_or_default()));
    let text = text.trim_end().replace('\n', &format!("\n{:MARGIN$}", ""));
    format!("{sign} {} {text}", paint(BOLD, format_args!("{check:<8}")))
}
