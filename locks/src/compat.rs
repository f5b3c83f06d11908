//! The old names of public items that have been renamed since release 0.1.0.

pub use crate::ClaimGuard as Held;
