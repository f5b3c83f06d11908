//! The state of the live view, and what each key does to it.

use std::io::ErrorKind;

use anstyle::Style;
use pleach_coordinator::core::{Phase, RunState, Task, TaskState};
use pleach_coordinator::home::Home;
use pleach_coordinator::plan::TaskId;
use pleach_coordinator::{Result, steer};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::pane::{Anchor, Pane};
use crate::run_status::RunStatus;
use crate::screens::{self, TableEntry};
use crate::terminal::{BAD, GOOD, one_line};

pub enum InputOutcome {
    Stay,
    Leave,
    InterruptRun,
}

#[derive(PartialEq)]
pub enum Mode {
    Browsing,
    ConfirmingStop,
    ConfirmingApproval,
    TypingMessage(String),
}

pub struct View {
    /// Whether the view runs in the lead's own process.
    pub is_in_lead: bool,
    pub selected: Option<TaskId>,
    /// Until the user selects a task, the selection moves on from a task that has landed.
    user_has_selected: bool,
    pub shows_diff: bool,
    pub mode: Mode,
    /// The result of the last key, which the footer shows.
    pub notice: Option<(Style, String)>,
    pub pane: Pane,
    /// How many rows the pane showed when it was last drawn.
    pub page_rows: usize,
    diff_version: Option<DiffVersion>,
}

/// A task's diff is read again only when one of these has changed.
#[derive(Clone, Copy, PartialEq)]
struct DiffVersion {
    active_at: u64,
    state: TaskState,
}

impl View {
    pub fn new(is_in_lead: bool) -> View {
        View {
            is_in_lead,
            selected: None,
            user_has_selected: false,
            shows_diff: false,
            mode: Mode::Browsing,
            notice: None,
            pane: Pane::new(Anchor::Bottom),
            page_rows: 0,
            diff_version: None,
        }
    }

    pub fn selected_index(&self, entries: &[TableEntry]) -> Option<usize> {
        let selected = self.selected.as_ref()?;
        entries.iter().position(|entry| entry.id == *selected)
    }

    /// Brings the selection and the pane up to date with the run.
    pub fn refresh(&mut self, status: &RunStatus) {
        let entries = screens::table_entries(status);
        if !self.keeps_selection(&entries) {
            self.select(entries.first());
        }
        let Some(id) = self.selected.clone() else { return };
        let task = status.state.board.get(&id);
        if self.mode == Mode::ConfirmingApproval {
            if !task.is_some_and(can_be_approved) {
                self.return_to_browsing();
            }
        } else if !self.shows_diff {
            self.refresh_transcript(status, &id);
        } else if let Some(task) = task {
            self.refresh_diff(status, task);
        }
    }

    fn keeps_selection(&self, entries: &[TableEntry]) -> bool {
        let Some(index) = self.selected_index(entries) else { return false };
        self.user_has_selected
            || self.mode != Mode::Browsing
            || entries[index].state != TaskState::Landed
    }

