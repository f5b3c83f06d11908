//! A scripted model server, and the compiler that pleach's demo builds.

pub mod compiler;
mod server;

pub use server::{Exchange, Options, Reply, Request, Server, ToolCall, Turn, Usage, Wire};
