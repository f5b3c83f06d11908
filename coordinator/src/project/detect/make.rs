//! Finds the rule of a makefile that runs the tests.

use super::Project;

/// The command for the Makefile's `test` or `check` target, if it has one.
pub fn test_command(project: &Project) -> Option<String> {
    let file = file_name(project)?;
    let makefile = project.read(file);
    let targets = targets_of(&makefile);
    let target = ["test", "check"].into_iter().find(|name| targets.contains(name))?;
    Some(format!("make -k {target}"))
}

fn targets_of(makefile: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in makefile.lines() {
        let Some((names, rest)) = line.split_once(':') else { continue };
        let is_recipe_or_comment = line.starts_with(['\t', '#']);
        let is_assignment = names.contains('=') || rest.starts_with('=');
        if !is_recipe_or_comment && !is_assignment {
            targets.extend(names.split(' '));
        }
    }
    targets
}

/// Make reads the first of these files that exists.
pub fn file_name(project: &Project) -> Option<&'static str> {
    ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| project.has(name))
}
