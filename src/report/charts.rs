//! Draws the charts that have a time axis: the timeline, the passing tests, the spend and the score.

use pleach_coordinator::amount::{Count, Dollars, Figure};
use pleach_coordinator::core::RunState;

use super::drawing::{Area, Drawing, FULL_WIDTH};
use super::history::{Activity, History, Interval, Lane};
use crate::screens::elapsed;

const HALF_WIDTH: f64 = 471.0;
const CURVE_HEIGHT: f64 = 200.0;
const SCORE_HEIGHT: f64 = 260.0;
const MARK_SIZE: f64 = 10.0;
const LEFT_MARGIN: f64 = 68.0;
const RIGHT_MARGIN: f64 = 20.0;
const BOTTOM_MARGIN: f64 = 24.0;
const CURVE_TOP_MARGIN: f64 = 8.0;
const TIMELINE_TOP_MARGIN: f64 = 4.0;
/// Where the labels of the vertical axis end.
const AXIS_LABEL_X: f64 = LEFT_MARGIN - 6.0;

/// The lanes of the timeline share this height, within the limits for one lane.
const ALL_LANES_HEIGHT: f64 = 560.0;
const MIN_LANE_HEIGHT: f64 = 3.0;
const MAX_LANE_HEIGHT: f64 = 28.0;
/// Lanes below this height can't all have labels, so their labels are spaced out.
const MIN_LABELLED_LANE_HEIGHT: f64 = 14.0;
const SPARSE_LABEL_SPACING: f64 = 32.0;

/// The round distances between the ticks of a time axis, in seconds. Longer ones are whole days.
const TICK_SECONDS: [u64; 15] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200];
const SECONDS_PER_DAY: u64 = 86_400;

/// Draws one lane for each slot, with a block for each interval of work.
pub fn timeline(history: &History) -> Option<Drawing> {
    if history.lanes.is_empty() {
        return None;
    }
    let lane_count = history.lanes.len() as f64;
    let lane_height =
        (ALL_LANES_HEIGHT / lane_count).floor().clamp(MIN_LANE_HEIGHT, MAX_LANE_HEIGHT);
    let block_height = (lane_height * 0.8).round();
    let label_spacing =
        if lane_height < MIN_LABELLED_LANE_HEIGHT { SPARSE_LABEL_SPACING } else { lane_height };
    let height = lane_count * lane_height + BOTTOM_MARGIN + TIMELINE_TOP_MARGIN;
    let mut drawing = Drawing::new("Timeline", FULL_WIDTH, height);
    let axis = TimeAxis::new(&drawing, history.duration);
    axis.draw(&mut drawing, 10);

    let worker_lanes = history.lanes.keys().filter(|lane| matches!(lane, Lane::Worker(_))).count();
    let mut next_label_y = 0.0;
    for (row, (lane, intervals)) in history.lanes.iter().enumerate() {
        let y = row as f64 * lane_height + TIMELINE_TOP_MARGIN;
        let (kind, number) = match lane {
            Lane::Worker(_) => ("worker", row + 1),
            Lane::Gate(_) => ("gate", row + 1 - worker_lanes),
        };
        let has_room = y >= next_label_y;
        // The first gate always has a label. Without room, it replaces the label above it.
        if has_room || number == 1 {
            if !has_room {
                drawing.labels.pop();
            }
            let label = format!("{kind} {number}");
            drawing.add_label("left", AXIS_LABEL_X, y + block_height / 2.0, label);
            next_label_y = y + label_spacing;
        }
        for interval in intervals {
            let x = axis.x(interval.start);
            let width = (axis.x(interval.end) - x - 0.5).max(1.0);
            let area = Area { x, y, width, height: block_height };
            let (class, _) = class_and_meaning(interval.activity);
            drawing.add_block(class, area, &interval.name, &tooltip(interval));
        }
    }
    use Activity::{Agent, Failed, Planning, Review, Tests};
    drawing.set_legend([Planning, Agent, Tests, Review, Failed].map(class_and_meaning));
    Some(drawing)
}

