//! A scripted model server, and the compiler that pleach's demo builds.

mod server;

pub use server::{Exchange, Options, Reply, Request, Server, ToolCall, Turn, Usage, Wire};
