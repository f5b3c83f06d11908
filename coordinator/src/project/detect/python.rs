//! Python: a virtual environment in each slot, unless there is nothing to install.

use std::process::{Command, Stdio};

use toml::{Table, Value};

use super::{Commands, Project};

const PYTEST: &str = "python3 -m pytest -v --continue-on-collection-errors";
const MANIFESTS: [&str; 5] = ["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini"];
/// The usual names of the extras and groups that tests need.
const FOR_TESTS: [&str; 4] = ["test", "tests", "testing", "dev"];

pub fn has_manifest(project: &Project) -> bool {
    MANIFESTS.iter().any(|name| project.has(name))
}

pub fn commands(project: &Project, given_test: Option<&str>) -> Option<Commands> {
    let tests: Vec<&String> = project.files.iter().filter(|path| is_test_file(path)).collect();
    if tests.is_empty() && !has_manifest(project) {
        return None;
    }
    let needs = Needs::of(project);
    let installing = || Commands { test: Some(PYTEST.into()), setup: Some(needs.setup(project)) };
    if needs.has_dependencies {
        return Some(installing());
    }
    if given_test.is_some_and(|test| !test.contains("pytest")) {
        return Some(Commands { test: Some(PYTEST.into()), setup: None });
    }
    let test = if has_pytest(project) {
        PYTEST.to_owned()
    } else if let Some(test) = unittest(project, &tests).filter(|_| given_test.is_none()) {
        test
    } else {
        return Some(installing());
    };
    // Nothing is installed, so nothing else would find a package that lies there.
    let is_in_src = |path: &String| path.starts_with("src/") && path.ends_with(".py");
    let path = if project.files.iter().any(is_in_src) { "PYTHONPATH=src " } else { "" };
    Some(Commands { test: Some(format!("{path}{test}")), setup: None })
}

/// What a project's manifests ask for.
struct Needs {
    has_dependencies: bool,
    is_package: bool,
    extras: Vec<&'static str>,
    groups: Vec<&'static str>,
    requirement_files: Vec<String>,
    /// From Poetry's own groups, which pip can't read.
    packages: Vec<String>,
}

impl Needs {
    fn of(project: &Project) -> Needs {
        let manifest = Value::Table(project.read("pyproject.toml").parse().unwrap_or_default());
        let get = |path: &str| path.split('.').try_fold(&manifest, |table, key| table.get(key));
        let list = |path: &str| get(path).and_then(Value::as_array).into_iter().flatten();
        let keys =
            |path: &str| get(path).and_then(Value::as_table).into_iter().flat_map(Table::keys);
        let setuptools = project.read("setup.py") + &project.read("setup.cfg");
        let listed_in = |table: &str| {
            FOR_TESTS.into_iter().filter(|name| get(&format!("{table}.{name}")).is_some()).collect()
        };

        // These can't be read without running them, and pip only warns of an extra that is not there.
        let has_unread_extras = setuptools.contains("extras_require");
        let extras: Vec<_> = match has_unread_extras {
            true => FOR_TESTS.into(),
            false => listed_in("project.optional-dependencies"),
        };
        let groups: Vec<_> = listed_in("dependency-groups");
        let requirement_files: Vec<_> =
            project.files.iter().filter(|path| is_requirements(path)).cloned().collect();
        let poetry = FOR_TESTS.map(|name| format!("tool.poetry.group.{name}.dependencies"));
        let poetry = poetry.iter().map(String::as_str).chain(["tool.poetry.dev-dependencies"]);
        let packages: Vec<_> =
            poetry.flat_map(keys).filter(|name| is_plain(name)).cloned().collect();

        let has_dependencies = list("project.dependencies").next().is_some()
            || list("project.dynamic").any(|key| key.as_str() == Some("dependencies"))
            || keys("tool.poetry.dependencies").any(|name| name != "python")
            || setuptools.contains("install_requires")
            || project.has("uv.lock")
            || extras.len() + groups.len() + requirement_files.len() + packages.len() > 0;
        let is_package = project.has("setup.py")
            || ["build-system", "project"].into_iter().any(|table| get(table).is_some());
        Needs { has_dependencies, is_package, extras, groups, requirement_files, packages }
    }

