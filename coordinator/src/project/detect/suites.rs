//! Chooses a repository's test suites: one for each language, at its top or in a folder near it.

use std::collections::BTreeSet;

use super::stacks::{STACKS, Stack};
use super::{Commands, Project, make, python};

const MAX_DEPTH: usize = 2;
/// Projects in these folders are the input of tests, or a part of another project's tests.
const UNSEEN_FOLDERS: &str = "fixtures node_modules spec test testdata tests";
/// Projects in these folders are seldom the repository's own, or seldom have tests that must pass.
const SIDE_FOLDERS: &str = "3rdparty android bench benches benchmark benchmarks contrib demo demos \
    deps doc docs example examples extern external fuzz fuzzing ios sample samples scripts \
    subprojects templates third-party third_party tools vendor website";

pub(super) struct Suite {
    /// Its folder, as in [`Project::prefix`].
    pub prefix: String,
    /// `None` for a makefile, and for Python tests with no manifest.
    pub stack: Option<&'static Stack>,
    pub commands: Commands,
}

impl Suite {
    /// Whether the user's own test command needs this suite's set-up.
    pub fn is_needed_by(&self, test: &str, is_first: bool) -> bool {
        let Some(stack) = self.stack else { return true };
        if is_first && self.prefix.is_empty() && stack.has_general_setup {
            return true;
        }
        stack.is_used_by(test) && test.contains(self.prefix.trim_end_matches('/'))
    }
}

#[derive(Default)]
struct Search {
    suites: Vec<Suite>,
    /// Each manifest that is not used, with the reason.
    passed_over: Vec<String>,
    /// The first suite at the top that lacks tests or its program. It is better than none.
    last_resort: Option<(Suite, String)>,
}

/// Returns the suites, and a phrase for each manifest that was passed over.
pub(super) fn find(top: &Project) -> (Vec<Suite>, Vec<String>) {
    let mut search = Search::default();
    search.look_in(top, None);

    let mut why_no_subfolders = None;
    if let (Some(file), Some(test)) = (make::file_name(top), make::test_command(top)) {
        let has_general_stack = search
            .last_resort
            .as_ref()
            .is_some_and(|(suite, _)| suite.stack.is_some_and(|stack| stack.has_general_setup));
        if search.suites.is_empty() && !has_general_stack {
            let setup = python::commands(top).and_then(|python| python.setup);
            let commands = Commands { program: "make", setup, test, replaces: None };
            search.suites.push(Suite { prefix: String::new(), stack: None, commands });
            why_no_subfolders = Some("make may run it already");
        } else {
            search.passed_over.push(format!("{file} (its rule may not name each test)"));
        }
    }
    for folder in folders_with_manifests(top) {
        let is_side_folder = folder.split('/').any(|name| is_one_of(name, SIDE_FOLDERS));
        let why_not =
            if is_side_folder { Some("for its folder's name") } else { why_no_subfolders };
        search.look_in(&top.subfolder(folder), why_not);
    }

    if search.suites.is_empty()
        && let Some((suite, phrase)) = search.last_resort.take()
    {
        search.passed_over.retain(|other| *other != phrase);
        search.suites.push(suite);
    }
    search.look_for_loose_python_tests(top);
    (search.suites, search.passed_over)
}

impl Search {
    /// Python tests need no manifest. They are the suite at the top if there is no other there.
    fn look_for_loose_python_tests(&mut self, top: &Project) {
        let is_python = |suite: &Suite| suite.stack.is_none_or(|stack| stack.language == "Python");
        let is_loose = |path: &&String| {
            let mut suites =
                self.suites.iter().filter(|suite| !suite.prefix.is_empty() || is_python(suite));
            python::is_test_file(path) && !suites.any(|suite| path.starts_with(&suite.prefix))
        };
        let Some(path) = top.files.iter().find(is_loose) else { return };
        if self.suites.iter().any(|suite| suite.prefix.is_empty() || is_python(suite)) {
            self.passed_over.push(format!("{path} (no Python manifest is beside it)"));
        } else if let Some(commands) = python::commands(top) {
            self.suites.insert(0, Suite { prefix: String::new(), stack: None, commands });
        }
    }

    /// With `why_not`, whatever is found in the folder is passed over for that reason.
    fn look_in(&mut self, project: &Project, why_not: Option<&str>) {
        for stack in STACKS {
            let Some(manifest) = stack.manifests.iter().find(|name| project.has(name)) else {
                continue;
            };
            let same_language = self.suites.iter().find(|suite| {
                suite.stack.is_some_and(|other| other.language == stack.language)
                    && project.prefix.starts_with(&suite.prefix)
            });
            // A manifest below another of its language is a part of that project.
            if same_language.is_some_and(|suite| suite.prefix != project.prefix) {
                continue;
            }
            let Some(commands) = (stack.detect)(project) else { continue };
            let has_tests = project.files.iter().any(|path| (stack.is_test)(path));
            let reason = if let Some(suite) = same_language {
                Some(format!("{} runs these tests", suite.commands.program))
            } else if let Some(why_not) = why_not {
                Some(why_not.to_owned())
            } else if !has_tests {
                Some("it has no tests".to_owned())
            } else if project.find_program(commands.program).is_none() {
                Some(format!("{} is not installed", commands.program))
            } else {
                None
            };

            let path = format!("{}{manifest}", project.prefix);
            let suite = Suite { prefix: project.prefix.clone(), stack: Some(stack), commands };
            let Some(reason) = reason else {
                self.passed_over
                    .extend(suite.commands.replaces.map(|what| format!("{path}'s {what}")));
                self.suites.push(suite);
                continue;
            };
            let phrase = format!("{path} ({reason})");
            self.passed_over.push(phrase.clone());
            if project.prefix.is_empty() {
                self.last_resort.get_or_insert((suite, phrase));
            }
        }
    }
}

/// The folders near the top that have some stack's manifest. A folder comes before those in it.
fn folders_with_manifests<'a>(top: &'a Project) -> BTreeSet<&'a str> {
    let mut folders = BTreeSet::new();
    for path in &top.files {
        let Some((folder, file)) = path.rsplit_once('/') else { continue };
        let is_seen = |name: &str| {
            name.starts_with(char::is_alphanumeric) && !is_one_of(name, UNSEEN_FOLDERS)
        };
        if STACKS.iter().any(|stack| stack.manifests.contains(&file))
            && folder.split('/').count() <= MAX_DEPTH
            && folder.split('/').all(is_seen)
        {
            folders.insert(folder);
        }
    }
    folders
}

fn is_one_of(name: &str, names: &str) -> bool {
    names.split(' ').any(|other| other.eq_ignore_ascii_case(name))
}
