//! Reads JUnit XML, in the dialects of the runners that write it.

use indexmap::IndexMap;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::names::{join, nested_scope, script_file_name, split_path, without_folders};
use super::output::without_colours;
use super::parse::parse_count;
use super::{Outcome, Results, Test, reason};

/// The class that Node gives to every test.
const NODE_CLASS: &str = "test";

/// What has been read of one XML file so far.
#[derive(Default)]
struct Report {
    /// The scope of each `testsuite` element that is open.
    open_suites: Vec<String>,
    open_case: Option<TestCase>,
    tests: Vec<Test>,
    load_errors: Vec<Test>,
    is_junit: bool,
    is_pytest: bool,
    /// Whether a suite's attributes count any failures.
    counts_failures: bool,
    /// Whether any element describes a failure.
    shows_failures: bool,
    has_unnamed_case: bool,
}

#[derive(Default)]
struct TestCase {
    class: String,
    name: String,
    /// The case's first `failure` or `error` element.
    failure: Option<FailureElement>,
    skipped: Option<SkippedElement>,
}

struct FailureElement {
    message: String,
    text: String,
    is_open: bool,
}

#[derive(Default)]
struct SkippedElement {
    kind: String,
    message: String,
}

/// Returns `None` for XML of some other kind. A report that can't be read whole has stopped early.
pub(super) fn read(xml: &str) -> Option<Results> {
    let mut report = Report::default();
    let is_complete = report.parse(xml).unwrap_or_else(|error| {
        tracing::debug!(%error, "a JUnit report is not well-formed");
        false
    });
    if is_complete && !report.is_junit {
        return None;
    }
    let hides_failures = report.counts_failures && !report.shows_failures;
    let stopped_early = !is_complete || hides_failures || report.has_unnamed_case;
    let tests = if report.is_pytest { merge_repeated_cases(report.tests) } else { report.tests };
    // Jest reports a file that can't be loaded twice.
    report.load_errors.dedup_by(|one, other| one.name == other.name);
    Some(Results { stopped_early, ..Results::from_tests(tests, report.load_errors) })
}

impl Report {
    /// Reads the document, and returns whether it has a root element that is closed.
    fn parse(&mut self, xml: &str) -> quick_xml::Result<bool> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut depth = 0_usize;
        let mut has_root = false;
        loop {
            match reader.read_event()? {
                Event::Start(element) => {
                    depth += 1;
                    has_root = true;
                    self.open_element(&element);
                }
                Event::End(element) => {
                    depth = depth.saturating_sub(1);
                    self.close_element(element.local_name().as_ref());
                }
                Event::Text(text) => self.add_text(&text.xml10_content()),
                Event::CData(text) => self.add_text(&text.xml10_content()),
                Event::GeneralRef(name) => {
                    // An unknown entity is left out of the text.
                    let reference = format!("&{};", name.xml10_content());
                    self.add_text(&unescape(&reference).unwrap_or_default());
                }
                Event::Eof => return Ok(has_root && depth == 0),
                _ => {}
            }
        }
    }

    fn open_element(&mut self, element: &BytesStart) {
        match element.local_name().as_ref() {
            "testsuites" => {
                self.is_junit = true;
                self.is_pytest |= attribute(element, "name") == "pytest tests";
            }
            "testsuite" => self.open_suite(element),
            "testcase" => self.open_case = Some(TestCase::new(element)),
            "failure" | "error" => {
                if let Some(case) = &mut self.open_case
                    && case.failure.is_none()
                {
                    let message = attribute(element, "message");
                    case.failure =
                        Some(FailureElement { message, text: String::new(), is_open: true });
                    self.shows_failures = true;
                }
            }
            // Surefire counts a test that passed on a retry among the suite's failures.
            "flakyFailure" | "flakyError" => self.shows_failures = true,
            "skipped" => {
                if let Some(case) = &mut self.open_case {
                    case.skipped = Some(SkippedElement {
                        kind: attribute(element, "type"),
                        message: attribute(element, "message"),
                    });
                }
            }
            _ => {}
        }
    }

    fn open_suite(&mut self, element: &BytesStart) {
        let name = attribute(element, "name");
        self.open_suites.push(nested_scope(self.suite_scope(), without_folders(&name)));
        self.is_junit = true;
        self.is_pytest |= name == "pytest";
        let count = |key| parse_count(&attribute(element, key));
        self.counts_failures |= count("failures") + count("errors") > 0;
    }

    fn suite_scope(&self) -> &str {
        self.open_suites.last().map_or("", String::as_str)
    }

    fn open_failure(&mut self) -> Option<&mut FailureElement> {
        let failure = self.open_case.as_mut()?.failure.as_mut()?;
        if failure.is_open { Some(failure) } else { None }
    }

    fn add_text(&mut self, text: &str) {
        if let Some(failure) = self.open_failure() {
            failure.text.push_str(text);
        }
    }

    fn close_element(&mut self, name: &str) {
        if let Some(failure) = self.open_failure() {
            failure.is_open = false;
        }
        if name == "testsuite" {
            self.open_suites.pop();
        } else if name == "testcase"
            && let Some(case) = self.open_case.take()
        {
            self.add_case(&case);
        }
    }

    fn add_case(&mut self, case: &TestCase) {
        // pytest writes a placeholder for a file that was skipped whole.
        if case.skipped.as_ref().is_some_and(|skipped| skipped.message == "collection skipped") {
            return;
        }
        let reason = case.failure.as_ref().map(FailureElement::reason).unwrap_or_default();
        if let Some(name) = case.failed_to_load() {
            self.load_errors.push(Test::load_error(name, &reason));
        } else if case.name.is_empty() && case.class.is_empty() && self.is_pytest {
            // pytest writes an unnamed case for the test in which it was interrupted.
            self.has_unnamed_case = true;
        } else {
            let (scope, name) = case.scope_and_name(self.suite_scope());
            let name = if name.is_empty() { "(unnamed)" } else { name };
            self.tests.push(Test::new(&scope, name, case.outcome(), &reason));
        }
    }
}

