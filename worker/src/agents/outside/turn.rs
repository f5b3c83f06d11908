//! Follows one run of an agent's program: records its events, and works out how it ended.

use std::collections::HashMap;
use std::path::Path;

use pleach_prompts::outside::StopReason;
use serde_json::Value;

use super::Adapter;
use super::event::AgentEvent;
use super::stream::ProgramEnd;
use crate::agents::headline;
use crate::link::Link;
use crate::protocol::{Ending, Exit, Outside, Session, ToLead, ToolCall, TranscriptEntry, Usage};
use crate::runner::OutputCapture;

const MAX_ENTRY_BYTES: usize = 32 << 10;
const MAX_DIAGNOSTIC_BYTES: usize = 2 << 10;
/// The transcript gets at most this much of all of a turn's diagnostics together.
const MAX_TOTAL_DIAGNOSTIC_BYTES: usize = 1 << 20;
/// How many of the last diagnostics are quoted when the program fails.
const MAX_QUOTED_DIAGNOSTICS: usize = 5;

/// The arguments that can describe a tool call in the status line, best first.
const DESCRIBING_ARGUMENTS: [&str; 6] =
    ["command", "pattern", "file_path", "filePath", "path", "description"];

pub struct Turn<'a> {
    program: Outside,
    /// Whether the agent uses its own login, and not the meter.
    has_login: bool,
    link: &'a Link,
    session: Session,
    /// The session as the transcript last recorded it.
    recorded_session: Option<Session>,
    has_lost_session: bool,
    has_replied: bool,
    is_refused_by_meter: bool,
    /// The usage that has been reported for each model call, by the call's id.
    usage_by_call: HashMap<String, Usage>,
    /// The model's last text, which becomes the attempt's summary.
    last_text: String,
    last_diagnostics: Vec<String>,
    recorded_diagnostic_bytes: usize,
    /// Set once the agent's own login has reached its usage limit.
    usage_limit: Option<UsageLimit>,
    status: ReportedStatus,
}

#[derive(Clone, Copy)]
struct UsageLimit {
    /// When the limit ends, in seconds since 1970, if the agent said so.
    resets_at: Option<u64>,
}

/// What the agent itself has said about its turn.
enum ReportedStatus {
    Working,
    Finished,
    Failed(String),
}

