//! The commands: each asks the coordinator, and shows what it answers.

pub mod clean;
pub mod demo;
mod detach;
pub mod doctor;
mod follow;
pub mod init;
pub mod lock;
pub mod logs;
pub mod look;
pub mod plan;
pub mod run;
pub mod steer;
