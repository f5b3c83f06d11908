//! One run of an agent's program: puts its events in the transcript, and judges how it ended.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use super::Adapter;
use super::event::Event;
use crate::agents::headline;
use crate::link::Link;
use crate::protocol::{Ending, Entry, Exit, Outside, Session, ToLead, ToolCall, Usage};
use crate::runner::Capture;

const MAX_ENTRY_BYTES: usize = 32 << 10;
const MAX_REMARK_BYTES: usize = 2 << 10;
/// Of all remarks together, the transcript gets so much.
const ROOM_FOR_REMARKS: usize = 1 << 20;
const LAST_REMARKS: usize = 5;

/// The arguments that tell most about a call, in that order.
const SUBJECTS: [&str; 6] = ["command", "pattern", "file_path", "filePath", "path", "description"];

pub struct Turn<'a> {
    program: Outside,
    has_login: bool,
    link: &'a Link,
    session: Session,
    recorded_session: Option<Session>,
    has_lost_session: bool,
    has_replied: bool,
    is_refused: bool,
    used_by_call: HashMap<String, Usage>,
    summary: String,
    last_remarks: Vec<String>,
    room_for_remarks: usize,
    /// Set at a usage limit, to the time of its reset if that is known.
    limit: Option<Option<u64>>,
    /// The agent's own word on how its turn ended.
    verdict: Option<Result<(), String>>,
}