impl TestCase {
    fn new(element: &BytesStart) -> TestCase {
        let was_not_run = matches!(attribute(element, "status").as_str(), "notrun" | "disabled");
        TestCase {
            class: attribute(element, "classname"),
            name: attribute(element, "name"),
            failure: None,
            skipped: was_not_run.then(SkippedElement::default),
        }
    }

    fn outcome(&self) -> Outcome {
        match (&self.skipped, &self.failure) {
            // A test that is marked as "todo" is allowed to fail.
            (Some(skipped), _) if skipped.kind == "todo" => Outcome::Skipped,
            (_, Some(_)) => Outcome::Failed,
            (Some(_), None) => Outcome::Skipped,
            (None, None) => Outcome::Passed,
        }
    }

    fn scope_and_name(&self, suite_scope: &str) -> (String, &str) {
        let class = self.class.as_str();
        let mut path = self.name.as_str();
        let scope = if class == path {
            // Jest repeats the name as the class, and calls the suite after whichever test comes first.
            ""
        } else if class.is_empty() || class == NODE_CLASS {
            suite_scope
        } else {
            without_folders(class)
        };
        if class == NODE_CLASS {
            path = script_file_name(path).unwrap_or(path);
        }
        // Vitest gives the script as the class, and `GROUP > TEST` as the name.
        let (groups, name) = match path.rsplit_once(" > ") {
            Some(parts) if script_file_name(class).is_some() => parts,
            _ => split_path(path),
        };
        (join(scope, groups), name)
    }

    /// The file or class that could not be loaded, if this case is only a placeholder for it.
    fn failed_to_load(&self) -> Option<&str> {
        let failure = self.failure.as_ref()?;
        match (self.class.as_str(), self.name.as_str()) {
            // These are the forms of pytest, Jest, Node, Surefire and Vitest, in that order.
            (_, name) if failure.message == "collection failure" => Some(name),
            ("Test suite failed to run", name) => Some(name),
            (NODE_CLASS, name) => script_file_name(name),
            (class, "" | "initializationError") => Some(class),
            (class, name) if class == name => script_file_name(name),
            _ => None,
        }
    }
}

impl FailureElement {
    /// Summarizes the message, or the text where that says more.
    fn reason(&self) -> String {
        let is_vague = matches!(self.message.as_str(), "" | "collection failure" | "Failed");
        // A panic's message has only the location, and pytest's message lacks the location.
        let is_partial = self.message.contains(" panicked at ") || self.text.contains("\nE  ");
        let text = without_colours(if is_vague || is_partial { &self.text } else { &self.message });
        reason::summarize(&text.lines().collect::<Vec<_>>())
    }
}

/// Keeps each test's first failure, or else its last result.
///
/// pytest writes a case for each try of a test, and one more for a failed teardown.
fn merge_repeated_cases(cases: Vec<Test>) -> Vec<Test> {
    let mut tests: IndexMap<String, Test> = IndexMap::new();
    for case in cases {
        let id = case.id();
        let has_failed = tests.get(&id).is_some_and(|test| test.outcome == Outcome::Failed);
        if !has_failed {
            tests.insert(id, case);
        }
    }
    tests.into_values().collect()
}

/// The value of an attribute, which is empty if the attribute is absent or malformed.
fn attribute(element: &BytesStart, key: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(key) else { return String::new() };
    found.normalized_value(XmlVersion::Implicit1_0).map(Into::into).unwrap_or_default()
}
