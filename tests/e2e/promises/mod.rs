//! The five promises under heavy use. Most projects here are run by an ordinary user, in the sandbox.

mod flaky;
mod fresh_clone;
#[cfg(target_os = "linux")]
mod healing;
mod large;
mod saving;
mod transaction;
mod truthful;

use crate::support::{Project, write};

/// Puts a `git` on the PATH that runs a script first, once, in the call that [`arm_git`] names.
pub fn wrap_git(project: &mut Project) {
    let real = project.sh("command -v git");
    let script = format!(
        r#"GIT={real}
if [ -e "$OUTSIDE/armed" ] && read -r skips words < "$OUTSIDE/armed"; then
    case "$* " in *core.hooksPath=/dev/null*" $words "*)
        echo >> "$OUTSIDE/matches"
        if [ $(wc -l < "$OUTSIDE/matches") -gt $skips ] && mv "$OUTSIDE/armed" "$OUTSIDE/fired"; then
            as_user() {{ (cd {dir} && env -i PATH=/usr/bin:/bin HOME="$HOME" GIT=$GIT sh -c "$1") >> "$OUTSIDE/user.log" 2>&1; }}
            . "$OUTSIDE/action"
        fi;;
    esac
fi
exec $GIT "$@""#,
        dir = project.dir.display()
    );
    project.add_program("git", &script);
}

/// Has `action` run just before pleach's git call that has these words, after `skips` such calls.
/// In it, `$GIT` is the real git, and `as_user SCRIPT` runs in the user's checkout.
pub fn arm_git(project: &Project, words: &str, skips: usize, action: &str) {
    write(&project.outside("action"), action);
    write(&project.outside("matches"), "");
    write(&project.outside("armed"), format!("{skips} {words}\n"));
}
