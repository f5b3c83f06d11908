//! Where a job runs.

pub mod kubernetes;
