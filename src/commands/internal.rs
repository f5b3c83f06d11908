//! The hidden commands with which pleach starts its own processes.

use pleach_coordinator::slots::kubernetes;
use pleach_coordinator::{Problem, Result};

use crate::{exit_code, terminal};

pub fn worker() -> Result<u8> {
    pleach_worker::serve().map_err(Problem::plain)?;
    Ok(exit_code::SUCCESS)
}

pub fn confined() -> Result<u8> {
    pleach_worker::sandbox::serve_inside().map_err(Problem::plain)?;
    Ok(exit_code::SUCCESS)
}

pub fn pod(cluster: &str, owner: &str, slot: &str) -> Result<u8> {
    let print_message = |message: &str| terminal::print_progress(terminal::one_line(message));
    match kubernetes::launch(cluster, owner, slot, print_message) {
        Ok(()) => Ok(exit_code::SUCCESS),
        Err(problem) => {
            print_message(&problem.cause);
            Ok(exit_code::FAILURE)
        }
    }
}

pub fn pod_supervisor() -> Result<u8> {
    pleach_worker::supervise_pod().map_err(Problem::plain)?;
    Ok(exit_code::SUCCESS)
}
