//! Decides whether a test file that is a shell script may keep the lines that a diff appended to it.

use super::files::extension;

/// With one of these words, appended code can affect the tests before it in a Bats file.
const BATS_HOOKS: &[&str] = &["setup", "teardown", "setup_file", "teardown_file", "exit", "bats"];

/// Whether a shell script only gained lines at its end, and these can't hide an earlier failure.
pub(super) fn only_appends_tests(path: &str, before: &[u8], after: &[u8]) -> bool {
    let (Ok(before), Ok(after)) = (str::from_utf8(before), str::from_utf8(after)) else {
        return false;
    };
    let Some(appended) = after.strip_prefix(before) else { return false };
    let starts_on_new_line = before.ends_with('\n') || appended.starts_with('\n');
    if !starts_on_new_line {
        return false;
    }
    if extension(path) == "bats" {
        return !mentions_any(appended, BATS_HOOKS);
    }
    let is_script = matches!(extension(path), "sh" | "bash" | "zsh") || before.starts_with("#!");
    is_script && exits_if_last_line_fails(before) && !mentions_any(appended, &["trap"])
}

/// A script's status is that of its last command. So an appended line hides a failure of the line
/// before it, unless that failure ends the script.
fn exits_if_last_line_fails(script: &str) -> bool {
    let lines: Vec<_> = script
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .collect();
    let Some(last) = lines.last() else { return false };
    if last.ends_with("|| exit 1") {
        return true;
    }
    let has_errexit =
        lines.iter().any(|line| line.starts_with("set -e")) && !script.contains("set +e");
    // `set -e` overlooks a negated command and the left side of `&&`.
    let errexit_applies = !last.starts_with('!') && !last.contains("&&");
    let continues_on_next_line = last.ends_with(['\\', '|']);
    has_errexit && errexit_applies && !continues_on_next_line
}

fn mentions_any(text: &str, words: &[&str]) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| words.contains(&word))
}
