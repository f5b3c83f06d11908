//! What the person has chosen in the live view, and what their keys do.

use anstyle::Style;
use pleach_coordinator::core::{Phase, State, Task, TaskId, TaskState};
use pleach_coordinator::home::Home;
use pleach_coordinator::{Result, steer};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};

use super::pane::Pane;
use crate::screens;
use crate::sight::Sight;
use crate::terminal::{BAD, GOOD, line};

pub enum Outcome {
    Stay,
    Leave,
    Interrupt,
}

#[derive(Default, PartialEq)]
pub enum Mode {
    #[default]
    Looking,
    Stopping,
    Approving,
    Telling(String),
}

#[derive(Default)]
pub struct View {
    /// This process is the lead.
    pub leads: bool,
    pub chosen: Option<TaskId>,
    /// Until the person chooses, the view moves on from a task that has landed.
    has_chosen: bool,
    pub shows_diff: bool,
    pub mode: Mode,
    /// The answer to the last key.
    pub notice: Option<(Style, String)>,
    pub pane: Pane,
    pub page: usize,
    /// When the chosen task was last active, and its state, as of the diff in the pane.
    diffed: Option<(u64, TaskState)>,
}

impl View {
    pub fn new(leads: bool) -> View {
        View { leads, pane: Pane::tail(), ..View::default() }
    }

    /// Brings the choice and the pane up to date.
    pub fn follow(&mut self, sight: &Sight) {
        let workers = screens::workers(sight);
        let chosen = workers.iter().find(|worker| Some(&worker.id) == self.chosen.as_ref());
        let stays = self.has_chosen || self.mode != Mode::Looking;
        if !chosen.is_some_and(|worker| stays || worker.state != TaskState::Landed) {
            self.choose(workers.first().map(|worker| worker.id.clone()));
        }
        let Some(id) = self.chosen.clone() else { return };
        let task = sight.state.board.get(&id);
        if self.mode == Mode::Approving {
            if !task.is_some_and(can_be_approved) {
                self.look();
            }
        } else if !self.shows_diff {
            _ = self.pane.read_on(&sight.files.transcript(&id));
        } else if let Some(task) = task {
            let active_at = sight.state.workers.get(&id).map_or(0, |worker| worker.active_at);
            let version = (active_at, task.state());
            if self.diffed.replace(version) != Some(version) {
                self.pane.set_diff(sight.diff(task));
            }
        }
    }

    pub fn input(&mut self, event: &Event, sight: &Sight) -> Outcome {
        match (event, &mut self.mode) {
            (Event::Paste(pasted), Mode::Telling(text)) => *text += &line(pasted),
            (Event::Key(key), _) if key.kind != KeyEventKind::Release => {
                return self.key(key, sight);
            }
            _ => {}
        }
        Outcome::Stay
    }

