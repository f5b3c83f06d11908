//! Reads the Test Anything Protocol, one stream at a time.
//!
//! In TAP's terms, a test point is a line such as `ok 1 - adds`, and a plan is a line such as `1..3`.

use super::names::{nested_scope, script_file_name};
use super::output::{Format, Lines, Section};
use super::parse::{captures, parse_count};
use super::{Outcome, Results, Test, reason};

pub(super) const FORMAT: Format =
    Format { markers: &["TAP version 1", "1..", "ok 1"], starts_section, read_section };

/// The spaces by which each level of subtests is indented.
const INDENT: usize = 4;
const MAX_DEPTH: usize = 32;

/// How many lines after a test point are searched for its comments.
const MAX_COMMENT_LINES: usize = 20;

/// The tests at one depth: those of the stream itself, or the subtests of one test.
#[derive(Default)]
struct Level {
    /// The number of test points that the plan promises.
    planned: Option<usize>,
    points: usize,
    is_numbered: bool,
    tests: Vec<Test>,
}

#[derive(Default)]
struct Stream<'a> {
    has_version: bool,
    top: Level,
    /// The subtests that wait for their parent's test point, which comes after theirs.
    nested: Vec<Level>,
    load_errors: Vec<Test>,
    /// The comments since the last test point. Node puts a crashed file's output there.
    comments: Vec<&'a str>,
    stopped_early: bool,
}

struct TestPoint<'a> {
    is_ok: bool,
    /// Empty if the point has no number.
    number: &'a str,
    description: &'a str,
}

fn starts_section(lines: &Lines) -> bool {
    let Some(line) = lines.peek() else { return false };
    is_version(line)
        || parse_plan(line).is_some()
        || parse_point(line).is_some()
        || line.starts_with("# Subtest: ")
}

fn read_section(lines: &mut Lines) -> Section {
    let has_version = lines.peek().is_some_and(is_version);
    if has_version {
        lines.next();
    }
    let mut stream = Stream { has_version, ..Stream::default() };
    while !stream.ends_before(lines) {
        let Some(line) = lines.next() else { break };
        let text = line.trim_start_matches(' ');
        if text.starts_with("Bail out!") {
            stream.stopped_early = true;
            break;
        }
        if let Some(comment) = text.strip_prefix('#') {
            stream.comments.push(comment);
            continue;
        }

        let indent = line.len() - text.len();
        let depth = indent / INDENT;
        if !indent.is_multiple_of(INDENT) || depth > MAX_DEPTH {
            continue;
        }
        if let Some(point) = parse_point(text) {
            let diagnostics = read_diagnostics(lines, indent);
            stream.add_point(depth, &point, &diagnostics);
        } else if let Some(count) = parse_plan(text) {
            stream.level(depth).planned = Some(count);
            // A plan that follows the test points ends the stream.
            if depth == 0 && stream.top.points > 0 {
                break;
            }
        }
    }
    stream.finish()
}

impl Stream<'_> {
    /// Whether the next line belongs to another stream or another runner, or there is none.
    fn ends_before(&self, lines: &Lines) -> bool {
        let [line, rest @ ..] = lines.remaining() else { return true };
        let Level { planned, points, .. } = self.top;
        if let Some(count) = parse_plan(line) {
            let is_before_a_point = rest.first().is_some_and(|next| parse_point(next).is_some());
            let opens_next_stream =
                !self.has_version && points > 0 && points != count && is_before_a_point;
            return planned.is_some() || opens_next_stream;
        }
        if let Some(point) = parse_point(line) {
            let restarts_numbering = points > 0 && point.number == "1";
            let exceeds_plan = planned == Some(points) && point.number.is_empty();
            return restarts_numbering || exceeds_plan;
        }
        !line.starts_with('#') && lines.at_section_start()
    }

    /// The level at a depth, which is opened if need be.
    fn level(&mut self, depth: usize) -> &mut Level {
        if depth == 0 {
            return &mut self.top;
        }
        if self.nested.len() < depth {
            self.nested.resize_with(depth, Level::default);
        }
        &mut self.nested[depth - 1]
    }

    fn add_point(&mut self, depth: usize, point: &TestPoint, diagnostics: &[&str]) {
        // Among numbered points, a bare "ok" is something that a test printed.
        if self.level(depth).is_numbered && point.number.is_empty() {
            return;
        }
        let (description, outcome) = point.description_and_outcome();
        let script = script_file_name(&description);
        let name = match script {
            Some(script) => script,
            None if description.is_empty() => "(unnamed)",
            None => &description,
        };
        let mut tests = self.close_subtests(depth, name, outcome);

        // Node also prints a point for a suite and for a file that crashed. Its YAML says which.
        let has_key = |key: &str| diagnostics.iter().any(|line| line.trim_start().starts_with(key));
        let has_failed = outcome == Outcome::Failed;
        if has_failed && script.is_some() && has_key("exitCode:") {
            let reason = reason::summarize_first_error(&self.comments);
            self.load_errors.push(Test::load_error(name, &reason));
        } else if !has_key("type: 'suite'") {
            tests.push(Test::new("", name, outcome, &failure_reason(diagnostics)));
        } else if has_failed && !has_key("failureType: 'subtestsFailed'") {
            self.load_errors.push(Test::load_error(name, &failure_reason(diagnostics)));
        }
        self.comments.clear();

        let level = self.level(depth);
        level.points += 1;
        level.is_numbered |= point.number == "1";
        level.tests.append(&mut tests);
    }

    /// Closes the levels below `depth`, and returns their tests with `parent` added to each scope.
    fn close_subtests(&mut self, depth: usize, parent: &str, parent_outcome: Outcome) -> Vec<Test> {
        let mut tests = Vec::new();
        for level in self.nested.split_off(depth) {
            let misses_plan = level.planned.is_some_and(|planned| planned != level.points);
            if misses_plan && parent_outcome != Outcome::Skipped {
                self.stopped_early = true;
            }
            for test in level.tests {
                let scope = nested_scope(parent, &test.scope);
                tests.push(Test::new(&scope, &test.name, test.outcome, &test.reason));
            }
        }
        tests
    }

    fn finish(self) -> Section {
        let Level { planned, points, is_numbered, mut tests } = self.top;
        let has_credible_plan = planned.is_some_and(|planned| planned == 0 || points > 0);
        if !self.has_version && !is_numbered && !has_credible_plan {
            return Section::NotResults;
        }
        let is_incomplete = match planned {
            Some(planned) => planned != points,
            // Only a real TAP stream must have a plan: scripts that imitate one seldom print it.
            None => self.has_version,
        };
        for level in self.nested {
            tests.extend(level.tests);
        }
        let stopped_early = self.stopped_early || is_incomplete;
        Section::Counted(Results { stopped_early, ..Results::from_tests(tests, self.load_errors) })
    }
}

