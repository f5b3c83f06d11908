//! The Test Anything Protocol, one stream at a time.

use super::output::{Format, Lines, Told};
use super::{Outcome, Results, Test, first_error, groups, node_file, number, reason, within};

pub(super) const FORMAT: Format = Format {
    marks: &["TAP version 1", "1..", "ok 1"],
    begins: |lines| {
        lines.peek().is_some_and(|line| {
            is_version(line)
                || plan(line).is_some()
                || point(line).is_some()
                || line.starts_with("# Subtest: ")
        })
    },
    read,
};

const INDENT: usize = 4;
const DEEPEST: usize = 32;

/// The stream itself, or the subtests of one test, whose own line comes after theirs.
#[derive(Default)]
struct Level {
    plan: Option<usize>,
    points: usize,
    is_numbered: bool,
    tests: Vec<Test>,
}

#[derive(Default)]
struct Stream<'a> {
    has_version: bool,
    top: Level,
    nested: Vec<Level>,
    load_errors: Vec<Test>,
    /// The comments since the last test point. Node puts a crashed file's output there.
    comments: Vec<&'a str>,
    stopped_early: bool,
}

struct Point<'a> {
    is_ok: bool,
    number: &'a str,
    description: &'a str,
}

fn read(lines: &mut Lines) -> Told {
    let mut stream =
        Stream { has_version: lines.peek().is_some_and(is_version), ..Stream::default() };
    if stream.has_version {
        lines.next();
    }
    while let Some(line) = lines.peek().filter(|_| !stream.ends_before(lines)) {
        lines.next();
        let text = line.trim_start_matches(' ');
        let indent = line.len() - text.len();
        let depth = (indent.is_multiple_of(INDENT) && indent <= INDENT * DEEPEST)
            .then_some(indent / INDENT);
        if text.starts_with("Bail out!") {
            stream.stopped_early = true;
            break;
        } else if let Some((depth, point)) = depth.zip(point(text)) {
            stream.take_point(depth, &point, &diagnostics(lines, indent));
        } else if let Some((depth, count)) = depth.zip(plan(text)) {
            stream.level(depth).plan = Some(count);
            if depth == 0 && stream.top.points > 0 {
                break;
            }
        } else if let Some(comment) = text.strip_prefix('#') {
            stream.comments.push(comment);
        }
    }
    stream.finish()
}

impl Stream<'_> {
    fn ends_before(&self, lines: &Lines) -> bool {
        let [line, rest @ ..] = lines.ahead() else { return true };
        let Level { plan: planned, points, .. } = self.top;
        if let Some(count) = plan(line) {
            let leads = rest.first().and_then(|next| point(next)).is_some();
            planned.is_some() || (points > 0 && points != count && leads && !self.has_version)
        } else if let Some(point) = point(line) {
            (points > 0 && point.number == "1")
                || (planned == Some(points) && point.number.is_empty())
        } else {
            !line.starts_with('#') && lines.at_a_beginning()
        }
    }

    fn level(&mut self, depth: usize) -> &mut Level {
        if self.nested.len() < depth {
            self.nested.resize_with(depth, Level::default);
        }
        depth.checked_sub(1).and_then(|index| self.nested.get_mut(index)).unwrap_or(&mut self.top)
    }

    fn take_point(&mut self, depth: usize, point: &Point, diagnostics: &[&str]) {
        // Among numbered points, a bare "ok" is something that a test printed.
        if self.level(depth).is_numbered && point.number.is_empty() {
            return;
        }
        let (described, directive) = split_directive(point.description);
        let file = node_file(&described);
        let name = file.unwrap_or(if described.is_empty() { "(unnamed)" } else { &described });
        let outcome = match point.is_ok {
            _ if directive.starts_with("skip") || directive.starts_with("todo") => Outcome::Skipped,
            true => Outcome::Passed,
            false => Outcome::Failed,
        };
        let mut tests = Vec::new();
        for inner in self.nested.split_off(depth) {
            self.stopped_early |=
                inner.plan.is_some_and(|plan| plan != inner.points) && outcome != Outcome::Skipped;
            tests.extend(inner.tests.into_iter().map(|test| {
                Test::new(&within(name, &test.scope), &test.name, test.outcome, &test.reason)
            }));
        }
        let has_key = |key: &str| diagnostics.iter().any(|line| line.trim_start().starts_with(key));
        let comments = std::mem::take(&mut self.comments).join("\n");
        if file.is_some() && has_key("exitCode:") && outcome == Outcome::Failed {
            let why = first_error(&comments).unwrap_or_default();
            self.load_errors.push(Test::load_error(name, &reason::of(&[why])));
        } else if !has_key("type: 'suite'") {
            tests.push(Test::new("", name, outcome, &why(diagnostics)));
        } else if outcome == Outcome::Failed && !has_key("failureType: 'subtestsFailed'") {
            self.load_errors.push(Test::load_error(name, &why(diagnostics)));
        }
        let level = self.level(depth);
        level.points += 1;
        level.is_numbered |= point.number == "1";
        level.tests.append(&mut tests);
    }

    fn finish(self) -> Told {
        let Level { plan, points, is_numbered, mut tests } = self.top;
        let is_sure =
            self.has_version || is_numbered || plan.is_some_and(|plan| plan == 0 || points > 0);
        if !is_sure {
            return Told::Nothing;
        }
        // Scripts that only borrow the look of TAP seldom print a plan.
        let is_short = plan.map_or(self.has_version, |plan| plan != points);
        tests.extend(self.nested.into_iter().flat_map(|level| level.tests));
        let stopped_early = self.stopped_early || is_short;
        Told::Counted(Results { stopped_early, ..Results::of(tests, self.load_errors) })
    }
}

