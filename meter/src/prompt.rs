//! Splits a request's input into parts, each with a fingerprint and an upper bound on its tokens.
//!
//! No tokenizer makes more than one token from a byte, so the size of text bounds its tokens. Other
//! content gets a fixed allowance or is refused.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::value::RawValue;

use crate::Wire;
use crate::http::Refusal;
use crate::json::{self, Element, Object};
use crate::request_body::{LIMIT_FIELDS, RequestBody};

/// The allowance for an image. Its cost depends on its pixels, which its size in bytes doesn't show.
const IMAGE_TOKENS: u64 = 36_000;
/// The allowance for a tool that the client runs and the provider describes to the model.
const PREDEFINED_TOOL_TOKENS: u64 = 2000;
const PREDEFINED_TOOL_PREFIXES: [&str; 6] =
    ["apply_patch", "bash_", "computer", "local_shell", "memory_", "text_editor_"];
/// The types of messages, items and content that stand for nothing but what they hold.
const TEXT_TYPES: [&str; 27] = [
    "additional_tools",
    "agent_message",
    "apply_patch_call",
    "apply_patch_call_output",
    "computer_call",
    "computer_call_output",
    "custom_tool_call",
    "custom_tool_call_output",
    "function_call",
    "function_call_output",
    "local_shell_call",
    "local_shell_call_output",
    "message",
    "reasoning",
    "reasoning_text",
    "redacted_thinking",
    "refusal",
    "search_result",
    "shell_call",
    "shell_call_output",
    "summary_text",
    "thinking",
    "tool_removal",
    "tool_result",
    "tool_search_call",
    "tool_search_output",
    "tool_use",
];
/// Fields that hold reasoning, which may stand for more tokens than it shows.
const REASONING_FIELDS: [&str; 4] =
    ["encrypted_content", "extra_content", "reasoning_details", "signature"];
/// Fields that never reach the model.
const NON_PROMPT_FIELDS: [&str; 7] = [
    "client_metadata",
    "metadata",
    "prompt_cache_key",
    "stream",
    "stream_options",
    "temperature",
    "user",
];
/// Fields that decide how the same messages become tokens.
const TEMPLATE_SETTING_FIELDS: [&str; 5] =
    ["chat_template_kwargs", "context_management", "reasoning", "thinking", "truncation"];
/// No wire format nests content this deep, so deeper content is refused.
const MAX_DEPTH: usize = 8;

