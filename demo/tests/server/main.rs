//! The scripted server over real HTTP, and the demo's script.

mod answers;
mod billing;
mod client;
mod compiler;
mod refusals;
