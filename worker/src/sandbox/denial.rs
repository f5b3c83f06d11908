//! Reads a failed command's output for signs that the sandbox was in its way.

use std::path::Path;

use pleach_prompts::sandbox::Denial;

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

/// What the output could mean, going by its words alone.
pub fn suspects(output: &str) -> impl Iterator<Item = Denial<'_>> {
    output.lines().filter_map(suspect)
}

fn suspect(line: &str) -> Option<Denial<'_>> {
    let lower = line.to_ascii_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
    if says(&["read-only file system"]) {
        Some(Denial::Write { path: last_path(line) })
    } else if says(NO_NETWORK) {
        Some(Denial::Network)
    } else if says(REFUSED) {
        loopback_port(&lower).map(|port| Denial::Port { port })
    } else if says(&["permission denied"]) {
        last_path(line).map(|path| Denial::Path { path })
    } else if says(&["no such file"]) {
        let hidden = last_path(line).filter(|path| Path::new(path).exists());
        hidden.map(|path| Denial::Path { path })
    } else {
        None
    }
}

/// The last, because a message often starts with the path of the program that prints it.
fn last_path(line: &str) -> Option<&str> {
    let is_border = |c: char| c.is_whitespace() || "'\"`‘’:,()".contains(c);
    line.rsplit(is_border).find(|word| word.starts_with('/') && !word.starts_with("//"))
}

fn loopback_port(line: &str) -> Option<u16> {
    let (_, rest) = LOOPBACK.iter().find_map(|host| line.rsplit_once(host))?;
    rest.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}

#[cfg(test)]
mod tests {
    use crate::sandbox::denial_hint;

    #[test]
    fn a_denial_names_the_setting_that_would_allow_it() {
        for (output, setting) in [
            ("touch: cannot touch '/opt/x': Read-only file system", r#"write = ["/opt/x"]"#),
            ("/bin/cat: /home/u/data: Permission denied", r#"read = ["/home/u/data"]"#),
            ("curl: (6) Could not resolve host: example.com", "--network"),
            ("Error: connect ECONNREFUSED 127.0.0.1:5432", "ports = [5432]"),
            (r#"at "localhost" (127.0.0.1), port 5433 failed: Connection refused"#, "[5433]"),
        ] {
            assert!(denial_hint(output).unwrap().contains(setting), "{output}");
        }
    }

    #[test]
    fn ordinary_failures_are_not_put_down_to_the_sandbox() {
        let output = "sh: ./run.sh: Permission denied\ncat: /no/where: No such file or directory";
        assert_eq!(denial_hint(output), None);
    }
}
