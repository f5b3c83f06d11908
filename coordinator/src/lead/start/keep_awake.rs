//! Keeps the machine from going to sleep while a run is under way.

use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};

/// A program that holds sleep off for as long as the command after it runs.
const INHIBITOR: (&str, &[&str]) = if cfg!(target_os = "macos") {
    ("caffeinate", &["-i"])
} else {
    ("systemd-inhibit", &["--what=idle:sleep", "--who=pleach", "--why=Agents are at work"])
};

/// The inhibitor gets only these, and so none of the keys in our environment.
const VARIABLES: [&str; 2] = ["PATH", "DBUS_SYSTEM_BUS_ADDRESS"];

/// Keeps the machine awake until the returned pipe is closed. The inhibitor's command is `cat` on
/// that pipe, so it ends even if the lead is killed. Most containers have no inhibitor.
pub(super) fn start() -> Option<ChildStdin> {
    let (program, flags) = INHIBITOR;
    let mut command = Command::new(program);
    command.args(flags).arg("cat").current_dir("/").process_group(0).env_clear();
    for name in VARIABLES {
        command.envs(std::env::var_os(name).map(|value| (name, value)));
    }
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            tracing::info!(program, %error, "the machine is not kept awake");
            return None;
        }
    };
    let pipe = child.stdin.take();
    std::thread::spawn(move || {
        let status = child.wait();
        tracing::info!(program, ?status, "the machine is no longer kept awake");
    });
    pipe
}
