//! Points variables that name a path in the user's checkout at the same path in the worktree.

use std::ffi::OsStr;
use std::path::Path;

use super::Variables;
use crate::protocol::Policy;

/// Variables that the user has let in by name stay as they are.
pub fn redirect(env: &mut Variables, checkout: &Path, tree: &Path, policy: &Policy) {
    // A repository of dotfiles holds the whole home folder, with all of the user's tools.
    if env.get(OsStr::new("HOME")).is_some_and(|home| Path::new(home).starts_with(checkout)) {
        return;
    }
    let (Some(checkout), Some(tree)) = (checkout.to_str(), tree.to_str()) else { return };
    for (name, value) in env {
        let is_let_in = policy.variables.iter().any(|allowed| name == allowed.as_str());
        if let Some(text) = value.to_str()
            && !is_let_in
        {
            let parts: Vec<_> =
                text.split(':').map(|part| redirect_part(part, checkout, tree)).collect();
            *value = parts.join(":").into();
        }
    }
}

/// `part` is a whole value, or one entry of a search path.
fn redirect_part(part: &str, checkout: &str, tree: &str) -> String {
    if Path::new(part).starts_with(tree) {
        return part.to_owned();
    }
    // The user may reach their checkout through a link.
    if part.starts_with('/')
        && let Ok(real) = Path::new(part).canonicalize()
        && let Ok(inside) = real.strip_prefix(checkout)
    {
        return Path::new(tree).join(inside).components().as_path().display().to_string();
    }
    // The path may also stand inside other text, as in `-I/checkout/include`.
    let is_name_character = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let mut result = String::new();
    let mut rest = part;
    while let Some((before, after)) = rest.split_once(checkout) {
        let word_before = before.rsplit([' ', '=', ',']).next().unwrap_or_default();
        let is_in_another_path = word_before.trim_end_matches('/').contains('/');
        result += before;
        result += if is_in_another_path || after.starts_with(is_name_character) {
            checkout
        } else {
            tree
        };
        rest = after;
    }
    result + rest
}

#[cfg(test)]
mod tests {
    use super::redirect_part;

    #[test]
    fn only_the_checkouts_own_path_is_replaced() {
        for (part, expected) in [
            ("/no/app/bin", "/slot/bin"),
            ("-I/no/app/include -L/no/app", "-I/slot/include -L/slot"),
            ("///no/app/db.sqlite", "///slot/db.sqlite"),
            ("/no/app-data", "/no/app-data"),
            ("/backup/no/app", "/backup/no/app"),
        ] {
            assert_eq!(redirect_part(part, "/no/app", "/slot"), expected);
        }
    }
}