impl TestPoint<'_> {
    /// The description loses its directive (`# SKIP`, `# TODO` or `# time=`), its time and its escapes.
    fn description_and_outcome(&self) -> (String, Outcome) {
        let mut description = self.description;
        let mut outcome = if self.is_ok { Outcome::Passed } else { Outcome::Failed };
        if let Some(directive) = pattern!(r"(?:^|\s)#\s*((?i-u:skip|todo)|time=)").find(description)
        {
            description = &description[..directive.start()];
            if !directive.as_str().ends_with("time=") {
                outcome = Outcome::Skipped;
            }
        }
        let time = pattern!(r" (in \d+(ms|sec)|\([\d.]+m?s\))$");
        let description = time.replace(description.trim(), "");
        (description.replace(r"\#", "#").replace(r"\\", r"\"), outcome)
    }
}

/// Returns the YAML block or the comments that follow a test point. Only a YAML block is consumed.
fn read_diagnostics<'a>(lines: &mut Lines<'a>, point_indent: usize) -> Vec<&'a str> {
    if let Some(opening) = lines.peek()
        && opening.starts_with(' ')
        && opening.trim() == "---"
    {
        lines.next();
        let closing = opening.replace('-', ".");
        let block = lines.consume_while(|line| {
            let text = line.trim_start();
            let indent = line.len() - text.len();
            line != closing && (text.is_empty() || indent > point_indent)
        });
        return block.to_vec();
    }
    let following = lines.remaining().iter().take(MAX_COMMENT_LINES);
    following
        .skip_while(|line| line.is_empty())
        .take_while(|line| line.trim_start().starts_with('#') && !line.contains("# Subtest"))
        .map(|line| line.trim_start_matches([' ', '#']))
        .collect()
}

/// Summarizes the message in a YAML block, or else all the diagnostics.
fn failure_reason(diagnostics: &[&str]) -> String {
    if let Some(message) = yaml_message(diagnostics) {
        return reason::summarize(&message);
    }
    // Perl gives the location before the values, where its "at " would look like a stack trace.
    let lines: Vec<&str> =
        diagnostics.iter().map(|line| line.trim().trim_start_matches("at ")).collect();
    reason::summarize(&lines)
}

/// The lines of the value of the first `error` or `message` key.
fn yaml_message<'a>(block: &[&'a str]) -> Option<Vec<&'a str>> {
    let key = pattern!(r"^( +)(?:error|message): (?:[|>][-+]?$)?(.*)");
    for (index, line) in block.iter().enumerate() {
        let Some([indent, value]) = captures(key, line) else { continue };
        let is_next_key =
            |line: &str| line.strip_prefix(indent).is_some_and(|rest| !rest.starts_with(' '));
        let mut message = vec![value.trim_matches(['\'', '"'])];
        message.extend(block[index + 1..].iter().take_while(|line| !is_next_key(line)));
        return Some(message);
    }
    None
}

fn is_version(line: &str) -> bool {
    matches!(line, "TAP version 13" | "TAP version 14")
}

/// The number in `1..3`.
fn parse_plan(text: &str) -> Option<usize> {
    let [count] = captures(pattern!(r"^(\d+) *(?:#.*)?$"), text.strip_prefix("1..")?)?;
    Some(parse_count(count))
}

fn parse_point(text: &str) -> Option<TestPoint<'_>> {
    let rest = text.trim_start_matches("not ").strip_prefix("ok")?;
    let [number, description] = captures(pattern!(r"^(?: (\d+))?(?: -)?(?: +(.*))?$"), rest)?;
    // `go test` ends a package with "ok", spaces and a tab.
    if description.starts_with('\t') {
        return None;
    }
    Some(TestPoint { is_ok: text.starts_with("ok"), number, description })
}
