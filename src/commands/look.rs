//! The commands that only look at a run. They need no lead, and take no git lock.

use std::io::IsTerminal;

use pleach_coordinator::home::Home;
use pleach_coordinator::{Result, steer};
use pleach_git::Binaries;

use crate::sight::{Sight, no_change};
use crate::terminal::{self, Pipe};
use crate::{report, screens};

pub fn status(run: Option<u64>, json: bool) -> Result<u8> {
    let sight = Sight::of_run(run)?;
    terminal::result(if json { screens::json(&sight) } else { screens::status(&sight) });
    Ok(0)
}

pub fn why(run: Option<u64>, id: &str) -> Result<u8> {
    let sight = Sight::of_run(run)?;
    terminal::result(screens::why(&sight, steer::find(&sight.state, id)?)?);
    Ok(0)
}

/// A terminal is shown harmless text. Anything else gets a patch that `git apply` takes.
pub fn diff(run: Option<u64>, id: &str) -> Result<u8> {
    let sight = Sight::of_run(run)?;
    let task = steer::find(&sight.state, id)?;
    let (mut pipe, mut is_empty) = (Pipe::open(), true);
    let is_terminal = std::io::stdout().is_terminal();
    sight.patch(task, if is_terminal { Binaries::Named } else { Binaries::Whole }, |row| {
        is_empty = false;
        if !is_terminal {
            return pipe.bytes(row);
        }
        let row = terminal::lines(String::from_utf8_lossy(row).trim_end_matches('\n'));
        pipe.line(screens::patch_style(&row), &row)
    })?;
    if is_empty {
        terminal::progress(no_change(task));
    }
    pipe.close()
}

pub fn runs() -> Result<u8> {
    let all = Home::of(&crate::current_repo()?).runs();
    if all.is_empty() {
        terminal::progress("There has been no run in this repository.");
    } else {
        let sights = all.iter().map(|run| (run.number, Sight::of_run(Some(run.number))));
        terminal::result(report::runs(sights));
    }
    Ok(0)
}
