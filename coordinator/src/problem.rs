//! The one error that users see.

use std::path::Path;

/// What went wrong, and what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    pub cause: String,
    /// What the user can do to fix it.
    pub mend: Option<String>,
}

pub type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn new(cause: impl Into<String>, fix: impl Into<String>) -> Problem {
        Problem { cause: cause.into(), mend: Some(fix.into()) }
    }

    /// A problem with no advice on how to fix it.
    pub fn plain(cause: impl ToString) -> Problem {
        Problem { cause: cause.to_string(), mend: None }
    }

    /// Names the file in an I/O error.
    pub fn at(path: &Path) -> impl FnOnce(std::io::Error) -> Problem {
        move |error| Problem::plain(format!("{}: {error}", path.display()))
    }
}

impl From<pleach_git::Error> for Problem {
    fn from(error: pleach_git::Error) -> Problem {
        use pleach_git::Error;
        let (major, minor) = pleach_git::MINIMUM_VERSION;
        match error {
            Error::Missing(_) | Error::TooOld(_) => {
                Problem::new(error.to_string(), format!("Install git {major}.{minor} or newer."))
            }
            Error::HookStaysOn(ref name) => Problem::new(
                error.to_string(),
                format!("Install git 2.55 or newer, or set `hook.{name}.enabled` to false."),
            ),
            Error::NotARepository(why) if why.contains("not a git repository") => Problem::new(
                "this folder is not in a git repository",
                "Change to your project's folder, or make this one a repository with `git init`.",
            ),
            other => Problem::plain(other),
        }
    }
}

impl From<pleach_meter::SetupError> for Problem {
    fn from(error: pleach_meter::SetupError) -> Problem {
        Problem::new(error.cause, error.mend)
    }
}

impl From<pleach_worker::SlotError> for Problem {
    fn from(error: pleach_worker::SlotError) -> Problem {
        Problem::plain(error)
    }
}

impl From<pleach_forge::Error> for Problem {
    fn from(error: pleach_forge::Error) -> Problem {
        use pleach_forge::Error;
        match error {
            Error::Setup { cause, fix } => Problem::new(cause, fix),
            Error::Refused { cause, .. } => Problem::new(
                cause,
                "Check that the forge's token is valid, and may write to this repository.",
            ),
            Error::Temporary { cause, .. } => Problem::new(cause, "Try again later."),
        }
    }
}