    fn refresh_transcript(&mut self, status: &RunStatus, id: &str) {
        let path = status.files.transcript(id);
        // A task that has not started has no transcript.
        if let Err(error) = self.pane.read_new_entries(&path)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::debug!(path = %path.display(), %error, "could not read a transcript");
        }
    }

    fn refresh_diff(&mut self, status: &RunStatus, task: &Task) {
        let active_at =
            status.state.workers.get(&task.spec.id).map_or(0, |worker| worker.active_at);
        let version = DiffVersion { active_at, state: task.state() };
        if self.diff_version == Some(version) {
            return;
        }
        self.diff_version = Some(version);
        match status.patch_preview(task) {
            Ok(patch) => self.pane.set_diff(&patch),
            Err(problem) => self.pane.set_diff(&problem.cause),
        }
    }

    pub fn handle_input(&mut self, event: &Event, status: &RunStatus) -> InputOutcome {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.handle_key(key, status),
            Event::Paste(pasted) => {
                if let Mode::TypingMessage(text) = &mut self.mode {
                    *text += &one_line(pasted);
                }
                InputOutcome::Stay
            }
            _ => InputOutcome::Stay,
        }
    }

    fn handle_key(&mut self, key: &KeyEvent, status: &RunStatus) -> InputOutcome {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') if self.is_in_lead => InputOutcome::InterruptRun,
                KeyCode::Char('c') => InputOutcome::Leave,
                _ => InputOutcome::Stay,
            };
        }
        let id = self.selected.clone().unwrap_or_default();
        let page = self.page_rows.max(1) as isize;
        match (&self.mode, key.code) {
            (_, KeyCode::PageDown) => self.pane.scroll_down(page),
            (_, KeyCode::PageUp) => self.pane.scroll_down(-page),
            (Mode::Browsing, KeyCode::Char('q')) => return InputOutcome::Leave,
            (Mode::Browsing, code) => self.handle_browsing_key(code, status, &id),
            (Mode::ConfirmingStop, code) => self.handle_stop_key(code, status, &id),
            (Mode::ConfirmingApproval, code) => self.handle_approval_key(code, status, &id),
            (Mode::TypingMessage(_), code) => self.handle_message_key(code, status, &id),
        }
        InputOutcome::Stay
    }

    fn handle_browsing_key(&mut self, key: KeyCode, status: &RunStatus, id: &str) {
        match key {
            KeyCode::Down | KeyCode::Char('j') => self.move_selection(status, 1),
            KeyCode::Up | KeyCode::Char('k') => self.move_selection(status, -1),
            KeyCode::Home => self.move_selection(status, isize::MIN),
            KeyCode::End => self.move_selection(status, isize::MAX),
            KeyCode::Tab | KeyCode::Char('d') => {
                self.shows_diff = !self.shows_diff;
                self.return_to_browsing();
            }
            KeyCode::Char('s' | 't' | 'r' | 'a') if has_newer_run(status) => {
                self.notice = Some((BAD, "Only the newest run can be steered.".into()));
            }
            KeyCode::Char('s') => self.mode = Mode::ConfirmingStop,
            KeyCode::Char('t') => self.mode = Mode::TypingMessage(String::new()),
            KeyCode::Char('r') => {
                let result = steer::retry(&status.files, id, false);
                self.show_result(status, result, "will be tried again");
            }
            KeyCode::Char('a') => self.ask_for_approval(status, id),
            _ => {}
        }
    }

    fn handle_stop_key(&mut self, key: KeyCode, status: &RunStatus, id: &str) {
        if key == KeyCode::Char('y') {
            let result = steer::stop_task(&status.files, id);
            self.show_result(status, result, "is stopping; its work is kept");
        } else {
            self.return_to_browsing();
        }
    }

    fn handle_approval_key(&mut self, key: KeyCode, status: &RunStatus, id: &str) {
        match key {
            KeyCode::Char('y') => {
                let result = steer::approve(&status.files, id);
                self.show_result(status, result, "is approved, and must still pass");
            }
            KeyCode::Down | KeyCode::Char('j') => self.pane.scroll_down(1),
            KeyCode::Up | KeyCode::Char('k') => self.pane.scroll_down(-1),
            _ => self.return_to_browsing(),
        }
    }

    fn handle_message_key(&mut self, key: KeyCode, status: &RunStatus, id: &str) {
        let Mode::TypingMessage(text) = &mut self.mode else { return };
        match key {
            KeyCode::Char(character) => text.push(character),
            KeyCode::Backspace => {
                text.pop();
            }
            KeyCode::Enter => {
                let result = steer::tell(&status.files, id, text);
                self.show_result(status, result, "will be told at its next step");
            }
            KeyCode::Esc => self.return_to_browsing(),
            _ => {}
        }
    }

    /// Asks only if the change can be shown, so that nothing is approved unseen.
    fn ask_for_approval(&mut self, status: &RunStatus, id: &str) {
        let Some(task) = status.state.board.get(id).filter(|task| can_be_approved(task)) else {
            self.notice = Some((BAD, format!("{id} has nothing that waits for approval")));
            return;
        };
        match screens::why(status, task) {
            Ok(explanation) => {
                self.mode = Mode::ConfirmingApproval;
                self.pane = Pane::new(Anchor::Top);
                self.pane.set_diff(&explanation);
            }
            Err(problem) => self.notice = Some((BAD, problem.cause)),
        }
    }

    /// Shows the result of a command on the selected task.
    fn show_result(&mut self, status: &RunStatus, result: Result<RunState>, on_success: &str) {
        let id = self.selected.as_deref().unwrap_or_default();
        let next = if status.lead_is_alive {
            String::new()
        } else {
            format!(" Next: {}", status.command("resume"))
        };
        self.notice = match result {
            Ok(_) => Some((GOOD, format!("{id} {on_success}.{next}"))),
            Err(problem) => Some((BAD, problem.cause)),
        };
        self.return_to_browsing();
    }

    /// Moves the selection down by `rows`, or up if that is negative. It stops at either end.
    fn move_selection(&mut self, status: &RunStatus, rows: isize) {
        let entries = screens::table_entries(status);
        let index = self.selected_index(&entries).unwrap_or(0).saturating_add_signed(rows);
        self.user_has_selected = true;
        self.select(entries.get(index).or(entries.last()));
    }

    fn select(&mut self, entry: Option<&TableEntry>) {
        let id = entry.map(|entry| entry.id.clone());
        if self.selected != id {
            self.selected = id;
            self.return_to_browsing();
        }
    }

    /// Cancels any question, and empties the pane so that the next refresh fills it again.
    fn return_to_browsing(&mut self) {
        self.mode = Mode::Browsing;
        self.pane = Pane::new(if self.shows_diff { Anchor::Top } else { Anchor::Bottom });
        self.diff_version = None;
    }
}

fn can_be_approved(task: &Task) -> bool {
    matches!(&task.phase, Phase::Stopped(reason) if reason.code.can_be_approved())
}

fn has_newer_run(status: &RunStatus) -> bool {
    if status.lead_is_alive {
        return false;
    }
    match Home::of(&status.repo).current_run() {
        Ok((newest, _)) => newest.number != status.files.number,
        Err(error) => {
            tracing::debug!(%error, "could not open the newest run");
            false
        }
    }
}
