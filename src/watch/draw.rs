//! Lays the live view out, for a terminal of any size.

use anstyle::Effects;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::view::{Mode, View};
use crate::run_status::RunStatus;
use crate::screens;
use crate::terminal::{BOLD, DIM, PLAIN, Row, WARN, one_line};

/// A pane with fewer rows would show too little to be worth its title.
const MIN_PANE_ROWS: usize = 4;
/// A lower screen has no empty row above the table.
const MIN_HEIGHT_FOR_GAP: usize = 13;
const RUN_BAR_WIDTH: usize = 20;
const MAX_TASK_BAR_WIDTH: usize = 12;

pub fn draw(frame: &mut Frame, status: &RunStatus, view: &mut View) {
    let [body, footer_area] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let width = usize::from(body.width);
    let height = usize::from(body.height);
    let mut rows = Vec::new();
    // While the user decides on an approval, the pane gets the whole screen.
    if view.mode != Mode::ConfirmingApproval {
        rows.extend(header(status, width, height));
        rows.extend(table(status, view, width, height.saturating_sub(rows.len())));
    }
    rows.extend(pane(view, width, height.saturating_sub(rows.len())));
    frame.render_widget(rows.iter().map(to_ratatui_line).collect::<Text>(), body);
    frame.render_widget(to_ratatui_line(&footer(status, view, width)), footer_area);
}

/// The alerts and the overview, each in at most a third of the screen.
fn header(status: &RunStatus, width: usize, screen_height: usize) -> Vec<Row> {
    let third = screen_height / 3;
    let mut rows = screens::alerts(status, width, screen_height / 4);
    rows.truncate(third);
    if !rows.is_empty() {
        rows.push(Row::default());
    }
    let mut overview = screens::overview(status, width, RUN_BAR_WIDTH);
    overview.truncate(third.max(1));
    rows.extend(overview);
    if screen_height >= MIN_HEIGHT_FOR_GAP {
        rows.push(Row::default());
    }
    rows
}

/// The part of the task table around the selected task. It shares `free_rows` with the pane.
fn table(status: &RunStatus, view: &View, width: usize, free_rows: usize) -> Vec<Row> {
    let entries = screens::table_entries(status);
    let below_heading = free_rows.saturating_sub(1);
    let has_room_for_pane = below_heading > 2 * MIN_PANE_ROWS;
    let max_shown = if has_room_for_pane { below_heading / 2 } else { below_heading };
    let shown = max_shown.min(entries.len());
    let selected = view.selected_index(&entries);
    let first = selected.unwrap_or(0).saturating_sub(shown / 2).min(entries.len() - shown);
    let end = first + shown;

    let bar_width = (width / 10).saturating_sub(3).min(MAX_TASK_BAR_WIDTH);
    let mut table =
        screens::task_table(status, &entries[first..end], width.saturating_sub(2), bar_width);
    let mut heading = with_selection_marker(table.remove(0), false);
    if shown < entries.len() {
        let range = format!("  {}-{end} of {}", first + 1, entries.len());
        heading = Row::new(DIM, heading.text().trim_end()).with(DIM, range);
    }
    let mut rows = vec![heading];
    for (index, row) in (first..end).zip(table) {
        rows.push(with_selection_marker(row, selected == Some(index)));
    }
    rows
}

fn with_selection_marker(mut row: Row, is_selected: bool) -> Row {
    if !is_selected {
        return Row::new(BOLD, "  ").followed_by(row);
    }
    if let Some((id_style, _)) = row.spans.first_mut() {
        *id_style = BOLD.invert();
    }
    Row::new(BOLD, "› ").followed_by(row)
}