/// The CSS class of an activity, and its text in the legend.
fn class_and_meaning(activity: Activity) -> (&'static str, &'static str) {
    match activity {
        Activity::Planning => ("planning", "planning"),
        Activity::Agent => ("working", "agent at work"),
        Activity::Tests => ("landed", "testing"),
        Activity::Review => ("held", "review"),
        Activity::Failed => ("failed", "turned down"),
    }
}

fn tooltip(interval: &Interval) -> String {
    let (_, meaning) = class_and_meaning(interval.activity);
    let mut text = format!("{}: {meaning}", interval.name);
    if interval.merged > 0 {
        text += &format!(", and {} more", interval.merged);
    }
    format!("{text}, {}", elapsed(interval.start, interval.end))
}

pub fn passing_tests(history: &History) -> Option<Drawing> {
    let chart = StepChart {
        title: "Tests passing",
        fill_class: "tests under",
        line_class: "tests curve",
        unit: Unit::Count,
        points: history.passing.iter().map(|(at, count)| (*at, *count as f64)).collect(),
    };
    chart.draw(history.duration)
}

/// Draws the spend in dollars if prices are known, and otherwise in tokens.
pub fn spend(history: &History) -> Option<Drawing> {
    let (_, total) = history.spend.last()?;
    let has_prices = total.usd().is_some_and(|usd| usd > 0.0);
    let mut points = Vec::new();
    for (at, spend) in &history.spend {
        let value =
            if has_prices { spend.usd().unwrap_or(0.0) } else { spend.tokens.total() as f64 };
        points.push((*at, value));
    }
    let chart = StepChart {
        title: if has_prices { "Spend" } else { "Tokens spent" },
        fill_class: "spend under",
        line_class: "spend curve",
        unit: if has_prices { Unit::Dollars } else { Unit::Count },
        points,
    };
    chart.draw(history.duration)
}

/// Draws the target's score as a line, and each try as a mark. The axis spans only the values seen.
pub fn score(state: &RunState, history: &History) -> Option<Drawing> {
    let start = state.scores.start?;
    let mut tries: Vec<_> =
        state.board.tasks().flat_map(|task| task.tries.iter().map(move |it| (task, it))).collect();
    tries.sort_by_key(|(_, it)| it.at);
    let values = tries.iter().map(|(_, it)| it.measurement.after).chain([start]);
    let (min, max) = (values.clone().fold(start, f64::min), values.fold(start, f64::max));
    let step = round_up_step(
        ((max - min) / 4.0).max(max.abs().max(min.abs()) / 1000.0).max(f64::MIN_POSITIVE),
    );
    let low = ((min / step).ceil() - 1.0) * step;
    let ticks = ((max - low) / step).floor() + 1.0;
    if !ticks.is_finite() {
        return None;
    }

    let mut drawing = Drawing::new("Score", FULL_WIDTH, SCORE_HEIGHT);
    let bottom = drawing.height - BOTTOM_MARGIN;
    let right = drawing.width - RIGHT_MARGIN;
    let y_of = |value: f64| bottom - (bottom - CURVE_TOP_MARGIN) * (value - low) / (ticks * step);
    for tick in 0..=ticks as u32 {
        let value = low + f64::from(tick) * step;
        drawing.add_path("grid", format!("M{LEFT_MARGIN} {:.1}H{right}", y_of(value)));
        drawing.add_label("left", AXIS_LABEL_X, y_of(value), Figure(value));
    }
    let axis = TimeAxis::new(&drawing, history.duration);
    axis.draw(&mut drawing, 10);

    let mut line = format!("M{LEFT_MARGIN} {:.1}", y_of(start));
    for (task, it) in tries {
        let x = axis.x(it.at.saturating_sub(state.started_at).min(history.duration));
        let y = y_of(it.measurement.after).round();
        if it.has_landed {
            line += &format!("H{x:.1}V{y}");
        }
        let area = Area {
            x: x - MARK_SIZE / 2.0,
            y: y - MARK_SIZE / 2.0,
            width: MARK_SIZE,
            height: MARK_SIZE,
        };
        let class = if it.has_landed { "landed" } else { "failed" };
        drawing.add_block(
            class,
            area,
            &task.spec.id,
            &format!("{}: {}", task.spec.id, it.measurement),
        );
    }
    drawing.add_path("tests curve", format!("{line}H{right}"));
    drawing.set_legend([("landed", "landed"), ("failed", "turned down")]);
    Some(drawing)
}

