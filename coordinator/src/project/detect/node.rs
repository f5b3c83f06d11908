//! Detects a JavaScript project's commands from its package manager and its `test` scripts.

use pleach_locks::PathPattern;
use pleach_text::shell;
use serde_json::Value;

use super::{Commands, Project, in_folder, run_all};

/// Each test runner, and the option that makes it print the name of every test.
const VERBOSE_OPTIONS: [(&str, &str); 3] =
    [("jest", "--verbose"), ("mocha", "--reporter=tap"), ("vitest", "--reporter=tap-flat")];

/// Programs that only start the program that follows them.
const WRAPPERS: [&str; 4] = ["c8", "cross-env", "npx", "nyc"];

/// Programs that run the scripts of a workspace's packages, and the package managers' words for that.
const WORKSPACE_TOOLS: [&str; 3] = ["lerna", "nx", "turbo"];
const WORKSPACE_WORDS: [&str; 7] =
    ["-r", "--recursive", "--filter", "-F", "--workspaces", "-ws", "workspaces"];

/// Returns `None` unless the project, or a package of its workspace, has a test script.
pub fn commands(project: &Project) -> Option<Commands> {
    let manifest = read_manifest(project, "package.json");
    let (tool, install_arguments) = package_manager(project, &manifest);
    let setup = format!("{tool} {install_arguments}");
    let script = test_script(&manifest);

    if script.is_none_or(delegates)
        && let Some(mut test) = workspace_test(project, &manifest, tool)
    {
        let builds_first = script.is_some_and(|script| {
            ["build", "turbo", "nx "].iter().any(|word| script.contains(word))
        });
        if script.is_some() && manifest["scripts"]["pretest"].is_string() {
            test = format!("{tool} run pretest && ({test})");
        } else if builds_first && manifest["scripts"]["build"].is_string() {
            test = format!("{tool} run build && ({test})");
        }
        let replaces =
            script.map(|_| "own test script (it hides the names of the packages' tests)");
        return Some(Commands { replaces, ..Commands::new(tool, &setup, &test) });
    }
    let test = match script {
        Some(script) => run_script(tool, verbose_option(script)),
        None if tool == "bun" && project.files.iter().any(|path| path.contains(".test.")) => {
            "bun test".to_owned()
        }
        None => return None,
    };
    Some(Commands::new(tool, &setup, &test))
}

fn read_manifest(project: &Project, path: &str) -> Value {
    serde_json::from_str(&project.read(path)).unwrap_or_else(|error| {
        tracing::debug!(path, %error, "a manifest is not valid JSON");
        Value::Null
    })
}

fn test_script(manifest: &Value) -> Option<&str> {
    // `npm init` writes a script that only fails with these words.
    manifest["scripts"]["test"].as_str().filter(|script| !script.contains("no test specified"))
}

/// Whether a script only runs the scripts of a workspace's packages, after a build at most.
fn delegates(script: &str) -> bool {
    let runs_packages =
        |words: &[String]| match words.iter().position(|word| !precedes_program(word)) {
            Some(start) if ["bun", "npm", "pnpm", "yarn"].contains(&words[start].as_str()) => words
                .iter()
                .any(|word| WORKSPACE_WORDS.contains(&word.split('=').next().unwrap_or_default())),
            Some(start) => WORKSPACE_TOOLS.contains(&words[start].as_str()),
            None => false,
        };
    let commands = shell::commands(script);
    commands.iter().any(|words| runs_packages(words))
        && commands
            .iter()
            .all(|words| runs_packages(words) || words.iter().any(|word| word == "build"))
}

fn run_script(tool: &str, option: Option<&str>) -> String {
    match (tool, option) {
        // `bun test` is bun's own runner, and not the script.
        ("bun", None) => "bun run test".to_owned(),
        (_, None) => format!("{tool} test"),
        ("npm", Some(option)) => format!("npm test -- {option}"),
        (_, Some(option)) => format!("{tool} run test {option}"),
    }
}

