//! The commands. Each one calls the coordinator and prints the answer.

pub mod clean;
pub mod demo;
mod detach;
pub mod doctor;
mod follow;
pub mod init;
pub mod inspect;
pub mod internal;
pub mod lock;
pub mod logs;
pub mod plan;
mod propose;
pub mod run;
pub mod steer;
pub mod submit;
pub mod wait;
