//! Node: the package manager that the project uses, and its `test` script.

use super::{Commands, Project};

/// The option with which each runner names every test.
const RUNNERS: [(&str, &str); 3] =
    [("jest", "--verbose"), ("mocha", "--reporter=tap"), ("vitest", "--reporter=tap-flat")];

pub fn commands(project: &Project) -> Option<Commands> {
    let manifest: serde_json::Value = serde_json::from_str(&project.read("package.json")).ok()?;
    // `npm init` writes a script that only fails.
    let script =
        manifest["scripts"]["test"].as_str().filter(|it| !it.contains("no test specified"))?;
    let named = manifest["packageManager"].as_str().unwrap_or_default();
    let (tool, arguments) = if project.has("pnpm-lock.yaml") || named.starts_with("pnpm@") {
        ("pnpm", "install --no-frozen-lockfile")
    } else if project.has("yarn.lock") || named.starts_with("yarn@") {
        ("yarn", "install")
    } else if project.has("package-lock.json") || project.has("npm-shrinkwrap.json") {
        ("npm", "install --no-audit --no-fund")
    } else {
        ("npm", "install --no-audit --no-fund --no-package-lock")
    };
    let test = match (naming_option(script), tool) {
        (None, _) => format!("{tool} test"),
        (Some(option), "npm") => format!("npm test -- {option}"),
        (Some(option), _) => format!("{tool} run test {option}"),
    };
    Some(project.fetching_with(tool, arguments, &test))
}

/// An option goes to the end of the script, so the runner must be its last command.
fn naming_option(script: &str) -> Option<&'static str> {
    let last = script.rsplit("&&").next().filter(|last| !last.contains([';', '|', '>', ')']))?;
    // These only start the program that follows them.
    let is_wrapper = |word: &&str| {
        ["c8", "cross-env", "npx", "nyc"].contains(word)
            || word.contains('=')
            || word.starts_with('-')
    };
    let mut words = last.split_whitespace().skip_while(is_wrapper);
    let program = words.next()?.rsplit('/').next()?;
    let (_, option) = RUNNERS.iter().find(|(runner, _)| *runner == program)?;
    let has_its_own = |word: &str| word.starts_with("--reporter") || ["-R", "--"].contains(&word);
    (!words.any(has_its_own)).then_some(*option)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_added_only_where_it_reaches_the_runner() {
        for script in ["jest", "tsc && cross-env CI=1 jest src", "./node_modules/.bin/jest --ci"] {
            assert_eq!(naming_option(script), Some("--verbose"), "{script}");
        }
        assert_eq!(naming_option("nyc --reporter=text mocha"), Some("--reporter=tap"));
        for script in ["jest && eslint .", "jest | tee log", "run-s jest", "mocha -R dot", ""] {
            assert_eq!(naming_option(script), None, "{script}");
        }
    }
}