/// Runs the packages' test scripts one after another, since output that is mixed can't be read.
fn workspace_test(project: &Project, manifest: &Value, tool: &str) -> Option<String> {
    let mut options = Vec::new();
    let mut tests = Vec::new();
    for prefix in workspace_packages(project, manifest) {
        let package = read_manifest(project, &format!("{prefix}package.json"));
        if let Some(script) = test_script(&package) {
            options.push(verbose_option(script));
            tests.push(in_folder(prefix, &run_script(tool, verbose_option(script))));
        }
    }
    options.dedup();
    // The package manager's own loop also finds the packages that are added later.
    let test = match (tool, options.as_slice()) {
        ("pnpm", [option]) => {
            format!(
                "pnpm -r --no-bail --workspace-concurrency=1 run test {}",
                option.unwrap_or_default()
            )
        }
        ("npm", [None]) => "npm test --workspaces --if-present".to_owned(),
        ("npm", [Some(option)]) => format!("npm test --workspaces --if-present -- {option}"),
        _ => run_all(&tests)?,
    };
    Some(test.trim_end().to_owned())
}

/// The folders of a workspace's packages, each with a slash at its end.
fn workspace_packages<'a>(project: &'a Project, manifest: &Value) -> Vec<&'a str> {
    let pnpm_file = project.read("pnpm-workspace.yaml");
    let mut globs = pnpm_globs(&pnpm_file);
    let listed =
        manifest["workspaces"].as_array().or(manifest["workspaces"]["packages"].as_array());
    globs.extend(listed.into_iter().flatten().filter_map(Value::as_str));

    let mut folders = Vec::new();
    for path in &project.files {
        let Some(prefix) = path.strip_suffix("package.json") else { continue };
        let mut is_member = false;
        for glob in &globs {
            let folder = glob.trim_start_matches('!').trim_end_matches('/');
            let pattern = format!("{folder}/package.json").parse::<PathPattern>();
            if pattern.is_ok_and(|pattern| pattern.covers(path)) {
                is_member = !glob.starts_with('!');
            }
        }
        if is_member && prefix.ends_with('/') {
            folders.push(prefix);
        }
    }
    folders
}

/// The items of the list `packages` in `pnpm-workspace.yaml`.
fn pnpm_globs(yaml: &str) -> Vec<&str> {
    let mut lines = yaml.lines().skip_while(|line| !line.starts_with("packages:"));
    let on_same_line = lines.next().unwrap_or_default().split(['[', ',', ']']).skip(1);
    let list = lines.take_while(|line| !line.starts_with(char::is_alphabetic));
    let items = on_same_line.chain(list.filter_map(|line| line.trim().strip_prefix('-')));
    let words = items.filter_map(|item| item.split_whitespace().next());
    words.map(|word| word.trim_matches(['"', '\''])).collect()
}

/// The project's package manager, and the arguments with which it installs the dependencies.
fn package_manager(project: &Project, manifest: &Value) -> (&'static str, &'static str) {
    let declared = manifest["packageManager"].as_str().unwrap_or_default();
    if project.has("pnpm-lock.yaml") || declared.starts_with("pnpm@") {
        ("pnpm", "install --no-frozen-lockfile")
    } else if project.has("bun.lock") || project.has("bun.lockb") || declared.starts_with("bun@") {
        ("bun", "install")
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
    // Of several reporters, Mocha takes the last.
    let conflicts = |argument: &String| {
        argument == "--" || (program != "mocha" && argument.starts_with("--reporter"))
    };
    if words[start + 1..].iter().any(conflicts) {
        return None;
    }
    Some(option)
}

/// Whether a word is a wrapper, a wrapper's option or an assignment.
fn precedes_program(word: &str) -> bool {
    WRAPPERS.contains(&word) || word.starts_with('-') || word.contains('=')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_does_no_more_than_run_the_packages_is_replaced() {
        for script in ["pnpm -r test", "pnpm build && turbo run test", "pnpm --filter=./a/* test"] {
            assert!(delegates(script), "{script}");
        }
        for script in ["node -r ./setup.js --test", "jest && pnpm -r test", "vitest", ""] {
            assert!(!delegates(script), "{script}");
        }
    }

    #[test]
    fn an_option_is_added_only_where_it_reaches_the_runner() {
        for script in ["jest", "tsc && cross-env CI=1 jest src", "./node_modules/.bin/jest --ci"] {
            assert_eq!(verbose_option(script), Some("--verbose"), "{script}");
        }
        assert_eq!(verbose_option("nyc --reporter=text mocha -R dot"), Some("--reporter=tap"));
        for script in
            ["jest && eslint .", "jest | tee log", "run-s jest", "vitest --reporter=dot", ""]
        {
            assert_eq!(verbose_option(script), None, "{script}");
        }
        assert_eq!(verbose_option("sh -c 'tsc && jest'"), None);
        assert_eq!(verbose_option("TITLE='a b' jest"), Some("--verbose"));
    }
}
