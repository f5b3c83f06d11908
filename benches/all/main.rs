//! Measures the figures in docs/benchmarks.md. Run `cargo bench`, or `cargo bench -- NAME...`.
//!
//! The benchmarks need Linux and an idle machine. docs/benchmarks.md names the programs they need.

#![allow(clippy::unwrap_used)]

#[path = "../../tests/support/mod.rs"]
mod support;

mod backlog;
mod calls;
mod gate;
mod measure;
mod memory;
mod remote;
mod simulation;
mod soak;
mod status;
mod tasks;

const BENCHMARKS: [(&str, fn()); 15] = [
    ("overhead", tasks::against_a_serial_loop),
    ("throughput", tasks::against_the_limit),
    ("start", tasks::start_in_a_large_repository),
    ("meter", calls::added_time),
    ("memory", memory::run),
    ("tasks", tasks::ten_times_as_many),
    ("events", calls::ten_times_as_many),
    ("simulation", simulation::run),
    ("backlog", backlog::run),
    ("chain", gate::chain),
    ("shards", gate::shards),
    ("appends", gate::appends),
    ("remote", remote::run),
    ("status", status::run),
    ("soak", soak::run),
];

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [mode, rest @ ..] = &args[..]
        && mode == calls::AS_AGENT
    {
        return calls::run_as_agent(rest);
    }
    let wanted: Vec<_> =
        args.iter().map(String::as_str).filter(|arg| !arg.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    for name in &wanted {
        assert!(names.contains(name), "choose from {names:?}");
    }
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.contains(&name) {
            println!("\n== {name}");
            run();
        }
    }
}
