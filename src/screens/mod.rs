//! The screens that people and programs are shown. Each one is computed from a run's status.

mod advice;
mod alerts;
mod banner;
#[cfg(test)]
pub mod fixture;
mod format;
mod json;
mod obstacle;
mod plan;
mod progress;
mod pulls;
mod score;
mod status;
mod summary;
mod task_table;
#[cfg(test)]
mod tests;
pub mod transcript;
mod why;

pub use advice::advice;
pub use alerts::alerts;
pub use format::{elapsed, format_run_spend, format_spend, format_tally, patch_style};
pub use json::{event_json, status_json};
pub use obstacle::obstacle;
pub use plan::plan;
pub use progress::Progress;
pub use pulls::overview as pull_requests;
pub use score::{gains, score_text};
pub use status::{overview, status};
pub use summary::{needs_user, outcomes, summary};
pub use task_table::{TableEntry, table_entries, task_table};
pub use why::why;
