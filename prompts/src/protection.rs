//! Messages about a diff that changes the user's tests or a protected file. Models and people read them.

use askama::Template;

/// One line that names a file, and the change to it that needs a person's approval.
#[derive(Template)]
#[template(source = "{{ path }}: {{ offence }}", ext = "txt")]
pub struct Line<'a> {
    pub path: &'a str,
    pub offence: Offence<'a>,
}

/// Asks for a test in a new project's first change, when only the test command's exit code can be read.
#[derive(Template)]
#[template(path = "protection/no_test_code.md", escape = "none")]
pub struct NoTestCode<'a> {
    pub command: &'a str,
}

/// A change that needs a person's approval.
#[derive(Template)]
#[template(path = "protection/offences.md", escape = "none")]
pub enum Offence<'a> {
    /// A test, or code that tests rely on, was edited.
    #[template(block = "changed")]
    Changed { is_test: bool, name: &'a str },
    /// A test, or code that tests rely on, was deleted.
    #[template(block = "removed")]
    Removed { is_test: bool, name: &'a str },
    /// A file that is compared as a whole, such as a fixture, was edited.
    #[template(block = "file_changed")]
    FileChanged,
    /// A file that is compared as a whole was deleted.
    #[template(block = "file_removed")]
    FileRemoved,
    /// A test file no longer parses.
    #[template(block = "unreadable")]
    Unreadable,
    /// A test file became a symbolic link.
    #[template(block = "link")]
    Link,
    /// A name that tests use was shadowed, or is imported from somewhere else.
    #[template(block = "rebound")]
    Rebound { name: &'a str },
    /// New code, such as a hook, affects existing tests. `code` is its first line.
    #[template(block = "governs")]
    Governs { code: &'a str },
    /// The file is `pleach.toml`, or matches `gate.protect`.
    #[template(block = "protected")]
    Protected,
    /// The file is a script that the test command runs.
    #[template(block = "scorer")]
    Scorer,
    #[template(block = "script")]
    Script,
    /// The file is one of the user's CI workflows.
    #[template(block = "workflow")]
    Workflow,
    /// A make rule, make variable or npm script that the test command uses was changed.
    #[template(block = "rule")]
    Rule { name: String },
    /// A new file would shadow the module in the test command's `python -m NAME`.
    #[template(block = "module")]
    Module { name: &'a str },
}