impl<'a> Turn<'a> {
    pub fn new(
        program: Outside,
        has_login: bool,
        resumed: Option<&Session>,
        tree: &Path,
        link: &'a Link,
    ) -> Turn<'a> {
        let new_session = || Session { tree: tree.to_owned(), ..Session::default() };
        Turn {
            program,
            has_login,
            link,
            session: resumed.cloned().unwrap_or_else(new_session),
            recorded_session: resumed.cloned(),
            has_lost_session: false,
            has_replied: false,
            is_refused: false,
            used_by_call: HashMap::new(),
            summary: String::new(),
            last_remarks: Vec::new(),
            room_for_remarks: ROOM_FOR_REMARKS,
            limit: None,
            verdict: None,
        }
    }

    pub fn is_over(&self) -> bool {
        self.verdict.is_some()
    }

    pub fn has_replied(&self) -> bool {
        self.has_replied
    }

    /// Whether it began another conversation than the one that it was to resume.
    pub fn has_lost_session(&self) -> bool {
        self.has_lost_session
    }

    pub fn session_id(&self) -> Option<&str> {
        Some(self.session.id.as_str()).filter(|id| !id.is_empty())
    }

    /// Takes a line of stdout.
    pub fn read(&mut self, line: &str) {
        let json = serde_json::from_str::<Value>(line).ok();
        match json.as_ref().and_then(Adapter::of(self.program).read) {
            Some(events) => events.into_iter().for_each(|event| self.take(event)),
            None => self.remark(line),
        }
        self.record_session();
    }

    /// Takes a line of the agent's own log, of which only the usage is news.
    pub fn count(&mut self, line: &str) {
        let json = serde_json::from_str::<Value>(line).unwrap_or_default();
        let events = (Adapter::of(self.program).read)(&json).into_iter().flatten();
        events
            .filter(|event| matches!(event, Event::SessionUsed(_)))
            .for_each(|event| self.take(event));
        self.record_session();
    }

    fn record_session(&mut self) {
        // A conversation without a reply is not worth resuming.
        if self.has_replied
            && !self.session.id.is_empty()
            && self.recorded_session.as_ref() != Some(&self.session)
        {
            self.recorded_session = Some(self.session.clone());
            self.link.record(Entry::Session(self.session.clone()));
        }
    }

    /// Keeps a line that is no event.
    pub fn remark(&mut self, line: &str) {
        let line = clip(line, MAX_REMARK_BYTES);
        if let Some(room) = self.room_for_remarks.checked_sub(line.len()) {
            self.room_for_remarks = room;
            self.link.record(Entry::Output { text: format!("{line}\n") });
        }
        self.last_remarks.push(line);
        self.last_remarks.drain(..self.last_remarks.len().saturating_sub(LAST_REMARKS));
    }

    /// `exit` is `None` if the program had to be ended. It has finished only if both it and that say so.
    pub fn ending(&self, exit: Option<Exit>) -> Ending {
        let name = self.program.name();
        let with_remarks = |why: String| [&[why], &self.last_remarks[..]].concat().join("\n");
        match (&self.verdict, self.limit.filter(|_| self.has_login), exit) {
            (Some(Ok(())), _, None | Some(Exit::Code(0))) => {
                Ending::Finished { summary: self.summary.clone() }
            }
            (Some(Err(_)), ..) if self.is_refused => Ending::Refused,
            (Some(Err(why)), Some(resets_at), _) => {
                Ending::UsageLimit { resets_at, notice: why.clone() }
            }
            (Some(Err(why)), None, _) => Ending::GaveUp { why: format!("{name} failed: {why}") },
            (None, _, Some(exit @ (Exit::Code(126 | 127) | Exit::NotStarted(_)))) => {
                Ending::CouldNotStart { why: with_remarks(format!("{name} {exit}")) }
            }
            (Some(Ok(())), _, Some(exit)) => {
                Ending::GaveUp { why: with_remarks(format!("{name} {exit}")) }
            }
            (None, _, Some(exit)) => Ending::GaveUp {
                why: with_remarks(format!("{name} {exit} before it had finished")),
            },
            (None, _, None) => Ending::GaveUp { why: format!("{name} lost its conversation") },
        }
    }

    fn take(&mut self, event: Event) {
        if self.has_lost_session {
            return;
        }
        match event {
            Event::Started { session } => self.start(session),
            Event::Thinking => self.link.activity("thinking"),
            Event::Said(text) if text.trim().is_empty() => {}
            Event::Said(text) => {
                self.summary = clip(&text, MAX_ENTRY_BYTES);
                self.reply(self.summary.clone(), Vec::new());
            }
            Event::Called { id, tool, input } => {
                let subject =
                    SUBJECTS.iter().find_map(|name| input[name].as_str()).unwrap_or_default();
                let subject = subject.replace(&format!("{}/", self.session.tree.display()), "");
                self.link.activity(headline(&format!("{tool} {}", subject.trim())));
                let arguments = clip(&input.to_string(), MAX_ENTRY_BYTES);
                self.reply(String::new(), vec![ToolCall { id, name: tool, arguments }]);
            }
            Event::Returned { id, text, is_error } => {
                self.link.record(Entry::ToolResult {
                    id,
                    text: clip(&text, MAX_ENTRY_BYTES),
                    is_error,
                });
            }
            Event::Remarked(text) => self.remark(&text),
            Event::CallUsed { call, usage } => {
                let known = self.used_by_call.entry(call).or_default();
                let news = usage.beyond(*known);
                *known = known.plus(news);
                self.report(news);
            }
            Event::SessionUsed(usage) => self.report(usage.beyond(self.session.used)),
            Event::Limited { resets_at } => self.limit = Some(resets_at.or(self.limit.flatten())),
            Event::Refused => self.is_refused = !self.has_login,
            Event::Finished => self.verdict = Some(Ok(())),
            Event::Failed(why) => self.verdict = Some(Err(clip(&why, MAX_REMARK_BYTES))),
        }
    }

    fn start(&mut self, id: String) {
        self.verdict = None;
        // The id will be an argument, and must not read as a flag.
        if !id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return;
        }
        let was_resumed = self.recorded_session.is_some() && !self.has_replied;
        self.has_lost_session = was_resumed && self.session.id != id;
        self.session.id = id;
    }

    fn reply(&mut self, text: String, calls: Vec<ToolCall>) {
        (self.has_replied, self.verdict) = (true, None);
        self.link.record(Entry::Reply { text, calls, raw: Value::Null });
    }

    /// Behind the meter, an agent's own count is of no interest.
    fn report(&mut self, news: Usage) {
        if self.has_login && news != Usage::default() {
            self.session.used = self.session.used.plus(news);
            self.link.send(ToLead::Used(news));
        }
    }
}

fn clip(text: &str, max_bytes: usize) -> String {
    let mut capture = Capture::new(max_bytes);
    capture.push(text.as_bytes());
    capture.into_text()
}
