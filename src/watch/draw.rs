//! Lays the live view out, for a terminal of any size.

use anstyle::Effects;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::view::{Mode, View};
use crate::screens;
use crate::sight::Sight;
use crate::terminal::{BOLD, DIM, PLAIN, Row, WARN, line};

/// Below this, a pane would show too little to be worth its title.
const FEWEST_PANE_ROWS: usize = 4;

const KEYS: [(&str, &str); 7] = [
    ("↑↓", "choose"),
    ("d", "diff"),
    ("t", "tell"),
    ("s", "stop"),
    ("r", "retry"),
    ("a", "approve"),
    ("q", "leave"),
];

pub fn draw(frame: &mut Frame, sight: &Sight, view: &mut View) {
    let [body, foot] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let (width, height) = (usize::from(body.width), usize::from(body.height));
    // What is to be approved gets the whole screen.
    let mut rows =
        if view.mode == Mode::Approving { Vec::new() } else { run(sight, view, width, height) };
    rows.extend(pane(view, width, height.saturating_sub(rows.len())));
    frame.render_widget(rows.iter().map(styled).collect::<Text>(), body);
    frame.render_widget(styled(&footer(sight, view, width)), foot);
}

fn run(sight: &Sight, view: &View, width: usize, height: usize) -> Vec<Row> {
    let mut rows = screens::needs(sight, width, height / 4);
    rows.truncate(height / 3);
    rows.extend((!rows.is_empty()).then(Row::default));
    let overview = screens::overview(sight, width, 20);
    rows.extend(overview.into_iter().take((height / 3).max(1)));
    rows.extend((height > 12).then(Row::default));

    let workers = screens::workers(sight);
    let room = height.saturating_sub(rows.len() + 1);
    let room = if room > 2 * FEWEST_PANE_ROWS { room / 2 } else { room }.min(workers.len());
    let chosen = workers.iter().position(|worker| Some(&worker.id) == view.chosen.as_ref());
    let first = chosen.unwrap_or(0).saturating_sub(room / 2).min(workers.len() - room);
    let shown = &workers[first..first + room];
    let table = screens::table(
        sight,
        shown,
        width.saturating_sub(2),
        (width / 10).saturating_sub(3).min(12),
    );
    for (number, mut row) in table.into_iter().enumerate() {
        let is_chosen = chosen.is_some_and(|chosen| first + number == chosen + 1);
        if let Some((style, _)) = row.0.first_mut().filter(|_| is_chosen) {
            *style = BOLD.invert();
        }
        rows.push(Row::of(BOLD, if is_chosen { "› " } else { "  " }).then(row));
    }
    if let Some(heading) = rows.iter_mut().rev().nth(room).filter(|_| room < workers.len()) {
        let place = format!("  {}-{} of {}", first + 1, first + room, workers.len());
        *heading = Row::of(DIM, heading.text().trim_end()).and(DIM, place);
    }
    rows
}

fn pane(view: &mut View, width: usize, height: usize) -> Vec<Row> {
    let Some(id) = view.chosen.clone().filter(|_| height > 1) else { return Vec::new() };
    view.page = height - 1;
    let (mut rows, has_more) = view.pane.rows(width, view.page);
    let what = match (&view.mode, view.shows_diff) {
        (Mode::Approving, _) => "to approve",
        (_, true) => "diff",
        (_, false) => "transcript",
    };
    let more = if has_more { "(PgDn for more) " } else { "" };
    let title = Row::of(DIM, "── ").and(BOLD, format!("{}: {what} ", line(&id))).and(WARN, more);
    let rule = "─".repeat(width.saturating_sub(title.width()));
    rows.extend(rows.is_empty().then(|| Row::of(DIM, "Nothing yet.")));
    rows.insert(0, title.and(DIM, rule));
    rows
}

fn footer(sight: &Sight, view: &View, width: usize) -> Row {
    let id = line(view.chosen.as_deref().unwrap_or_default());
    let ask = |question| Row::of(WARN.bold(), question).and(PLAIN, " [y/N]");
    match (&view.mode, &view.notice) {
        (Mode::Stopping, _) => ask(format!("Stop {id}, and keep its work?")),
        (Mode::Approving, _) => ask(format!("Allow {id} exactly this?")),
        (Mode::Telling(text), _) => {
            let prompt = Row::of(BOLD, format!("Tell {id}: "));
            let room = width.saturating_sub(prompt.width() + 1);
            let mut ends = text.char_indices().map(|(start, _)| &text[start..]);
            let end = ends.find(|end| end.width() <= room).unwrap_or_default();
            let help = if text.is_empty() { " Enter sends, Esc cancels" } else { "" };
            prompt.and(PLAIN, end).and(PLAIN.invert(), " ").and(DIM, help)
        }
        (_, Some((style, notice))) => Row::of(*style, line(notice)),
        _ if view.leads && sight.state.interrupted => {
            Row::of(WARN, "Saving the workers' files. Ctrl-C again stops at once.")
        }
        _ => {
            let stop = view.leads.then_some(("^C", "stop all"));
            let keys: Vec<_> = KEYS.into_iter().chain(stop).collect();
            let show = |keys: &[(&str, &str)]| {
                keys.iter().fold(Row::default(), |row, (key, action)| {
                    let action = if *key == "d" && view.shows_diff { "transcript" } else { action };
                    row.and(BOLD, *key).and(DIM, format!(" {action}  "))
                })
            };
            // The way out is the last to go.
            let mut ends = (0..keys.len()).map(|first| show(&keys[first..]));
            ends.find(|row| row.width() <= width + 2).unwrap_or_default()
        }
    }
}

fn styled(row: &Row) -> Line<'_> {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let convert = |style: anstyle::Style| {
        let effects = [
            (Effects::BOLD, Modifier::BOLD),
            (Effects::DIMMED, Modifier::DIM),
            (Effects::INVERT, Modifier::REVERSED),
        ];
        let effects =
            effects.into_iter().filter(|(effect, _)| style.get_effects().contains(*effect));
        let plain = effects.fold(Style::new(), |plain, (_, modifier)| plain.add_modifier(modifier));
        match style.get_fg_color() {
            Some(anstyle::Color::Ansi(colour)) if has_colour => {
                plain.fg(Color::Indexed(colour as u8))
            }
            _ => plain,
        }
    };
    row.0.iter().map(|(style, text)| Span::styled(text, convert(*style))).collect()
}
