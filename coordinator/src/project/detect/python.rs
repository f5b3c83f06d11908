//! Detects a Python project's commands. Each slot gets a virtual environment, unless there is
//! nothing to install.

use std::process::{Command, Stdio};

use pleach_git::{Oid, Repo};
use toml::Value;

use super::{Commands, Project, make};
use crate::Result;

const PYTEST: &str = "python3 -m pytest -v --continue-on-collection-errors";
const PIP_INSTALL: &str = ".venv/bin/python -m pip install --quiet";
const MANIFESTS: [&str; 5] = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"];
/// The usual names of the extras and groups that tests need.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];

/// Words in a manifest which show that an install compiles or generates code.
const BUILD_STEP_SIGNS: &str = "cmdclass ext_modules ext-modules _extensions cffi_modules cython \
    Cython .hooks build.py pdm_build backend-path maturin meson scikit workspace tool.uv.sources";

/// Whether installing the project runs code of its own, which may read any of its files.
pub fn has_build_step(repo: &Repo, commit: &Oid) -> Result<bool> {
    for manifest in MANIFESTS {
        let text = pleach_text::from_output(&repo.load_file(commit, manifest)?.unwrap_or_default());
        if BUILD_STEP_SIGNS.split(' ').any(|sign| text.contains(sign)) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn has_manifest(project: &Project) -> bool {
    MANIFESTS.iter().any(|name| project.has(name))
}

/// A makefile's test rule outranks a mere requirements file, but not a manifest.
pub fn commands_unless_make_runs_them(project: &Project) -> Option<Commands> {
    if !has_manifest(project) && make::test_command(project).is_some() {
        return None;
    }
    commands(project)
}

/// Returns `None` for a project that has neither a Python manifest nor Python tests.
pub fn commands(project: &Project) -> Option<Commands> {
    if test_files(project).is_empty() && !has_manifest(project) {
        return None;
    }
    let dependencies = Dependencies::of(project);
    if !dependencies.has_any
        && let Some(test) = test_without_setup(project, project.given_test)
    {
        return Some(Commands { setup: None, ..Commands::new("python3", "", &test) });
    }
    // Only the virtual environment at the top of a worktree is put on the PATH.
    let test = if project.prefix.is_empty() {
        PYTEST.to_owned()
    } else {
        format!("PATH=\"$PWD/.venv/bin:$PATH\" {PYTEST}")
    };
    if project.has("uv.lock") && project.find_program("uv").is_some() {
        return Some(Commands::new("uv", &dependencies.uv_setup(), &test));
    }
    Some(Commands::new("python3", &dependencies.pip_setup(), &test))
}

/// The test command for a project without dependencies. Returns `None` if pytest must be installed.
fn test_without_setup(project: &Project, given_test: Option<&str>) -> Option<String> {
    // The user's own command will be run, and it does not need pytest.
    if given_test.is_some_and(|test| !test.contains("pytest")) {
        return Some(PYTEST.to_owned());
    }
    let test = if is_pytest_installed(project) {
        PYTEST.to_owned()
    } else if given_test.is_none() {
        unittest_command(project)?
    } else {
        return None;
    };
    // The project is not installed, so Python finds a package in `src/` only through PYTHONPATH.
    let has_src =
        project.files.iter().any(|path| path.starts_with("src/") && path.ends_with(".py"));
    Some(if has_src { format!("PYTHONPATH=src {test}") } else { test })
}

/// What the project's manifests say must be installed.
struct Dependencies {
    /// Whether the project or its tests depend on any package.
    has_any: bool,
    /// Whether pip can install the project itself.
    is_package: bool,
    extras: Vec<&'static str>,
    groups: Vec<&'static str>,
    requirement_files: Vec<String>,
    /// The packages in Poetry's own test groups, which pip can't read.
    poetry_packages: Vec<String>,
}

impl Dependencies {
    fn of(project: &Project) -> Dependencies {
        let pyproject = Pyproject::read(project);
        let setuptools = project.read("setup.py") + &project.read("setup.cfg");

        // Only running setup.py would tell its extras, so ask for all the usual ones: pip just
        // warns of an extra that does not exist.
        let extras = if setuptools.contains("extras_require") {
            TEST_GROUPS.to_vec()
        } else {
            pyproject.test_groups_in("project.optional-dependencies")
        };
        let groups = pyproject.test_groups_in("dependency-groups");
        let requirement_files: Vec<String> =
            project.files.iter().filter(|path| is_requirements_file(path)).cloned().collect();
        let poetry_packages = pyproject.poetry_test_packages();

        let has_any = pyproject.has_runtime_dependencies()
            || setuptools.contains("install_requires")
            || project.has("uv.lock")
            || !extras.is_empty()
            || !groups.is_empty()
            || !requirement_files.is_empty()
            || !poetry_packages.is_empty();
        let is_package = project.has("setup.py")
            || pyproject.get("build-system").is_some()
            || pyproject.get("project").is_some();
        Dependencies { has_any, is_package, extras, groups, requirement_files, poetry_packages }
    }

    fn uv_setup(&self) -> String {
        let mut sync = vec!["uv sync".to_owned()];
        sync.extend(self.extras.iter().map(|extra| format!("--extra {extra}")));
        sync.extend(self.groups.iter().map(|group| format!("--group {group}")));
        format!("{} && uv pip install pytest", sync.join(" "))
    }

    fn pip_setup(&self) -> String {
        let mut install = vec![PIP_INSTALL.to_owned()];
        if self.is_package && self.extras.is_empty() {
            install.push("-e .".to_owned());
        } else if self.is_package {
            install.push(format!("-e '.[{}]'", self.extras.join(",")));
        }
        install.extend(self.groups.iter().map(|group| format!("--group {group}")));
        install.extend(self.requirement_files.iter().map(|file| format!("-r {file}")));
        install.extend_from_slice(&self.poetry_packages);
        install.push("pytest".to_owned());

        let mut steps = vec!["python3 -m venv .venv".to_owned()];
        if !self.groups.is_empty() {
            // An older pip has no `--group`.
            steps.push(format!("{PIP_INSTALL} 'pip>=25.1'"));
        }
        steps.push(install.join(" "));
        steps.join(" && ")
    }
}

/// A parsed `pyproject.toml`. It is empty if the file is missing or not valid.
struct Pyproject(Value);

impl Pyproject {
    fn read(project: &Project) -> Pyproject {
        let table = project.read("pyproject.toml").parse().unwrap_or_else(|_| {
            tracing::debug!("pyproject.toml is not valid TOML");
            toml::Table::new()
        });
        Pyproject(Value::Table(table))
    }

    /// The value at a dotted path such as `tool.poetry`.
    fn get(&self, path: &str) -> Option<&Value> {
        let mut value = &self.0;
        for key in path.split('.') {
            value = value.get(key)?;
        }
        Some(value)
    }

    fn array(&self, path: &str) -> &[Value] {
        match self.get(path) {
            Some(Value::Array(values)) => values,
            _ => &[],
        }
    }

    fn keys(&self, path: &str) -> Vec<String> {
        match self.get(path) {
            Some(Value::Table(table)) => table.keys().cloned().collect(),
            _ => Vec::new(),
        }
    }

    /// The [`TEST_GROUPS`] that are keys of a table.
    fn test_groups_in(&self, table: &str) -> Vec<&'static str> {
        TEST_GROUPS
            .into_iter()
            .filter(|name| self.get(&format!("{table}.{name}")).is_some())
            .collect()
    }

    fn poetry_test_packages(&self) -> Vec<String> {
        let mut packages = Vec::new();
        for group in TEST_GROUPS {
            packages.extend(self.keys(&format!("tool.poetry.group.{group}.dependencies")));
        }
        packages.extend(self.keys("tool.poetry.dev-dependencies"));
        packages.retain(|name| is_simple_name(name));
        packages
    }

    fn has_runtime_dependencies(&self) -> bool {
        !self.array("project.dependencies").is_empty()
            || self.array("project.dynamic").iter().any(|key| key.as_str() == Some("dependencies"))
            || self.keys("tool.poetry.dependencies").iter().any(|name| name != "python")
    }
}

/// Whether a name from the project has only the characters of an ordinary package or folder name.
/// No other name is put into a command.
fn is_simple_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn test_files<'a>(project: &'a Project) -> Vec<&'a str> {
    project.files.iter().map(String::as_str).filter(|path| is_test_file(path)).collect()
}

