//! What a diff did to the user's tests or to a protected file, in one line for model and person.

use askama::Template;

/// One thing that needs a person's approval.
#[derive(Template)]
#[template(source = "{{ path }}: {{ offence }}", ext = "txt")]
pub struct Line<'a> {
    pub path: &'a str,
    pub offence: Offence<'a>,
}

/// For a new project's first work, where only the test command's exit code can be read.
#[derive(Template)]
#[template(path = "protection/no_test_code.md", escape = "none")]
pub struct NoTestCode<'a> {
    pub command: &'a str,
}

/// `code` is the start of the code in question.
#[derive(Template)]
#[template(path = "protection/offences.md", escape = "none")]
pub enum Offence<'a> {
    #[template(block = "changed")]
    Changed { is_test: bool, name: &'a str },
    #[template(block = "removed")]
    Removed { is_test: bool, name: &'a str },
    #[template(block = "file_changed")]
    FileChanged,
    #[template(block = "file_removed")]
    FileRemoved,
    #[template(block = "unreadable")]
    Unreadable,
    #[template(block = "link")]
    Link,
    #[template(block = "rebound")]
    Rebound { name: &'a str },
    #[template(block = "governs")]
    Governs { code: &'a str },
    #[template(block = "protected")]
    Protected,
    #[template(block = "script")]
    Script,
    #[template(block = "rule")]
    Rule { name: String },
    #[template(block = "module")]
    Module { name: &'a str },
}