#[derive(Default)]
pub(crate) struct Prompt {
    /// The fingerprint of the model and its settings. One prompt's token count says something about
    /// another's only if they share it.
    pub settings_fingerprint: u64,
    /// The system text, the tools, and the other fields that the model may see.
    pub preamble: Vec<Part>,
    /// Each message's fingerprint also covers all the messages before it.
    pub messages: Vec<Part>,
    /// The bytes of the request that belong to no part.
    pub overhead_bytes: u64,
    /// Whether the request asks for cache entries that live longer, at a higher price.
    pub uses_long_cache: bool,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Part {
    pub fingerprint: u64,
    pub max_tokens: u64,
    /// Whether the part sends the model's earlier reasoning back to it.
    pub has_reasoning: bool,
}

impl Prompt {
    pub fn measure(body: &RequestBody, context_window: Option<u64>) -> Result<Self, Refusal> {
        let tool_bytes = body.json.get("tools").map_or(0, json::size);
        let mut measurer = PartMeasurer { context_window, tool_bytes, ..PartMeasurer::default() };
        let mut prompt =
            Self { settings_fingerprint: settings_fingerprint(body), ..Self::default() };
        let messages_field = if body.wire == Wire::Responses { "input" } else { "messages" };

        for (name, value) in &body.json.fields {
            let name = name.as_ref();
            prompt.overhead_bytes += json::field_overhead(name);
            if NON_PROMPT_FIELDS.contains(&name) || LIMIT_FIELDS.contains(&name) {
                prompt.overhead_bytes += json::size(value);
            } else if name == "cache_control" || name == "prompt_cache_options" {
                measurer.visit_cache_options(value);
            } else if name == messages_field {
                for message in json::elements(value) {
                    let previous = prompt.messages.last().map(|part| part.fingerprint);
                    prompt.messages.push(measurer.measure_block(previous, message)?);
                }
            } else if name == "system" {
                for (index, block) in json::elements(value).into_iter().enumerate() {
                    prompt.preamble.push(measurer.measure_block(index, block)?);
                }
            } else {
                prompt.preamble.push(measurer.measure_field(name, value)?);
            }
        }
        prompt.uses_long_cache = measurer.uses_long_cache;
        Ok(prompt)
    }
}

fn settings_fingerprint(body: &RequestBody) -> u64 {
    // Some servers leave the tools out of the prompt when none may be called.
    let tools_are_off =
        body.json.get("tool_choice").is_some_and(|choice| choice.get().contains(r#""none""#));
    let settings = TEMPLATE_SETTING_FIELDS.map(|name| body.json.get(name).map(RawValue::get));
    let mut hasher = DefaultHasher::new();
    (body.wire, &body.model, tools_are_off, settings).hash(&mut hasher);
    hasher.finish()
}

/// Measures the parts of one request, one after another.
///
/// A part's bound starts as its size in bytes. The `visit_` methods then hash its content, and
/// adjust the bound for whatever is not text.
#[derive(Default)]
struct PartMeasurer {
    context_window: Option<u64>,
    /// The size of the request's `tools` field.
    tool_bytes: u64,
    uses_long_cache: bool,
    /// The part that is being measured. Its fingerprint is still in `hasher`.
    part: Part,
    hasher: DefaultHasher,
    depth: usize,
}

impl PartMeasurer {
    /// Measures a message or a block of system text. `position` goes into its fingerprint.
    fn measure_block(&mut self, position: impl Hash, block: Element) -> Result<Part, Refusal> {
        self.start_part(position, block.size());
        self.visit_block(block)?;
        Ok(self.finish_part())
    }

    /// Measures a top-level field as one part.
    fn measure_field(&mut self, name: &str, value: &RawValue) -> Result<Part, Refusal> {
        self.start_part(name, json::size(value));
        if name == "tools" {
            self.visit_tools(value)?;
        } else {
            self.hash_raw(value);
        }
        Ok(self.finish_part())
    }

    fn start_part(&mut self, position: impl Hash, bytes: u64) {
        self.hasher = DefaultHasher::new();
        position.hash(&mut self.hasher);
        // The extra byte is the comma after the part.
        self.part = Part { max_tokens: bytes + 1, ..Part::default() };
    }

    fn finish_part(&self) -> Part {
        Part { fingerprint: self.hasher.finish(), ..self.part }
    }

    fn hash_raw(&mut self, value: &RawValue) {
        value.get().hash(&mut self.hasher);
    }

    /// Visits a message or one of its content blocks.
    fn visit_block(&mut self, element: Element) -> Result<(), Refusal> {
        let bytes = element.size();
        let block = match element {
            Element::Object(block) => block,
            Element::Other(value) => {
                self.hash_raw(value);
                return Ok(());
            }
        };
        let kind = block.get_string("type").unwrap_or_default();

        // Hash only the text of a text block, so that it has the fingerprint of the bare string.
        if matches!(kind.as_str(), "text" | "input_text" | "output_text")
            && let Some(text) = block.get("text")
        {
            if let Some(options) = block.get("cache_control") {
                self.visit_cache_options(options);
            }
            self.hash_raw(text);
            return Ok(());
        }

        // The part's bound already counts the block's bytes, so replace those.
        let tokens = self.max_block_tokens(&kind, &block, bytes)?;
        self.part.max_tokens = self.part.max_tokens.saturating_sub(bytes).saturating_add(tokens);
        if matches!(kind.as_str(), "thinking" | "redacted_thinking" | "reasoning") {
            self.part.has_reasoning = true;
        }
        self.visit_fields(block)
    }

    fn max_block_tokens(&self, kind: &str, block: &Object, bytes: u64) -> Result<u64, Refusal> {
        match kind {
            "image" | "image_url" | "input_image" | "computer_screenshot" => Ok(IMAGE_TOKENS),
            "document" if field_has_type(block, "source", "text") => Ok(bytes),
            "document" | "file" | "input_file" => self
                .context_window
                .ok_or_else(|| Refusal::unbounded("a file for a model of unknown context size")),
            // A reference loads a tool that was declared but has been left out of the prompt so far.
            "tool_reference" => Ok(bytes + self.tool_bytes),
            // The provider would fetch the content of this item from its own store.
            "" if block.get("id").is_some() && block.get("role").is_none() => {
                Err(Refusal::unbounded("an item that has only an `id`"))
            }
            _ if kind.is_empty() || TEXT_TYPES.contains(&kind) => Ok(bytes),
            _ => Err(Refusal::unbounded(format_args!("content of type `{kind}`"))),
        }
    }

    fn visit_tools(&mut self, tools: &RawValue) -> Result<(), Refusal> {
        for element in json::elements(tools) {
            match element {
                Element::Object(tool) => self.visit_tool(tool)?,
                Element::Other(value) => self.hash_raw(value),
            }
        }
        Ok(())
    }

    fn visit_tool(&mut self, tool: Object) -> Result<(), Refusal> {
        let kind = tool.get_string("type").unwrap_or_default();
        let is_predefined = tool.get_string("execution").as_deref() == Some("client")
            || field_has_type(&tool, "environment", "local")
            || PREDEFINED_TOOL_PREFIXES.iter().any(|prefix| kind.starts_with(prefix));
        let is_defined_by_client =
            matches!(kind.as_str(), "" | "custom" | "function" | "namespace");
        if is_predefined {
            self.part.max_tokens = self.part.max_tokens.saturating_add(PREDEFINED_TOOL_TOKENS);
        } else if !is_defined_by_client {
            return Err(Refusal::unbounded(format_args!("the server-side tool `{kind}`")));
        }
        self.visit_fields(tool)
    }

    fn visit_fields(&mut self, mut object: Object) -> Result<(), Refusal> {
        if self.depth == MAX_DEPTH {
            let message = format!("content is nested more than {MAX_DEPTH} levels deep");
            return Err(Refusal::invalid(message));
        }
        self.depth += 1;
        // Sort the fields, so that their order does not change the fingerprint.
        object.fields.sort_by(|(left, _), (right, _)| left.cmp(right));
        for (name, value) in object.fields {
            self.visit_field(&name, value)?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn visit_field(&mut self, name: &str, value: &RawValue) -> Result<(), Refusal> {
        // Clients move their cache marks from call to call, so those stay out of the fingerprint.
        if name == "cache_control" {
            self.visit_cache_options(value);
            return Ok(());
        }
        if holds_reasoning(name, value) {
            self.part.has_reasoning = true;
        }
        name.hash(&mut self.hasher);
        match name {
            "content" | "output" => {
                for block in json::elements(value) {
                    self.visit_block(block)?;
                }
            }
            "tools" => self.visit_tools(value)?,
            _ => self.hash_raw(value),
        }
        Ok(())
    }

    /// Notes whether the options give a cache entry a lifetime in hours.
    fn visit_cache_options(&mut self, options: &RawValue) {
        if let Some(options) = Object::from_value(options)
            && let Some(ttl) = options.get_string("ttl")
            && ttl.ends_with('h')
        {
            self.uses_long_cache = true;
        }
    }
}

/// Whether `object[field]["type"]` is `expected`.
fn field_has_type(object: &Object, field: &str, expected: &str) -> bool {
    let Some(inner) = object.get_object(field) else { return false };
    inner.get_string("type").as_deref() == Some(expected)
}

fn holds_reasoning(name: &str, value: &RawValue) -> bool {
    if name == "tool_calls" {
        return value.get().contains("thought_signature");
    }
    REASONING_FIELDS.contains(&name) && !json::is_null(value)
}