pub fn is_test_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let Some(stem) = name.strip_suffix(".py") else { return false };
    stem.starts_with("test_") || stem.ends_with("_test")
}

/// Whether a file lists requirements that the tests need: `requirements.txt`, `dev-requirements.txt`
/// and `requirements/test.txt` do, and `docs/requirements.txt` does not.
fn is_requirements_file(path: &str) -> bool {
    let Some(stem) = path.strip_suffix(".txt") else { return false };
    let is_usual = |word| TEST_GROUPS.contains(&word) || word == "requirements" || word == "base";
    stem.contains("requirements") && stem.split(['-', '_', '/']).all(is_usual)
}

fn is_pytest_installed(project: &Project) -> bool {
    let Some(python) = project.find_program("python3") else { return false };
    // This runs outside the sandbox, so it must run none of the project's code: it starts away from
    // the checkout, and looks for pytest without importing it.
    let script = "import importlib.util as u, sys; sys.exit(not u.find_spec('pytest'))";
    let output = Command::new(python)
        .args(["-E", "-c", script])
        .current_dir("/")
        .stdin(Stdio::null())
        .output();
    match output {
        Ok(output) => output.status.success(),
        Err(error) => {
            tracing::debug!(%error, "could not run python3 to look for pytest");
            false
        }
    }
}