/// Takes the YAML block or the comments that follow a test point.
fn diagnostics<'a>(lines: &mut Lines<'a>, indent: usize) -> Vec<&'a str> {
    if lines.peek().is_some_and(|line| line.starts_with(' ') && line.trim() == "---") {
        let depth = |line: &str| line.len() - line.trim_start().len();
        let end = lines.next().unwrap_or_default().replace('-', ".");
        return lines
            .take_all(|line| line != end && (line.trim().is_empty() || depth(line) > indent));
    }
    let is_comment =
        |line: &&&str| line.trim_start().starts_with('#') && !line.contains("# Subtest");
    let comments =
        lines.ahead().iter().take(20).skip_while(|line| line.is_empty()).take_while(is_comment);
    comments.map(|line| line.trim_start_matches([' ', '#'])).collect()
}

/// The message in a YAML block, or else the start of the diagnostics.
fn why(diagnostics: &[&str]) -> String {
    let message = diagnostics.iter().enumerate().find_map(|(index, line)| {
        let [indent, value] =
            groups(pattern!(r"^( +)(?:error|message): (?:[|>][-+]?$)?(.*)"), line)?;
        let is_inside =
            |line: &&str| line.strip_prefix(indent).is_none_or(|it| it.starts_with(' '));
        let block = diagnostics.iter().copied().skip(index + 1).take_while(is_inside);
        Some(std::iter::once(value.trim_matches(['\'', '"'])).chain(block).collect::<Vec<_>>())
    });
    // Perl's comments tell the place before they tell the values.
    let whole = || diagnostics.iter().map(|line| line.trim().trim_start_matches("at ")).collect();
    reason::of(&message.unwrap_or_else(whole))
}

/// The description without its escapes, and the directive in lower case.
fn split_directive(text: &str) -> (String, String) {
    let directive = pattern!(r"(?:^|\s)#\s*((?i-u:skip|todo)|time=)");
    let (description, directive) = match directive.find(text) {
        Some(found) => (text.get(..found.start()).unwrap_or_default(), found.as_str()),
        None => (text, ""),
    };
    let description = pattern!(r" (in \d+(ms|sec)|\([\d.]+m?s\))$").replace(description.trim(), "");
    let directive = directive.trim_start_matches(|it: char| !it.is_alphabetic());
    (description.replace(r"\#", "#").replace(r"\\", r"\"), directive.to_lowercase())
}

fn is_version(line: &str) -> bool {
    matches!(line, "TAP version 13" | "TAP version 14")
}

fn plan(text: &str) -> Option<usize> {
    let rest = text.strip_prefix("1..")?;
    groups(pattern!(r"^(\d+) *(?:#.*)?$"), rest).map(|[count]| number(count))
}

fn point(text: &str) -> Option<Point<'_>> {
    let rest = text.trim_start_matches("not ").strip_prefix("ok")?;
    let [number, description] = groups(pattern!(r"^(?: (\d+))?(?: -)?(?: +(.*))?$"), rest)?;
    // `go test` has a tab there.
    let is_ok = text.starts_with("ok");
    (!description.starts_with('\t')).then_some(Point { is_ok, number, description })
}
