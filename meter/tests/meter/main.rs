//! The meter against scripted providers on loopback.

mod bounds;
mod caps;
mod errors;
mod requests;
mod rig;
mod setup;
mod usage;
mod wires;