#[derive(Clone, Copy)]
enum Unit {
    Count,
    Dollars,
}

impl Unit {
    fn format(self, value: f64) -> String {
        match self {
            Unit::Count => Count(value as u64).to_string(),
            Unit::Dollars => Dollars(value).to_string(),
        }
    }

    /// The smallest difference that [`Unit::format`] can show.
    fn resolution(self) -> f64 {
        match self {
            Unit::Count => 1.0,
            Unit::Dollars => 0.0001,
        }
    }
}

/// A chart of a value that stays level from each point to the next.
struct StepChart {
    title: &'static str,
    fill_class: &'static str,
    line_class: &'static str,
    unit: Unit,
    points: Vec<(u64, f64)>,
}

impl StepChart {
    /// Returns `None` if the value is never above zero.
    fn draw(&self, duration: u64) -> Option<Drawing> {
        let (first_at, first_value) = *self.points.first()?;
        let max_value = self.points.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        if max_value <= 0.0 {
            return None;
        }
        let tick_step = round_up_step((max_value / 4.0).max(self.unit.resolution()));
        let ticks = (max_value / tick_step).ceil();
        let mut drawing = Drawing::new(self.title, HALF_WIDTH, CURVE_HEIGHT);
        let bottom = drawing.height - BOTTOM_MARGIN;
        let right = drawing.width - RIGHT_MARGIN;
        let y_of = |value: f64| bottom - (bottom - CURVE_TOP_MARGIN) * value / (ticks * tick_step);

        for tick in 0..=ticks as u32 {
            let value = f64::from(tick) * tick_step;
            drawing.add_path("grid", format!("M{LEFT_MARGIN} {:.1}H{right}", y_of(value)));
            drawing.add_label("left", AXIS_LABEL_X, y_of(value), self.unit.format(value));
        }
        let axis = TimeAxis::new(&drawing, duration);
        axis.draw(&mut drawing, 5);

        let left = axis.x(first_at);
        let mut line = format!("M{left:.1} {:.1}", y_of(first_value));
        for (at, value) in &self.points {
            line += &format!("H{:.1}V{:.1}", axis.x(*at), y_of(*value));
        }
        line += &format!("H{right}");
        drawing.add_path(self.fill_class, format!("{line}V{bottom}H{left:.1}Z"));
        drawing.add_path(self.line_class, line);
        Some(drawing)
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten.
fn round_up_step(step: f64) -> f64 {
    let power = 10f64.powf(step.log10().floor());
    let digit = [1.0, 2.0, 5.0].into_iter().find(|digit| digit * power >= step).unwrap_or(10.0);
    digit * power
}

/// A horizontal axis that spans the run. Times are in milliseconds from its start.
struct TimeAxis {
    width: f64,
    duration: u64,
}

impl TimeAxis {
    fn new(drawing: &Drawing, duration: u64) -> TimeAxis {
        TimeAxis { width: drawing.width - LEFT_MARGIN - RIGHT_MARGIN, duration }
    }

    fn x(&self, at: u64) -> f64 {
        LEFT_MARGIN + self.width * at as f64 / self.duration as f64
    }

    fn draw(&self, drawing: &mut Drawing, max_ticks: u64) {
        let bottom = drawing.height - BOTTOM_MARGIN;
        let min_seconds = self.duration.div_ceil(1000 * max_ticks);
        let seconds = match TICK_SECONDS.into_iter().find(|seconds| *seconds >= min_seconds) {
            Some(seconds) => seconds,
            None => min_seconds.next_multiple_of(SECONDS_PER_DAY),
        };
        let step = seconds * 1000;
        for tick in 0..=self.duration / step {
            let at = tick * step;
            drawing.add_path("grid", format!("M{:.1} 2V{bottom}", self.x(at)));
            drawing.add_label("below", self.x(at), bottom + 14.0, tick_label(at));
        }
    }
}

/// A time without its trailing zero unit: "2h" for "2h00m".
fn tick_label(at: u64) -> String {
    let time = elapsed(0, at).to_string();
    let short = ["00s", "00m", "00h"].iter().find_map(|zeros| time.strip_suffix(zeros));
    short.unwrap_or(&time).to_owned()
}
