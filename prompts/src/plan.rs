//! The text of the tasks that pleach writes itself, and of the reasons that it gives for failed tests.

use askama::Template;

/// The prompt of a checklist item that has a heading above it.
#[derive(Template)]
#[template(path = "plan/tasks.md", block = "item_under_heading", escape = "none")]
pub struct ItemUnderHeading<'a> {
    pub item: &'a str,
    pub heading: &'a str,
}

/// The prompt of a checklist's item, with the text around it. Any part but `item` may be empty.
#[derive(Template)]
#[template(path = "plan/tasks.md", block = "list_item", escape = "none")]
pub struct ListItem<'a> {
    pub item: &'a str,
    pub text_after: &'a str,
    pub headings: &'a str,
    /// The text between those headings and their first items.
    pub intro: &'a str,
    /// The list's file, if `intro` is cut short.
    pub rest_is_in: Option<&'a str>,
}

/// The title of a task that was split from one big failure.
#[derive(Template)]
#[template(path = "plan/tasks.md", block = "failing_units_title", escape = "none")]
pub struct FailingUnitsTitle<'a> {
    pub units: &'a str,
}

/// The reason given for a test that began and has no result.
#[derive(Template)]
#[template(path = "plan/test_reasons.md", block = "test_never_ended", escape = "none")]
pub struct TestNeverEnded;

/// The reason given for a test that was expected to fail, and passed.
#[derive(Template)]
#[template(path = "plan/test_reasons.md", block = "unexpected_success", escape = "none")]
pub struct UnexpectedSuccess;
