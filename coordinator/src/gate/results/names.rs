//! Builds the scopes and names of tests, so that they are the same in every run and worktree.

use crate::text::clip;

/// A scope is limited because each test holds a copy, so a huge one would be multiplied.
pub(super) const MAX_SCOPE_CHARS: usize = 400;

/// Joins two parts of a test's path with `::`. Either may be empty.
pub(super) fn join(outer: &str, inner: &str) -> String {
    let separator = if outer.is_empty() || inner.is_empty() { "" } else { "::" };
    format!("{outer}{separator}{inner}")
}

/// The scope of the tests in the group called `group`, which is itself in `scope`.
pub(super) fn nested_scope(scope: &str, group: &str) -> String {
    join(&clip(scope, MAX_SCOPE_CHARS), &clip(group, MAX_SCOPE_CHARS))
}

/// Splits a path such as `tests::sums::adds` into its modules and its last part.
pub(super) fn split_path(path: &str) -> (&str, &str) {
    // A test's parameters may contain `::` too.
    let parameters_start = path.find(['[', '(', ' ']).unwrap_or(path.len());
    match path[..parameters_start].rfind("::") {
        Some(separator) => (&path[..separator], path[separator..].trim_start_matches(':')),
        None => ("", path),
    }
}

/// Shortens an absolute path to its last part, because its folders differ between worktrees.
pub(super) fn without_folders(name: &str) -> &str {
    if name.starts_with('/') { file_name(name) } else { name }
}

/// Masks the memory addresses in a test's parameters, because they differ between runs.
pub(super) fn without_addresses(name: &str) -> String {
    if !name.contains("0x") {
        return name.to_owned();
    }
    pattern!(r"0x[0-9a-f]{10,12}(?-u:\b)").replace_all(name, "0x…").into_owned()
}

/// The file's name, if a test's name is the path of a script.
///
/// Node reports a file that crashed, or has no tests of its own, as a test that is named so.
pub(super) fn script_file_name(name: &str) -> Option<&str> {
    let (_, extension) = name.rsplit_once('.')?;
    let is_script = matches!(extension, "js" | "cjs" | "mjs" | "ts" | "cts" | "mts");
    let is_path = name.starts_with('/') || !name.contains(' ');
    if is_script && is_path { Some(file_name(name)) } else { None }
}

fn file_name(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
