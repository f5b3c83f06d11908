//! Detects a Node project's commands from its package manager and its `test` script.

use pleach_text::shell;
use serde_json::Value;

use super::{Commands, Project};

/// Each test runner, and the option that makes it print the name of every test.
const VERBOSE_OPTIONS: [(&str, &str); 3] =
    [("jest", "--verbose"), ("mocha", "--reporter=tap"), ("vitest", "--reporter=tap-flat")];

/// Programs that only start the program that follows them.
const WRAPPERS: [&str; 4] = ["c8", "cross-env", "npx", "nyc"];

/// Returns `None` unless `package.json` has a test script.
pub fn commands(project: &Project) -> Option<Commands> {
    if !project.has("package.json") {
        return None;
    }
    let Ok(manifest) = serde_json::from_str::<Value>(&project.read("package.json")) else {
        tracing::debug!("package.json is not valid JSON");
        return None;
    };
    let script = manifest["scripts"]["test"].as_str()?;
    // `npm init` writes a script that only fails with these words.
    if script.contains("no test specified") {
        return None;
    }
    let (tool, install_arguments) = package_manager(project, &manifest);
    let test = match verbose_option(script) {
        None => format!("{tool} test"),
        Some(option) if tool == "npm" => format!("npm test -- {option}"),
        Some(option) => format!("{tool} run test {option}"),
    };
    Some(project.commands_with(tool, install_arguments, &test))
}

/// The project's package manager, and the arguments with which it installs the dependencies.
fn package_manager(project: &Project, manifest: &Value) -> (&'static str, &'static str) {
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    if project.has("pnpm-lock.yaml") || declared.starts_with("pnpm@") {
        ("pnpm", "install --no-frozen-lockfile")
    } else if project.has("yarn.lock") || declared.starts_with("yarn@") {
        ("yarn", "install")
    } else if project.has("package-lock.json") || project.has("npm-shrinkwrap.json") {
        ("npm", "install --no-audit --no-fund")
    } else {
        ("npm", "install --no-audit --no-fund --no-package-lock")
    }
}

/// The option from [`VERBOSE_OPTIONS`] for a test script. The package manager appends it to the
/// script, so it reaches the runner only if the script ends with a plain call of the runner.
fn verbose_option(script: &str) -> Option<&'static str> {
    let last_step = script.rsplit("&&").next()?;
    if last_step.contains([';', '|', '>', ')']) {
        return None;
    }
    let words = shell::commands(script).pop()?;
    let start = words.iter().position(|word| !precedes_program(word))?;
    let program = words[start].rsplit('/').next()?;
    let (_, option) = VERBOSE_OPTIONS.iter().find(|(runner, _)| *runner == program)?;
    if words[start + 1..].iter().any(|argument| conflicts_with_option(argument)) {
        return None;
    }
    Some(option)
}

/// Whether a word is a wrapper, a wrapper's option or an assignment.
fn precedes_program(word: &str) -> bool {
    WRAPPERS.contains(&word) || word.starts_with('-') || word.contains('=')
}

/// Whether a runner's argument chooses a reporter already, or ends the options.
fn conflicts_with_option(argument: &str) -> bool {
    argument.starts_with("--reporter") || argument == "-R" || argument == "--"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_added_only_where_it_reaches_the_runner() {
        for script in ["jest", "tsc && cross-env CI=1 jest src", "./node_modules/.bin/jest --ci"] {
            assert_eq!(verbose_option(script), Some("--verbose"), "{script}");
        }
        assert_eq!(verbose_option("nyc --reporter=text mocha"), Some("--reporter=tap"));
        for script in ["jest && eslint .", "jest | tee log", "run-s jest", "mocha -R dot", ""] {
            assert_eq!(verbose_option(script), None, "{script}");
        }
        assert_eq!(verbose_option("sh -c 'tsc && jest'"), None);
        assert_eq!(verbose_option("TITLE='a b' jest"), Some("--verbose"));
    }
}
