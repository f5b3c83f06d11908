//! The meter against scripted providers on loopback.

mod bounds;
mod caps;
mod errors;
mod harness;
mod requests;
mod setup;
mod usage;
mod wires;
