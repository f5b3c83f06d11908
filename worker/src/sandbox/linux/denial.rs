//! Reads a failed command's output for signs that the sandbox was in its way.

use std::path::Path;

use pleach_prompts::sandbox::Denial;

use super::layout::{Access, Layout};

/// How resolvers and package tools say, in lower case, that there is no network.
const NO_NETWORK: &[&str] = &[
    "network is unreachable",
    "failure in name resolution",
    "could not resolve host",
    "couldn't resolve host",
    "eai_again",
    "enetunreach",
    "enotcached",
    "--offline",
    "goproxy=off",
    "network was disabled",
    "(from versions: none)",
];
const REFUSED: &[&str] = &["connection refused", "econnrefused", "failed to connect"];
const LOOPBACK: &[&str] = &["127.0.0.1", "localhost", "::1"];

/// How shells and coreutils say that they meant to write.
const WRITING: &[&str] =
    &["cannot create", "cannot touch", "cannot remove", "cannot move", "read-only file system"];
const FORBIDDEN: &[&str] = &["permission denied", "read-only file system"];
const MISSING: &[&str] = &["no such file", "directory nonexistent"];

/// What a command was held to.
pub struct Limits<'a> {
    pub layout: &'a Layout,
    /// Where relative paths are taken to start.
    pub tree: &'a Path,
    pub is_offline: bool,
    pub ports: &'a [u16],
}

impl Limits<'_> {
    /// The first thing in the output that these limits account for.
    pub fn denial<'a>(&self, output: &'a str) -> Option<Denial<'a>> {
        // Python names the port on a later line, or not at all.
        let refusals = output.lines().filter(|line| says(line, REFUSED));
        let first_port = refusals.filter_map(loopback_port).next();
        output.lines().find_map(|line| {
            if says(line, NO_NETWORK) {
                self.is_offline.then_some(Denial::Network)
            } else if says(line, REFUSED) {
                let port = loopback_port(line).or(first_port);
                let is_let_in = port.is_some_and(|port| self.ports.contains(&port));
                (self.is_offline && !is_let_in).then_some(Denial::Port { port })
            } else if says(line, FORBIDDEN) || says(line, MISSING) {
                self.file_denial(line)
            } else {
                None
            }
        })
    }

    fn file_denial<'a>(&self, line: &'a str) -> Option<Denial<'a>> {
        let Some(named) = last_path(line) else {
            return says(line, &["read-only file system"]).then_some(Denial::Write { path: None });
        };
        let path = self.tree.join(named);
        let (access, exists) = (self.layout.access(&path), path.exists());
        let is_denied = match says(line, MISSING) {
            true => {
                access < Access::Read
                    && (exists || path.parent().is_some_and(|it| self.is_absent(it)))
            }
            false => access < Access::Write,
        };
        if !is_denied {
            None
        } else if access < Access::Read && self.layout.is_credential(&path) {
            Some(Denial::Credentials)
        } else if access == Access::Read || !exists || says(line, WRITING) {
            Some(Denial::Write { path: self.to_let_in(named) })
        } else {
            Some(Denial::Path { path: self.to_let_in(named).unwrap_or("PATH") })
        }
    }

    /// Whether a hidden folder is on the machine, but not in the sandbox.
    fn is_absent(&self, folder: &Path) -> bool {
        folder.is_dir() && !self.layout.holds_rule(folder)
    }

    /// A setting must name something that exists, and a hint must not open the whole of a home.
    fn to_let_in<'a>(&self, named: &'a str) -> Option<&'a str> {
        let found = Path::new(named).ancestors().find(|path| path.is_absolute() && path.exists());
        found.filter(|path| !self.layout.holds_rule(path))?.to_str()
    }
}

fn says(line: &str, phrases: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    phrases.iter().any(|phrase| line.contains(phrase))
}

/// The last path that may lead out of the worktree, but for that of the program which prints it.
fn last_path(line: &str) -> Option<&str> {
    let message = match line.split_once(": ") {
        Some((program, rest)) if !program.contains(' ') && rest.contains(": ") => rest,
        _ => line,
    };
    let is_border = |c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c);
    let leads_out = |word: &&str| word.starts_with('/') || word.starts_with("../");
    message.rsplit(is_border).filter(leads_out).find(|word| !word.starts_with("//"))
}

fn loopback_port(line: &str) -> Option<u16> {
    let (_, rest) = LOOPBACK.iter().find_map(|host| line.rsplit_once(host))?;
    rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Confinement;

    fn hint(output: &str) -> Option<String> {
        let layout = Layout::of_system(Confinement::Bubblewrap);
        let limits =
            Limits { layout: &layout, tree: Path::new("/"), is_offline: true, ports: &[80] };
        limits.denial(output).map(|denial| denial.to_string())
    }

    #[test]
    fn a_denial_names_the_setting_that_would_allow_it() {
        let python = "ConnectionRefusedError: [Errno 111] Connection refused";
        let requests = format!("{python}\nPool(host='localhost', port=81): Connection refused");
        for (output, setting) in [
            ("touch: cannot touch '/usr/x': Read-only file system", r#"write = ["/usr"]"#),
            ("PermissionError: [Errno 13] Permission denied: '/usr/x/y'", r#"write = ["/usr"]"#),
            ("/bin/sh: 1: cannot create x: Read-only file system", r#"write = ["FOLDER"]"#),
            ("curl: (6) Could not resolve host: example.com", "--network"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", "ports = [5432]"),
            (r#"at "localhost" (127.0.0.1), port 5433 failed: Connection refused"#, "[5433]"),
            (python, "ports = [PORT]"),
            (&requests, "ports = [81]"),
        ] {
            assert!(hint(output).unwrap().contains(setting), "{output}");
        }
    }

    #[test]
    fn ordinary_failures_are_not_put_down_to_the_sandbox() {
        for output in [
            "/bin/sh: 1: ./run.sh: Permission denied",
            "cat: /no/where: No such file or directory",
            "cat: /tmp/no-such-file-anywhere: No such file or directory",
            "connect ECONNREFUSED 127.0.0.1:80",
        ] {
            assert_eq!(hint(output), None, "{output}");
        }
    }
}
