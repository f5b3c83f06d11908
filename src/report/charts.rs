//! The charts that have time along them: the timeline, tests passing and spend.

use pleach_coordinator::amount::{Count, Dollars};

use super::drawing::{Area, Drawing, FULL_WIDTH};
use super::history::{History, Kind, Lane, Stint};
use crate::screens::span;

const HALF_WIDTH: f64 = 471.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = 20.0;
const BOTTOM: f64 = 24.0;

/// In seconds: the distances between the marks on an axis of time, below a day.
const ROUND_TIMES: [u64; 15] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200];

pub fn timeline(history: &History) -> Option<Drawing> {
    let lanes = Some(history.lanes.len() as f64).filter(|lanes| *lanes > 0.0)?;
    let pitch = (560.0 / lanes).floor().clamp(3.0, 28.0);
    let mut drawing = Drawing::new("Timeline", FULL_WIDTH, lanes * pitch + BOTTOM + 4.0);
    let x_of = time_axis(&mut drawing, history.length, 10);
    let (mut workers, mut gates, mut free_from) = (0, 0, 0.0);
    for (row, (lane, stints)) in history.lanes.iter().enumerate() {
        let (word, count) = match lane {
            Lane::Worker(_) => ("worker", &mut workers),
            Lane::Gate(_) => ("gate", &mut gates),
        };
        *count += 1;
        let (y, height) = (row as f64 * pitch + 4.0, (pitch * 0.8).round());
        // Thin lanes can't all be named. The first gate always is, in place of the name above it.
        if y >= free_from || *count == 1 {
            drawing.labels.pop_if(|_| y < free_from);
            drawing.label("left", LEFT - 6.0, y + height / 2.0, format!("{word} {count}"));
            free_from = y + if pitch < 14.0 { 32.0 } else { pitch };
        }
        for stint in stints {
            let x = x_of(stint.from);
            let area = Area { x, y, width: (x_of(stint.to) - x - 0.5).max(1.0), height };
            drawing.block(look(stint.kind).0, area, &stint.name, &tip(stint));
        }
    }
    use Kind::*;
    drawing.explain([Planning, Agent, Tests, Review, TurnedDown].map(look));
    Some(drawing)
}

/// The class of a kind of stint, and its meaning.
fn look(kind: Kind) -> (&'static str, &'static str) {
    match kind {
        Kind::Planning => ("planning", "planning"),
        Kind::Agent => ("working", "agent at work"),
        Kind::Tests => ("landed", "testing"),
        Kind::Review => ("held", "review"),
        Kind::TurnedDown => ("failed", "turned down"),
    }
}

fn tip(Stint { name, kind, from, to, others }: &Stint) -> String {
    let more = if *others > 0 { format!(", and {others} more") } else { String::new() };
    format!("{name}: {}{more}, {}", look(*kind).1, span(*from, *to))
}

pub fn passing(history: &History) -> Option<Drawing> {
    let points: Vec<_> = history.passing.iter().map(|(at, count)| (*at, *count as f64)).collect();
    curve("Tests passing", ["tests under", "tests curve"], history.length, &points, 1.0, count)
}

/// In dollars where there are prices, and else in tokens.
pub fn spend(history: &History) -> Option<Drawing> {
    let (length, classes) = (history.length, ["spend under", "spend curve"]);
    let points = history.spend.iter();
    if history.spend.last()?.1.usd().is_some_and(|usd| usd > 0.0) {
        let points: Vec<_> = points.map(|(at, spend)| (*at, spend.usd().unwrap_or(0.0))).collect();
        curve("Spend", classes, length, &points, 0.0001, |usd| Dollars(usd).to_string())
    } else {
        let points: Vec<_> = points.map(|(at, spend)| (*at, spend.tokens.total() as f64)).collect();
        curve("Tokens spent", classes, length, &points, 1.0, count)
    }
}

fn count(value: f64) -> String {
    Count(value as u64).to_string()
}

/// A value that holds until it next changes. `unit` is the least step that `show` can tell apart.
fn curve(
    title: &str,
    [under, line]: [&'static str; 2],
    length: u64,
    points: &[(u64, f64)],
    unit: f64,
    show: fn(f64) -> String,
) -> Option<Drawing> {
    let highest = points.iter().map(|point| point.1).reduce(f64::max).filter(|top| *top > 0.0)?;
    let step = round_step((highest / 4.0).max(unit));
    let marks = (highest / step).ceil();
    let mut drawing = Drawing::new(title, HALF_WIDTH, 200.0);
    let (floor, end) = (drawing.height - BOTTOM, drawing.width - RIGHT);
    let y_of = |value: f64| floor - (floor - 8.0) * value / (marks * step);
    for value in (0..=marks as u32).map(|mark| f64::from(mark) * step) {
        drawing.path("grid", format!("M{LEFT} {:.1}H{end}", y_of(value)));
        drawing.label("left", LEFT - 6.0, y_of(value), show(value));
    }
    let x_of = time_axis(&mut drawing, length, 5);
    let (start, first) = points.first().map(|(at, value)| (x_of(*at), y_of(*value)))?;
    let steps = points.iter().map(|(at, value)| format!("H{:.1}V{:.1}", x_of(*at), y_of(*value)));
    let steps = format!("M{start:.1} {first:.1}{}H{end}", steps.collect::<String>());
    drawing.path(under, format!("{steps}V{floor}H{start:.1}Z"));
    drawing.path(line, steps);
    Some(drawing)
}

/// The first of 1, 2, 5, 10, 20 and so on, and their tenths, that is no less than `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= least).unwrap_or(10.0) * power
}

/// Draws the marks of time, and returns where each instant lies.
fn time_axis(drawing: &mut Drawing, length: u64, most_marks: u64) -> impl Fn(u64) -> f64 + use<> {
    let (room, floor) = (drawing.width - LEFT - RIGHT, drawing.height - BOTTOM);
    let x_of = move |at: u64| LEFT + room * at as f64 / length as f64;
    let least = length.div_ceil(1000 * most_marks);
    let round = ROUND_TIMES.into_iter().find(|seconds| *seconds >= least);
    let step = round.unwrap_or(least.next_multiple_of(86_400)) * 1000;
    for at in (0..=length / step).map(|mark| mark * step) {
        drawing.path("grid", format!("M{:.1} 2V{floor}", x_of(at)));
        let time = span(0, at).to_string();
        let zeros = ["00s", "00m", "00h"].iter().find_map(|zeros| time.strip_suffix(zeros));
        drawing.label("below", x_of(at), floor + 14.0, zeros.unwrap_or(&time));
    }
    x_of
}