impl<'a> Turn<'a> {
    pub fn new(
        program: Outside,
        has_login: bool,
        resumed: Option<&Session>,
        tree: &Path,
        link: &'a Link,
    ) -> Turn<'a> {
        let session = match resumed {
            Some(session) => session.clone(),
            None => Session { tree: tree.to_owned(), ..Session::default() },
        };
        Turn {
            program,
            has_login,
            link,
            session,
            recorded_session: resumed.cloned(),
            has_lost_session: false,
            has_replied: false,
            is_refused_by_meter: false,
            usage_by_call: HashMap::new(),
            last_text: String::new(),
            last_diagnostics: Vec::new(),
            recorded_diagnostic_bytes: 0,
            usage_limit: None,
            status: ReportedStatus::Working,
        }
    }

    /// Whether the agent has said that its turn finished or failed.
    pub fn is_over(&self) -> bool {
        !matches!(self.status, ReportedStatus::Working)
    }

    pub fn has_replied(&self) -> bool {
        self.has_replied
    }

    /// Whether the agent began a new conversation when it was told to resume one.
    pub fn has_lost_session(&self) -> bool {
        self.has_lost_session
    }

    pub fn session_id(&self) -> Option<&str> {
        if self.session.id.is_empty() { None } else { Some(&self.session.id) }
    }

    pub fn on_stdout_line(&mut self, line: &str) {
        match self.parse(line) {
            Some(events) => {
                for event in events {
                    self.on_event(event);
                }
            }
            None => self.on_diagnostic(line),
        }
        self.record_session();
    }

    /// Takes only the usage from a line of the agent's own log, since stdout reports the rest.
    pub fn on_usage_log_line(&mut self, line: &str) {
        for event in self.parse(line).unwrap_or_default() {
            if matches!(event, AgentEvent::SessionUsage(_)) {
                self.on_event(event);
            }
        }
        self.record_session();
    }

    /// Records a message from the program itself, such as a line of stderr.
    pub fn on_diagnostic(&mut self, line: &str) {
        let line = cut_middle(line, MAX_DIAGNOSTIC_BYTES);
        if self.recorded_diagnostic_bytes + line.len() <= MAX_TOTAL_DIAGNOSTIC_BYTES {
            self.recorded_diagnostic_bytes += line.len();
            self.link.record(TranscriptEntry::Output { text: format!("{line}\n") });
        }
        self.last_diagnostics.push(line);
        if self.last_diagnostics.len() > MAX_QUOTED_DIAGNOSTICS {
            self.last_diagnostics.remove(0);
        }
    }

    /// How the turn ended. It has finished only if the agent said so and did not exit with an error.
    pub fn ending(&self, end: &ProgramEnd) -> Ending {
        match (&self.status, end) {
            (ReportedStatus::Failed(why), _) => self.ending_after_failure(why),
            (ReportedStatus::Finished, ProgramEnd::Killed | ProgramEnd::Exited(Exit::Code(0))) => {
                Ending::Finished { summary: self.last_text.clone() }
            }
            (ReportedStatus::Finished, ProgramEnd::Exited(exit)) => {
                Ending::GaveUp { why: self.describe_exit(exit, false) }
            }
            // A shell exits with 126 or 127 when it can't run or find a program.
            (
                ReportedStatus::Working,
                ProgramEnd::Exited(exit @ (Exit::Code(126 | 127) | Exit::NotStarted(_))),
            ) => Ending::CouldNotStart { why: self.describe_exit(exit, false) },
            (ReportedStatus::Working, ProgramEnd::Exited(exit)) => {
                Ending::GaveUp { why: self.describe_exit(exit, true) }
            }
            (ReportedStatus::Working, ProgramEnd::Killed) => {
                let why = StopReason::LostSession { program: self.program.name() };
                Ending::GaveUp { why: why.to_string() }
            }
        }
    }

    fn ending_after_failure(&self, why: &str) -> Ending {
        if self.is_refused_by_meter {
            return Ending::Refused;
        }
        if let Some(UsageLimit { resets_at }) = self.usage_limit {
            return Ending::UsageLimit { resets_at, notice: why.to_owned() };
        }
        Ending::GaveUp { why: StopReason::Failed { program: self.program.name(), why }.to_string() }
    }

    /// `is_early` adds that the program exited in the middle of its turn.
    fn describe_exit(&self, exit: &Exit, is_early: bool) -> String {
        let reason = StopReason::Exited {
            program: self.program.name(),
            exit: &exit.to_string(),
            is_early,
            last_lines: &self.last_diagnostics,
        };
        reason.to_string()
    }

    /// Returns `None` for a line that is not JSON, or that the adapter does not know.
    fn parse(&self, line: &str) -> Option<Vec<AgentEvent>> {
        let json: Value = serde_json::from_str(line).ok()?;
        (Adapter::of(self.program).parse_line)(&json)
    }

    fn on_event(&mut self, event: AgentEvent) {
        if self.has_lost_session {
            return;
        }
        match event {
            AgentEvent::Started { session } => self.on_started(session),
            AgentEvent::Thinking => self.link.report_activity("thinking"),
            AgentEvent::Text(text) => self.on_text(&text),
            AgentEvent::ToolCall { id, tool, input } => self.on_tool_call(id, tool, &input),
            AgentEvent::ToolResult { id, text, is_error } => {
                let text = cut_middle(&text, MAX_ENTRY_BYTES);
                self.link.record(TranscriptEntry::ToolResult {
                    id,
                    text,
                    is_error,
                    images: Vec::new(),
                });
            }
            AgentEvent::Diagnostic(text) => self.on_diagnostic(&text),
            AgentEvent::CallUsage { call, usage } => {
                let reported = self.usage_by_call.entry(call).or_default();
                let increase = usage.saturating_sub(*reported);
                *reported = reported.plus(increase);
                self.report_usage(increase);
            }
            AgentEvent::SessionUsage(usage) => {
                self.report_usage(usage.saturating_sub(self.session.used));
            }
            AgentEvent::UsageLimit { resets_at } => self.on_usage_limit(resets_at),
            // On the agent's own login, a 402 comes from the provider and not from the meter.
            AgentEvent::PaymentRefused => self.is_refused_by_meter = !self.has_login,
            AgentEvent::Finished => self.status = ReportedStatus::Finished,
            AgentEvent::Failed(why) => {
                self.status = ReportedStatus::Failed(cut_middle(&why, MAX_DIAGNOSTIC_BYTES));
            }
        }
    }

    fn on_started(&mut self, session_id: String) {
        self.status = ReportedStatus::Working;
        // The id will be passed as an argument, so ignore one that could be read as a flag.
        if !session_id.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return;
        }
        let is_resuming = self.recorded_session.is_some() && !self.has_replied;
        self.has_lost_session = is_resuming && self.session.id != session_id;
        self.session.id = session_id;
    }

    fn on_text(&mut self, text: &str) {
        if text.trim().is_empty() {
            return;
        }
        self.last_text = cut_middle(text, MAX_ENTRY_BYTES);
        self.record_reply(self.last_text.clone(), Vec::new());
    }

    fn on_tool_call(&mut self, id: String, tool: String, input: &Value) {
        let subject = DESCRIBING_ARGUMENTS.iter().find_map(|name| input[name].as_str());
        let tree_prefix = format!("{}/", self.session.tree.display());
        let subject = subject.unwrap_or_default().replace(&tree_prefix, "");
        self.link.report_activity(headline(&format!("{tool} {}", subject.trim())));

        let arguments = cut_middle(&input.to_string(), MAX_ENTRY_BYTES);
        self.record_reply(String::new(), vec![ToolCall { id, name: tool, arguments }]);
    }

    fn on_usage_limit(&mut self, resets_at: Option<u64>) {
        // A metered agent has no login of its own, so its 429 is an ordinary failure.
        if !self.has_login {
            return;
        }
        let known_reset = self.usage_limit.and_then(|limit| limit.resets_at);
        self.usage_limit = Some(UsageLimit { resets_at: resets_at.or(known_reset) });
    }

    fn record_reply(&mut self, text: String, calls: Vec<ToolCall>) {
        self.has_replied = true;
        self.status = ReportedStatus::Working;
        self.link.record(TranscriptEntry::Reply { text, calls, raw: Value::Null });
    }

    /// Records the session in the transcript if it has changed, so that a later attempt can resume it.
    fn record_session(&mut self) {
        let is_worth_resuming = self.has_replied && !self.session.id.is_empty();
        if is_worth_resuming && self.recorded_session.as_ref() != Some(&self.session) {
            self.recorded_session = Some(self.session.clone());
            self.link.record(TranscriptEntry::Session(self.session.clone()));
        }
    }

    /// Reports usage on the agent's own login to the lead. The meter counts a metered agent's usage.
    fn report_usage(&mut self, increase: Usage) {
        if self.has_login && increase != Usage::default() {
            self.session.used = self.session.used.plus(increase);
            self.link.send(ToLead::Used(increase));
        }
    }
}

/// Keeps the start and the end of a text that is longer than `max_bytes`.
fn cut_middle(text: &str, max_bytes: usize) -> String {
    let mut capture = OutputCapture::new(max_bytes);
    capture.push(text.as_bytes());
    capture.into_text()
}
