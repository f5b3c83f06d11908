//! Repositories as people have them: with secrets, hooks, submodules, filters and keys.

mod guest;
mod hooks;
mod shapes;
mod signing;
mod slots;
mod submodules;
