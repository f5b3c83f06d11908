//! Measures a request's input: cuts it into parts, each with a fingerprint and the most tokens that it can cost.
//!
//! No tokenizer makes more than one token of a byte, so text is bounded by its size. All else gets an allowance or
//! is refused.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::value::RawValue;

use crate::Wire;
use crate::ask::{Ask, LIMIT_FIELDS};
use crate::http::Refusal;
use crate::json::{self, Item, Object, size};

/// An image costs by its pixels, which its bytes don't tell.
const IMAGE_TOKENS: u64 = 16_000;
/// A tool that the client runs but the provider describes to the model.
const PREDEFINED_TOOL_TOKENS: u64 = 2000;
const PREDEFINED_TOOLS: [&str; 6] =
    ["apply_patch", "bash_", "computer", "local_shell", "memory_", "text_editor_"];
/// Fields that hold reasoning, which may stand for more tokens than it shows.
const REASONING_FIELDS: [&str; 4] =
    ["encrypted_content", "extra_content", "reasoning_details", "signature"];
/// Fields that never reach the model.
const UNSEEN_FIELDS: [&str; 7] = [
    "client_metadata",
    "metadata",
    "prompt_cache_key",
    "stream",
    "stream_options",
    "temperature",
    "user",
];
/// Fields that decide how the same messages become tokens.
const RENDERING_FIELDS: [&str; 5] =
    ["chat_template_kwargs", "context_management", "reasoning", "thinking", "truncation"];