/// The unittest command, if all tests use only unittest and one discovery would find them all.
fn unittest_command(project: &Project) -> Option<String> {
    let tests = test_files(project);
    let start = discovery_start(project, tests.first()?);
    if !is_simple_name(start) {
        return None;
    }
    for path in tests {
        let is_discovered = !path.ends_with("_test.py") && discovery_start(project, path) == start;
        let code = project.read(path);
        if !is_discovered || !code.contains("unittest") || code.contains("pytest") {
            return None;
        }
    }
    Some(format!("python3 -m unittest discover -v -s {start}"))
}

/// The folder from which unittest's discovery finds a test file. Discovery enters only packages, so
/// this is the nearest folder above the file that is not a package.
fn discovery_start<'a>(project: &Project, test_file: &'a str) -> &'a str {
    let mut path = test_file;
    while let Some((folder, _)) = path.rsplit_once('/') {
        if !project.has(&format!("{folder}/__init__.py")) {
            return folder;
        }
        path = folder;
    }
    "."
}

#[cfg(test)]
mod tests {
    use pleach_git::Repo;

    use super::*;

    /// Calls `inspect` on a project in which every file has the same content.
    fn with_files<T>(files: &[&str], content: &str, inspect: impl Fn(&Project) -> T) -> T {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            let path = dir.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        let repo = Repo::create(dir.path(), "main", "Start").unwrap();
        let commit = repo.head().unwrap().unwrap();
        inspect(&Project {
            files: repo.files(&commit).unwrap(),
            repo: &repo,
            commit: &commit,
            prefix: String::new(),
            given_test: None,
        })
    }

    #[test]
    fn set_up_installs_what_the_tests_need_and_no_more() {
        let manifest = "project.optional-dependencies = { test = ['a'], docs = ['b'] }
            dependency-groups.dev = ['c']";
        let files = ["pyproject.toml", "requirements/test.txt", "docs/requirements.txt"];
        let setup = with_files(&files, manifest, |project| commands(project)?.setup).unwrap();
        let wanted = "-e '.[test]' --group dev -r requirements/test.txt pytest";
        assert!(setup.ends_with(wanted), "{setup}");
    }

    #[test]
    fn unittest_is_chosen_only_where_it_would_find_every_test() {
        let start = |files: &[&str]| {
            let command = with_files(files, "import unittest", unittest_command);
            Some(command?.rsplit(' ').next()?.to_owned())
        };
        assert_eq!(start(&["tests/test_a.py"]).unwrap(), "tests");
        assert_eq!(start(&["tests/test_a.py", "tests/__init__.py", "test_b.py"]).unwrap(), ".");
        assert_eq!(start(&["tests/test_a.py", "test_b.py"]), None);
    }
}