    fn setup(&self, project: &Project) -> String {
        let groups = flags("--group", &self.groups);
        if project.has("uv.lock") && project.program("uv").is_some() {
            let extras = flags("--extra", &self.extras);
            return format!("uv sync{extras}{groups} && uv pip install pytest");
        }
        let pip = ".venv/bin/python -m pip install --quiet";
        // Only a recent pip knows groups.
        let upgrade = if groups.is_empty() { "" } else { &format!("{pip} 'pip>=25.1' && ") };
        let itself = match (self.is_package, self.extras.join(",")) {
            (false, _) => String::new(),
            (true, extras) if extras.is_empty() => " -e .".to_owned(),
            (true, extras) => format!(" -e '.[{extras}]'"),
        };
        let files = flags("-r", &self.requirement_files);
        let packages: String = self.packages.iter().map(|name| format!(" {name}")).collect();
        format!("python3 -m venv .venv && {upgrade}{pip}{itself}{groups}{files}{packages} pytest")
    }
}

fn flags(flag: &str, values: &[impl std::fmt::Display]) -> String {
    values.iter().map(|value| format!(" {flag} {value}")).collect()
}

/// Needs no quoting in a shell.
fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
}

fn is_test_file(path: &str) -> bool {
    let name = path.rsplit('/').next().and_then(|name| name.strip_suffix(".py"));
    name.is_some_and(|name| name.starts_with("test_") || name.ends_with("_test"))
}

/// Such as `requirements.txt`, `dev-requirements.txt` and `requirements/test.txt`, but not the docs'.
fn is_requirements(path: &str) -> bool {
    let is_usual = |word| FOR_TESTS.contains(&word) || ["requirements", "base"].contains(&word);
    let stem = path.strip_suffix(".txt").filter(|stem| stem.contains("requirements"));
    stem.is_some_and(|stem| stem.split(['-', '_', '/']).all(is_usual))
}

fn has_pytest(project: &Project) -> bool {
    let Some(python) = project.program("python3") else { return false };
    // Away from the checkout, and only looking, so that none of the project's code runs unconfined.
    let script = "import importlib.util as u, sys; sys.exit(not u.find_spec('pytest'))";
    let mut python = Command::new(python);
    python.args(["-E", "-c", script]).current_dir("/").stdin(Stdio::null());
    python.output().is_ok_and(|output| output.status.success())
}

/// The command for tests that use only unittest and lie where its discovery finds them all.
fn unittest(project: &Project, tests: &[&String]) -> Option<String> {
    // Discovery enters packages only, so it starts above the outermost one.
    let start_of = |path: &'_ str| {
        let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
        let mut plain = folders.filter(|folder| !project.has(&format!("{folder}/__init__.py")));
        plain.next().unwrap_or(".").to_owned()
    };
    let start = start_of(tests.first()?);
    let is_found = |path: &&String| {
        let code = project.read(path);
        !path.ends_with("_test.py")
            && start_of(path) == start
            && code.contains("unittest")
            && !code.contains("pytest")
    };
    (is_plain(&start) && tests.iter().all(is_found))
        .then(|| format!("python3 -m unittest discover -v -s {start}"))
}

#[cfg(test)]
mod tests {
    use pleach_git::Repo;

    use super::*;

    fn with_files<T>(files: &[&str], manifest: &str, look: impl Fn(&Project) -> T) -> T {
        let dir = tempfile::tempdir().unwrap();
        for file in files {
            let path = dir.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, manifest).unwrap();
        }
        let repo = Repo::create(dir.path(), "main", "Start").unwrap();
        let commit = repo.head().unwrap().unwrap();
        look(&Project { files: repo.files(&commit).unwrap(), repo: &repo, commit: &commit })
    }

    #[test]
    fn set_up_installs_what_the_tests_need_and_no_more() {
        let manifest = "project.optional-dependencies = { test = ['a'], docs = ['b'] }
            dependency-groups.dev = ['c']";
        let files = ["pyproject.toml", "requirements/test.txt", "docs/requirements.txt"];
        let setup = with_files(&files, manifest, |project| commands(project, None)?.setup).unwrap();
        let wanted = "-e '.[test]' --group dev -r requirements/test.txt pytest";
        assert!(setup.ends_with(wanted), "{setup}");
    }

    #[test]
    fn unittest_is_chosen_only_where_it_would_find_every_test() {
        let start = |files: &[&str]| {
            let command = with_files(files, "import unittest", |project| {
                unittest(project, &Vec::from_iter(project.files.iter().filter(|f| is_test_file(f))))
            });
            Some(command?.rsplit(' ').next()?.to_owned())
        };
        assert_eq!(start(&["tests/test_a.py"]).unwrap(), "tests");
        assert_eq!(start(&["tests/test_a.py", "tests/__init__.py", "test_b.py"]).unwrap(), ".");
        assert_eq!(start(&["tests/test_a.py", "test_b.py"]), None);
    }
}