/// No wire nests content this deep.
const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub(crate) struct Prompt {
    /// Fingerprint of the model and its settings. Token counts carry over only between prompts that share it.
    pub rendering: u64,
    /// System text, tools and other fields.
    pub head: Vec<Part>,
    /// The messages. Each fingerprint covers all messages up to that one.
    pub turns: Vec<Part>,
    /// Bytes of the request that no part covers.
    pub frame: u64,
    /// It asks for cache entries that live longer, at a higher price.
    pub long_cache: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Part {
    pub print: u64,
    pub tokens: u64,
    pub replays_reasoning: bool,
}

impl Prompt {
    pub fn measure(ask: &Ask, context_window: Option<u64>) -> Result<Self, Refusal> {
        let tool_bytes = ask.fields.get("tools").map_or(0, size);
        let mut scale = Scale { context_window, tool_bytes, ..Scale::default() };
        let mut prompt = Self { rendering: rendering(ask), ..Self::default() };
        let turns_field = if ask.wire == Wire::Responses { "input" } else { "messages" };
        for &(ref name, value) in &ask.fields.0 {
            prompt.frame += json::field_size(name);
            match name.as_ref() {
                name if UNSEEN_FIELDS.contains(&name) || LIMIT_FIELDS.contains(&name) => {
                    prompt.frame += size(value)
                }
                "cache_control" | "prompt_cache_options" => scale.note_cache_mark(value),
                name if name == turns_field => {
                    for turn in json::list(value) {
                        let before = prompt.turns.last().map(|part| part.print);
                        prompt
                            .turns
                            .push(scale.weigh(before, turn.size(), |scale| scale.block(turn))?);
                    }
                }
                "system" => {
                    for (index, block) in json::list(value).into_iter().enumerate() {
                        prompt
                            .head
                            .push(scale.weigh(index, block.size(), |scale| scale.block(block))?);
                    }
                }
                "tools" => {
                    prompt.head.push(scale.weigh("tools", size(value), |scale| scale.tools(value))?)
                }
                name => {
                    prompt.head.push(scale.weigh(name, size(value), |scale| scale.verbatim(value))?)
                }
            }
        }
        prompt.long_cache = scale.long_cache;
        Ok(prompt)
    }
}

fn rendering(ask: &Ask) -> u64 {
    let mut hasher = DefaultHasher::new();
    // Some servers leave the tools out of the prompt when none may be called.
    let tools_off =
        ask.fields.get("tool_choice").is_some_and(|choice| choice.get().contains(r#""none""#));
    let settings = RENDERING_FIELDS.map(|name| ask.fields.get(name).map(RawValue::get));
    (ask.wire, &ask.model, tools_off, settings).hash(&mut hasher);
    hasher.finish()
}

/// Weighs one part after another.
#[derive(Default)]
struct Scale {
    context_window: Option<u64>,
    tool_bytes: u64,
    long_cache: bool,
    hasher: DefaultHasher,
    part: Part,
    depth: usize,
}

type Walk = fn(&mut Scale, &RawValue) -> Result<(), Refusal>;

impl Scale {
    fn weigh(
        &mut self,
        place: impl Hash,
        bytes: u64,
        walk: impl FnOnce(&mut Self) -> Result<(), Refusal>,
    ) -> Result<Part, Refusal> {
        self.hasher = DefaultHasher::new();
        place.hash(&mut self.hasher);
        self.part = Part { tokens: bytes + 1, ..Part::default() };
        walk(self)?;
        Ok(Part { print: self.hasher.finish(), ..self.part })
    }

    fn verbatim(&mut self, value: &RawValue) -> Result<(), Refusal> {
        value.get().hash(&mut self.hasher);
        Ok(())
    }

    fn content(&mut self, value: &RawValue) -> Result<(), Refusal> {
        json::list(value).into_iter().try_for_each(|item| self.block(item))
    }

    /// A message or one of its blocks. A string and a text block get the same fingerprint.
    fn block(&mut self, item: Item) -> Result<(), Refusal> {
        let bytes = item.size();
        let block = match item {
            Item::Object(block) => block,
            Item::Other(value) => return self.verbatim(value),
        };
        let kind = block.text("type").unwrap_or_default();
        match (kind.as_str(), block.get("text")) {
            ("text" | "input_text" | "output_text", Some(text)) => {
                block.get("cache_control").inspect(|mark| self.note_cache_mark(mark));
                self.verbatim(text)
            }
            _ => {
                self.allow_for(&kind, &block, bytes)?;
                self.fields(block)
            }
        }
    }

    fn allow_for(&mut self, kind: &str, block: &Object, bytes: u64) -> Result<(), Refusal> {
        let is_plain_text = || {
            block.object("source").and_then(|source| source.text("type")).as_deref() == Some("text")
        };
        let tokens = match kind {
            "image" | "image_url" | "input_image" | "computer_screenshot" => IMAGE_TOKENS,
            "document" if is_plain_text() => bytes,
            "document" | "file" | "input_file" => self
                .context_window
                .ok_or_else(|| Refusal::unbounded("a file for a model of unknown context size"))?,
            // It unfolds a tool that was declared but kept out of the prompt so far.
            "tool_reference" => bytes + self.tool_bytes,
            "audio_url" | "container_upload" | "input_audio" | "input_video" | "item_reference"
            | "video_url" => {
                return Err(Refusal::unbounded(format_args!("content of type `{kind}`")));
            }
            _ => bytes,
        };
        self.part.tokens = self.part.tokens.saturating_sub(bytes).saturating_add(tokens);
        self.part.replays_reasoning |=
            matches!(kind, "thinking" | "redacted_thinking" | "reasoning" | "compaction");
        Ok(())
    }

    fn tools(&mut self, tools: &RawValue) -> Result<(), Refusal> {
        for item in json::list(tools) {
            let tool = match item {
                Item::Object(tool) => tool,
                Item::Other(value) => {
                    self.verbatim(value)?;
                    continue;
                }
            };
            let kind = tool.text("type").unwrap_or_default();
            let runs_here = tool.text("execution").as_deref() == Some("client")
                || tool.object("environment").and_then(|place| place.text("type")).as_deref()
                    == Some("local");
            if runs_here || PREDEFINED_TOOLS.iter().any(|name| kind.starts_with(name)) {
                self.part.tokens = self.part.tokens.saturating_add(PREDEFINED_TOOL_TOKENS);
            } else if !matches!(kind.as_str(), "" | "custom" | "function" | "namespace") {
                return Err(Refusal::unbounded(format_args!("the server-side tool `{kind}`")));
            }
            self.fields(tool)?;
        }
        Ok(())
    }

    fn fields(&mut self, Object(mut fields): Object) -> Result<(), Refusal> {
        if self.depth == MAX_DEPTH {
            return Err(Refusal::invalid(format!(
                "content is nested more than {MAX_DEPTH} levels deep"
            )));
        }
        self.depth += 1;
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, value) in fields {
            let walk: Walk = match name.as_ref() {
                "cache_control" => {
                    self.note_cache_mark(value);
                    continue;
                }
                "content" | "output" => Self::content,
                "tools" => Self::tools,
                _ => Self::verbatim,
            };
            let is_reasoning = REASONING_FIELDS.contains(&name.as_ref())
                || name == "tool_calls" && value.get().contains("thought_signature");
            self.part.replays_reasoning |= is_reasoning && value.get() != "null";
            name.hash(&mut self.hasher);
            walk(self, value)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn note_cache_mark(&mut self, mark: &RawValue) {
        self.long_cache |= Object::of(mark)
            .and_then(|mark| mark.text("ttl"))
            .is_some_and(|ttl| ttl.ends_with('h'));
    }
}
