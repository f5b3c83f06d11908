//! Runs pleach against llama.cpp, and reads what the server counted.
//!
//! The model may call any tool, and its code is run. So both programs share a bubblewrap sandbox
//! in which only the test's folder is writable and the only network is a loopback of its own.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Ended, KEY, Live, PLEACH, Project};
use crate::tools::{self, tool};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/outside/real_model");
const LOG: &str = "llama.log";

#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    StopsWhenDone,
    NeverStops,
}

/// Runs `../plan.toml`, speaking to the server on the wire of `provider`.
pub fn run(project: &mut Project, provider: &str, habit: Habit, flags: &[&str]) -> Ended {
    project.add_to_path(tool("llama/bin/llama-server").parent().unwrap());
    let mut command = project.command(tool("bubblewrap/bin/bwrap").to_str().unwrap());
    command
        .envs([("ANTHROPIC_API_KEY", KEY), ("OPENAI_API_KEY", KEY)])
        .env("LLAMA_ARG_MODEL", tool("smollm/model.gguf"))
        .env("LLAMA_ARG_CHAT_TEMPLATE_FILE", format!("{HERE}/chat.jinja"))
        .env(
            "LLAMA_CHAT_TEMPLATE_KWARGS",
            json!({"endless": habit == Habit::NeverStops}).to_string(),
        )
        .env("LLAMA_ARG_CTX_SIZE", "2048")
        // An 8-bit cache is about three times as quick on a CPU.
        .envs([("LLAMA_ARG_CACHE_TYPE_K", "q8_0"), ("LLAMA_ARG_CACHE_TYPE_V", "q8_0")])
        .env("LLAMA_ARG_N_PARALLEL", "1")
        .env("LLAMA_ARG_THREADS", "1");

    command
        .args(["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"])
        .args(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"])
        .args(["--tmpfs", "/tmp", "--tmpfs", "/run"]);
    // Any of these may lie under /tmp, which has just been hidden.
    for path in [&tools::folder(), Path::new(HERE), Path::new(PLEACH)] {
        command.arg("--ro-bind").args([path, path]);
    }
    command.arg("--bind").args([project.outside(""), project.outside("")]);

    command
        .arg(format!("{HERE}/beside_server.sh"))
        .arg(project.outside(LOG))
        .args([PLEACH, "run", "--plan", "../plan.toml", "--base-url", "http://127.0.0.1:8080"])
        .args(["--model", &format!("{provider}/smollm")])
        .args(flags);
    Live::start(&mut command).finish()
}

/// The tokens of all calls by the server's own log, in the form of `status --json`.
pub fn tokens(project: &Project) -> Value {
    let log = project.lines(LOG);
    let numbers = |line_has: &str, after: &str| -> Vec<u64> {
        let lines = log.iter().filter(|line| line.contains(line_has));
        let rests = lines.map(|line| line.split_once(after).unwrap().1);
        rests
            .map(|rest| rest.split([' ', ',']).find_map(|word| word.parse().ok()).unwrap())
            .collect()
    };
    let input: u64 = numbers("prompt eval time", "ms /").iter().sum();
    let output: u64 = numbers("  eval time", "ms /").iter().sum();
    // A call ends with all its tokens in the context, cached ones too, except the last it sampled.
    let total: u64 = numbers("stop processing", "n_tokens =").iter().map(|held| held + 1).sum();
    let cache_read = total - input - output;
    json!({"input": input, "cache_read": cache_read, "cache_write": 0, "output": output, "total": total})
}
