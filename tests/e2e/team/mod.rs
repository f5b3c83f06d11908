//! People's branches at the gate, several runs in one repository, and steering over a longer time.

mod side_by_side;
mod steering;
mod submit;
mod sync;
mod undo;

use crate::support::Project;

/// Makes a branch from `main` on which this person has committed what the script writes.
pub fn branch_by(project: &Project, person: &str, name: &str, script: &str) -> String {
    project.sh(&format!(
        "git worktree add -q -b {name} ../desk main; cd ../desk; {script}
        git add -A; git -c user.name={person} commit -qm 'Work by {person}'; git rev-parse HEAD
        cd - > /dev/null; git worktree remove --force ../desk"
    ))
}
