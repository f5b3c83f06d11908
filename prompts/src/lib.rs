//! Every word that pleach says to a model.
//!
//! The words are in `templates/`. Each type here names the values that one template takes, which the
//! compiler checks, and renders it with `to_string()`.

pub mod agent;
mod compat;
pub mod extensions;
pub mod forge;
pub mod lead;
pub mod outside;
pub mod plan;
pub mod protection;
pub mod sandbox;
pub mod scores;
