//! How a repository is built and tested, and what it tells agents.

pub(crate) mod detect;
pub(crate) mod extensions;
pub(crate) mod filters;
pub(crate) mod lock_files;