fn pane(view: &mut View, width: usize, height: usize) -> Vec<Row> {
    let Some(id) = &view.selected else { return Vec::new() };
    if height <= 1 {
        return Vec::new();
    }
    view.page_rows = height - 1;
    let page = view.pane.visible_page(width, view.page_rows);

    let subject = if view.mode == Mode::ConfirmingApproval {
        "to approve"
    } else if view.shows_diff {
        "diff"
    } else {
        "transcript"
    };
    let mut title = Row::new(DIM, "── ").with(BOLD, format!("{}: {subject} ", one_line(id)));
    if page.has_more_below {
        title = title.with(WARN, "(PgDn for more) ");
    }
    let rule = "─".repeat(width.saturating_sub(title.width()));
    let mut rows = vec![title.with(DIM, rule)];
    if page.rows.is_empty() {
        rows.push(Row::new(DIM, "Nothing yet."));
    }
    rows.extend(page.rows);
    rows
}

fn footer(status: &RunStatus, view: &View, width: usize) -> Row {
    let id = one_line(view.selected.as_deref().unwrap_or_default());
    let question = |text| Row::new(WARN.bold(), text).with(PLAIN, " [y/N]");
    match &view.mode {
        Mode::ConfirmingStop => question(format!("Stop {id}, and keep its work?")),
        Mode::ConfirmingApproval => question(format!("Allow {id} exactly this?")),
        Mode::TypingMessage(text) => message_input(&id, text, width),
        Mode::Browsing => {
            if let Some((style, notice)) = &view.notice {
                Row::new(*style, one_line(notice))
            } else if view.is_in_lead && status.state.interrupted {
                Row::new(WARN, "Saving the workers' files. Ctrl-C again stops at once.")
            } else {
                key_help(view, width)
            }
        }
    }
}

/// A prompt, as much of the end of the text as fits, and a cursor.
fn message_input(id: &str, text: &str, width: usize) -> Row {
    let prompt = Row::new(BOLD, format!("Tell {id}: "));
    let text_width = width.saturating_sub(prompt.width() + 1);
    let mut suffixes = text.char_indices().map(|(start, _)| &text[start..]);
    let visible = suffixes.find(|suffix| suffix.width() <= text_width).unwrap_or_default();
    let help = if text.is_empty() { " Enter sends, Esc cancels" } else { "" };
    prompt.with(PLAIN, visible).with(PLAIN.invert(), " ").with(DIM, help)
}

fn key_help(view: &View, width: usize) -> Row {
    let mut keys = vec![
        ("↑↓", "choose"),
        ("d", if view.shows_diff { "transcript" } else { "diff" }),
        ("t", "tell"),
        ("s", "stop"),
        ("r", "retry"),
        ("a", "approve"),
        ("q", "leave"),
    ];
    if view.is_in_lead {
        keys.push(("^C", "stop all"));
    }
    // Drop keys from the front until the rest fit, so that the keys for leaving stay longest.
    for first in 0..keys.len() {
        let mut row = Row::default();
        for (key, action) in &keys[first..] {
            row = row.with(BOLD, *key).with(DIM, format!(" {action}  "));
        }
        // The two spaces after the last key need not fit.
        if row.width() <= width + 2 {
            return row;
        }
    }
    Row::default()
}

fn to_ratatui_line(row: &Row) -> Line<'_> {
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    row.spans
        .iter()
        .map(|(style, text)| Span::styled(text, to_ratatui_style(*style, has_colour)))
        .collect()
}

fn to_ratatui_style(style: anstyle::Style, has_colour: bool) -> Style {
    let modifiers = [
        (Effects::BOLD, Modifier::BOLD),
        (Effects::DIMMED, Modifier::DIM),
        (Effects::INVERT, Modifier::REVERSED),
    ];
    let mut converted = Style::new();
    for (effect, modifier) in modifiers {
        if style.get_effects().contains(effect) {
            converted = converted.add_modifier(modifier);
        }
    }
    if has_colour && let Some(anstyle::Color::Ansi(colour)) = style.get_fg_color() {
        converted = converted.fg(Color::Indexed(colour as u8));
    }
    converted
}