    fn key(&mut self, key: &KeyEvent, sight: &Sight) -> Outcome {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') if self.leads => Outcome::Interrupt,
                KeyCode::Char('c') => Outcome::Leave,
                _ => Outcome::Stay,
            };
        }
        let (files, id) = (&sight.files, self.chosen.clone().unwrap_or_default());
        let page = self.page.max(1) as isize;
        match (&mut self.mode, key.code) {
            (_, KeyCode::PageDown) => self.pane.scroll_down(page),
            (_, KeyCode::PageUp) => self.pane.scroll_down(-page),

            (Mode::Telling(text), KeyCode::Char(character)) => text.push(character),
            (Mode::Telling(text), KeyCode::Backspace) => _ = text.pop(),
            (Mode::Telling(text), KeyCode::Enter) => {
                let told = steer::tell(files, &id, text);
                self.answer(sight, told, "will be told at its next step");
            }
            (Mode::Stopping, KeyCode::Char('y')) => {
                self.answer(sight, steer::stop_task(files, &id), "is stopping; its work is kept")
            }
            (Mode::Approving, KeyCode::Char('y')) => {
                self.answer(sight, steer::approve(files, &id), "is approved, and must still pass")
            }
            (Mode::Approving, KeyCode::Down | KeyCode::Char('j')) => self.pane.scroll_down(1),
            (Mode::Approving, KeyCode::Up | KeyCode::Char('k')) => self.pane.scroll_down(-1),
            (Mode::Stopping | Mode::Approving, _) | (Mode::Telling(_), KeyCode::Esc) => self.look(),
            (Mode::Telling(_), _) => {}

            (Mode::Looking, KeyCode::Char('q')) => return Outcome::Leave,
            (Mode::Looking, KeyCode::Down | KeyCode::Char('j')) => self.step(sight, 1),
            (Mode::Looking, KeyCode::Up | KeyCode::Char('k')) => self.step(sight, -1),
            (Mode::Looking, KeyCode::Home) => self.step(sight, isize::MIN),
            (Mode::Looking, KeyCode::End) => self.step(sight, isize::MAX),
            (Mode::Looking, KeyCode::Tab | KeyCode::Char('d')) => {
                self.shows_diff = !self.shows_diff;
                self.look();
            }
            (Mode::Looking, KeyCode::Char('s' | 't' | 'r' | 'a')) if is_superseded(sight) => {
                self.notice = Some((BAD, "Only the newest run can be steered.".into()))
            }
            (Mode::Looking, KeyCode::Char('s')) => self.mode = Mode::Stopping,
            (Mode::Looking, KeyCode::Char('t')) => self.mode = Mode::Telling(String::new()),
            (Mode::Looking, KeyCode::Char('r')) => {
                self.answer(sight, steer::retry(files, &id, false), "will be tried again")
            }
            (Mode::Looking, KeyCode::Char('a')) => self.offer_approval(sight, &id),
            (Mode::Looking, _) => {}
        }
        Outcome::Stay
    }

    /// Nothing can be approved that has not been shown.
    fn offer_approval(&mut self, sight: &Sight, id: &str) {
        let task = sight.state.board.get(id).filter(|task| can_be_approved(task));
        match task.map(|task| screens::why(sight, task)) {
            Some(Ok(refused)) => {
                (self.mode, self.pane) = (Mode::Approving, Pane::default());
                self.pane.set_diff(Ok(refused));
            }
            Some(Err(problem)) => self.notice = Some((BAD, problem.cause)),
            None => self.notice = Some((BAD, format!("{id} has nothing that waits for approval"))),
        }
    }

    fn answer(&mut self, sight: &Sight, outcome: Result<State>, done: &str) {
        let id = self.chosen.as_deref().unwrap_or_default();
        let next = if sight.lead_is_alive { "" } else { " Next: pleach resume" };
        self.notice = Some(match outcome {
            Ok(_) => (GOOD, format!("{id} {done}.{next}")),
            Err(problem) => (BAD, problem.cause),
        });
        self.look();
    }

    fn step(&mut self, sight: &Sight, by: isize) {
        let workers = screens::workers(sight);
        let place = workers.iter().position(|worker| Some(&worker.id) == self.chosen.as_ref());
        let next = workers.get(place.unwrap_or(0).saturating_add_signed(by)).or(workers.last());
        self.has_chosen = true;
        self.choose(next.map(|worker| worker.id.clone()));
    }

    fn choose(&mut self, id: Option<TaskId>) {
        if self.chosen != id {
            self.chosen = id;
            self.look();
        }
    }

    fn look(&mut self) {
        let pane = if self.shows_diff { Pane::default() } else { Pane::tail() };
        (self.mode, self.pane, self.diffed) = (Mode::Looking, pane, None);
    }
}

fn can_be_approved(task: &Task) -> bool {
    matches!(&task.phase, Phase::Stopped(reason) if reason.code.can_be_approved())
}

fn is_superseded(sight: &Sight) -> bool {
    let newest = || Home::of(&sight.repo).current_run();
    !sight.lead_is_alive && newest().is_ok_and(|(files, _)| files.number != sight.files.number)
}
