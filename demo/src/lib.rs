//! A scripted model server, and the compiler that pleach's demo builds.

pub mod compiler;
pub mod faster;
mod server;

pub use server::{Exchange, Options, Reply, Request, Server, ToolCall, Turn, Usage, Wire};
