//! JUnit XML, in the dialects of the runners that write it.

use indexmap::IndexMap;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::output::without_colours;
use super::{
    Outcome, Results, Test, join, node_file, number, reason, split_path, within, without_folders,
};

#[derive(Default)]
struct Report {
    /// The scope of each suite that is open.
    suites: Vec<String>,
    case: Option<Case>,
    tests: Vec<Test>,
    load_errors: Vec<Test>,
    is_junit: bool,
    is_pytest: bool,
    claims_failures: bool,
    shows_failures: bool,
    has_unnamed_case: bool,
}

#[derive(Default)]
struct Case {
    class: String,
    name: String,
    /// The message and the text of its first failure.
    failure: Option<(String, String)>,
    is_in_failure: bool,
    /// The type and the message of its `skipped` element.
    skip: Option<(String, String)>,
}

/// `None` for XML of some other kind.
pub(super) fn read(xml: &str) -> Option<Results> {
    let mut report = Report::default();
    let is_whole = report.parse(xml).unwrap_or(false);
    if is_whole && !report.is_junit {
        return None;
    }
    let hides_failures = report.claims_failures && !report.shows_failures;
    let stopped_early = !is_whole || hides_failures || report.has_unnamed_case;
    let tests = if report.is_pytest { merge_reports(report.tests) } else { report.tests };
    // Jest reports a file that can't be loaded twice.
    report.load_errors.dedup_by(|one, other| one.name == other.name);
    Some(Results { stopped_early, ..Results::of(tests, report.load_errors) })
}

impl Report {
    /// Returns whether the document has a root, and closes it.
    fn parse(&mut self, xml: &str) -> quick_xml::Result<bool> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let (mut depth, mut has_root) = (0_usize, false);
        loop {
            match reader.read_event()? {
                Event::Start(element) => {
                    (depth, has_root) = (depth + 1, true);
                    self.open(&element);
                }
                Event::End(element) => {
                    depth = depth.saturating_sub(1);
                    self.close(element.local_name().as_ref());
                }
                Event::Text(text) => self.take_text(&text.xml10_content()),
                Event::CData(text) => self.take_text(&text.xml10_content()),
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", name.xml10_content());
                    self.take_text(&unescape(&reference).unwrap_or_default());
                }
                Event::Eof => return Ok(has_root && depth == 0),
                _ => {}
            }
        }
    }

    fn open(&mut self, element: &BytesStart) {
        let get = |key| attribute(element, key);
        match (element.local_name().as_ref(), &mut self.case) {
            ("testsuites", _) => {
                self.is_junit = true;
                self.is_pytest |= get("name") == "pytest tests";
            }
            ("testsuite", _) => {
                let (outer, name) = (self.suites.last().map_or("", String::as_str), get("name"));
                self.suites.push(within(outer, without_folders(&name)));
                self.is_junit = true;
                self.is_pytest |= name == "pytest";
                self.claims_failures |= number(&get("failures")) + number(&get("errors")) > 0;
            }
            ("testcase", _) => {
                let skip = matches!(&*get("status"), "notrun" | "disabled").then(Default::default);
                let (class, name) = (get("classname"), get("name"));
                self.case = Some(Case { class, name, skip, ..Case::default() });
            }
            ("failure" | "error", Some(case)) if case.failure.is_none() => {
                case.failure = Some((get("message"), String::new()));
                (case.is_in_failure, self.shows_failures) = (true, true);
            }
            ("flakyFailure" | "flakyError", _) => self.shows_failures = true,
            ("skipped", Some(case)) => case.skip = Some((get("type"), get("message"))),
            _ => {}
        }
    }

    fn take_text(&mut self, more: &str) {
        if let Some(Case { failure: Some((_, text)), is_in_failure: true, .. }) = &mut self.case {
            text.push_str(more);
        }
    }

    fn close(&mut self, element: &str) {
        if let Some(case) = &mut self.case {
            case.is_in_failure = false;
        }
        if element == "testsuite" {
            self.suites.pop();
        } else if let Some(case) = self.case.take_if(|_| element == "testcase") {
            self.add(&case);
        }
    }

    fn add(&mut self, case: &Case) {
        let (class, name) = (case.class.as_str(), case.name.as_str());
        let outcome = match (&case.skip, &case.failure) {
            // pytest's stand-in for a file that was skipped whole.
            (Some((_, message)), _) if message == "collection skipped" => return,
            (Some((kind, _)), _) if kind == "todo" => Outcome::Skipped,
            (_, Some(_)) => Outcome::Failed,
            (Some(_), None) => Outcome::Skipped,
            (None, None) => Outcome::Passed,
        };
        let why =
            case.failure.as_ref().map(|(message, text)| why(message, text)).unwrap_or_default();
        if let Some(unloaded) = case.unloaded() {
            return self.load_errors.push(Test::load_error(unloaded, &why));
        }
        // pytest leaves one behind for the test that it was interrupted in.
        if name.is_empty() && class.is_empty() {
            self.has_unnamed_case = true;
            return;
        }
        let scope = match class {
            // Jest repeats the name there, and calls the suite after whichever test comes first.
            _ if class == name => "",
            // Node gives every test this class.
            "" | "test" => self.suites.last().map_or("", String::as_str),
            _ => without_folders(class),
        };
        let name = node_file(name).filter(|_| class == "test").unwrap_or(name);
        let (groups, name) = name
            .rsplit_once(" > ")
            .filter(|_| node_file(class).is_some())
            .unwrap_or_else(|| split_path(name));
        self.tests.push(Test::new(&join(scope, groups), name, outcome, &why));
    }
}

impl Case {
    /// The file or class that could not be loaded, if the case only stands in for it.
    fn unloaded(&self) -> Option<&str> {
        let (message, _) = self.failure.as_ref()?;
        match (self.class.as_str(), self.name.as_str()) {
            (_, name) if message == "collection failure" => Some(name),
            ("Test suite failed to run", name) => Some(name),
            ("test", name) => node_file(name),
            (class, "" | "initializationError") => Some(class),
            (class, name) if class == name => node_file(name),
            _ => None,
        }
    }
}

fn why(message: &str, text: &str) -> String {
    let is_vague = matches!(message, "" | "collection failure" | "Failed");
    // A panic's message has only the place. pytest's text has the place as well.
    let text_says_more = message.contains(" panicked at ") || text.contains("\nE  ");
    let text = without_colours(if is_vague || text_says_more { text } else { message });
    reason::of(&text.lines().collect::<Vec<_>>())
}

/// pytest writes a case for each try of a test, and one more for a failed teardown.
fn merge_reports(reports: Vec<Test>) -> Vec<Test> {
    let mut tests: IndexMap<String, Test> = IndexMap::new();
    for report in reports {
        if tests.get(&report.id()).is_none_or(|known| known.outcome != Outcome::Failed) {
            tests.insert(report.id(), report);
        }
    }
    tests.into_values().collect()
}

fn attribute(element: &BytesStart, key: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(key) else { return String::new() };
    found.normalized_value(XmlVersion::Implicit1_0).map(Into::into).unwrap_or_default()
}
