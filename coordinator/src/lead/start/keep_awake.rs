//! Keeps the machine from going to sleep while a run is under way.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A program that holds sleep off for as long as the command after it runs.
const INHIBITOR: (&str, &[&str]) = if cfg!(target_os = "macos") {
    ("caffeinate", &["-i"])
} else {
    ("systemd-inhibit", &["--what=idle:sleep", "--who=pleach", "--why=Agents are at work"])
};

/// The inhibitor's command is `cat` on a pipe from the lead, so it ends even if the lead is killed.
pub(super) struct KeepAwake(Child);

impl KeepAwake {
    /// Returns `None` on a machine that has no such program, as in most containers.
    pub fn start() -> Option<KeepAwake> {
        let (program, flags) = INHIBITOR;
        let started = Command::new(program)
            .args(flags)
            .arg("cat")
            // It has no need of the keys in our environment.
            .env_clear()
            .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        match started {
            Ok(child) => Some(KeepAwake(child)),
            Err(error) => {
                tracing::info!(program, %error, "the machine is not kept awake");
                None
            }
        }
    }
}

impl Drop for KeepAwake {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            tracing::debug!(%error, "could not end the program that keeps the machine awake");
        }
    }
}
