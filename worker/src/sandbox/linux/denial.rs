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

/// The restrictions under which a command ran.
pub struct Restrictions<'a> {
    pub layout: &'a Layout,
    /// The folder against which relative paths are resolved.
    pub tree: &'a Path,
    pub is_offline: bool,
    pub ports: &'a [u16],
}

impl Restrictions<'_> {
    /// The first error in the output that these restrictions explain.
    pub fn find_denial<'a>(&self, output: &'a str) -> Option<Denial<'a>> {
        // Python names the refused port on a later line than the error, or not at all.
        let first_refused_port =
            output.lines().filter(|line| contains_any(line, REFUSED)).find_map(loopback_port);
        output.lines().find_map(|line| self.line_denial(line, first_refused_port))
    }

    fn line_denial<'a>(&self, line: &'a str, fallback_port: Option<u16>) -> Option<Denial<'a>> {
        if contains_any(line, NO_NETWORK) {
            return self.is_offline.then_some(Denial::Network);
        }
        if contains_any(line, REFUSED) {
            let port = loopback_port(line).or(fallback_port);
            let is_forwarded = port.is_some_and(|port| self.ports.contains(&port));
            if !self.is_offline || is_forwarded {
                return None;
            }
            return Some(Denial::Port { port });
        }
        if contains_any(line, FORBIDDEN) || contains_any(line, MISSING) {
            return self.file_denial(line);
        }
        None
    }

    fn file_denial<'a>(&self, line: &'a str) -> Option<Denial<'a>> {
        let Some(named) = last_outside_path(line) else {
            let is_read_only = contains_any(line, &["read-only file system"]);
            return is_read_only.then_some(Denial::Write { path: None });
        };
        let path = self.tree.join(named);
        let access = self.layout.access(&path);
        let is_hidden = access < Access::Read;
        let exists = path.exists();

        let is_denied = if contains_any(line, MISSING) {
            // A missing file is the sandbox's doing only if the host has it, or has its folder.
            is_hidden && (exists || path.parent().is_some_and(|dir| self.is_only_on_host(dir)))
        } else {
            access < Access::Write
        };
        if !is_denied {
            return None;
        }
        if is_hidden && self.layout.is_credential(&path) {
            return Some(Denial::Credentials);
        }
        let suggestion = self.path_to_suggest(named);
        if access == Access::Read || !exists || contains_any(line, WRITING) {
            Some(Denial::Write { path: suggestion })
        } else {
            Some(Denial::Path { path: suggestion.unwrap_or("PATH") })
        }
    }

    /// Whether a hidden folder exists on the host, but not in the sandbox.
    fn is_only_on_host(&self, folder: &Path) -> bool {
        folder.is_dir() && !self.layout.contains_rule(folder)
    }

    /// The nearest existing path at or above `named`, since a setting must name one that exists.
    fn path_to_suggest<'a>(&self, named: &'a str) -> Option<&'a str> {
        let path = Path::new(named).ancestors().find(|path| path.is_absolute() && path.exists())?;
        // A hint must never suggest opening a folder as wide as the user's home.
        if self.layout.contains_rule(path) {
            return None;
        }
        path.to_str()
    }
}

fn contains_any(line: &str, lower_case_phrases: &[&str]) -> bool {
    let line = line.to_ascii_lowercase();
    lower_case_phrases.iter().any(|phrase| line.contains(phrase))
}

/// The last path in an error message that may lead out of the worktree.
fn last_outside_path(line: &str) -> Option<&str> {
    // Skip the name of the program that prints the message, as in `/bin/sh: 1: ...`.
    let message = match line.split_once(": ") {
        Some((program, rest)) if !program.contains(' ') && rest.contains(": ") => rest,
        _ => line,
    };
    let is_separator = |c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c);
    message.rsplit(is_separator).find(|word| {
        let is_part_of_url = word.starts_with("//");
        (word.starts_with('/') && !is_part_of_url) || word.starts_with("../")
    })
}

/// The first number after a loopback address in the line.
fn loopback_port(line: &str) -> Option<u16> {
    let (_, rest) = LOOPBACK.iter().find_map(|host| line.rsplit_once(host))?;
    let digits = rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?;
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Confinement;

    fn hint(output: &str) -> Option<String> {
        let layout = Layout::for_system(Confinement::Bubblewrap);
        let restrictions =
            Restrictions { layout: &layout, tree: Path::new("/"), is_offline: true, ports: &[80] };
        restrictions.find_denial(output).map(|denial| denial.to_string())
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
    fn ordinary_failures_are_not_blamed_on_the_sandbox() {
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
