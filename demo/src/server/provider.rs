//! Acts as the provider: validates a request, runs the script, and records the exchange.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use super::cache::PromptCache;
use super::completion::Completion;
use super::reply::{Fault, Reply};
use super::request::{Request, Wire};
use super::usage::Usage;
use super::wire::{ParsedRequest, ProviderError, vertex_model};
use super::{Exchange, Options};

/// On each wire, a stream's first two events hold nothing that the model wrote.
const EVENTS_BEFORE_CONTENT: usize = 2;

pub struct Provider {
    options: Options,
    script: Box<dyn Fn(&Request) -> Reply + Send + Sync>,
    records: Mutex<Records>,
}

/// What the provider remembers from one request to the next.
#[derive(Default)]
pub struct Records {
    pub exchanges: Vec<Exchange>,
    pub refusals: Vec<String>,
    cache: PromptCache,
}

/// An HTTP response, ready to send.
pub struct ProviderResponse {
    pub status: u16,
    pub content_type: &'static str,
    pub headers: Vec<(String, String)>,
    pub chunks: Vec<Vec<u8>>,
    /// Whether the connection drops after the last chunk.
    pub hangs_up: bool,
    /// What the call is billed.
    billed: Usage,
}

impl ProviderResponse {
    /// A JSON response that costs nothing.
    fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            content_type: "application/json",
            headers: Vec::new(),
            chunks: vec![body.to_string().into_bytes()],
            hangs_up: false,
            billed: Usage::default(),
        }
    }
}

impl Provider {
    pub fn new(
        options: Options,
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        Self { options, script: Box::new(script), records: Mutex::default() }
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers one POST. Blocks for as long as the script does.
    pub fn post(
        &self,
        path: &str,
        headers: Vec<(String, String)>,
        body: &[u8],
    ) -> ProviderResponse {
        let parse = |wire| ParsedRequest::new(wire, path, headers, body);
        // Gateways and clouds put an endpoint under paths of their own.
        let endpoint = path.split('?').next().unwrap_or_default();
        match endpoint.rsplit('/').next().unwrap_or_default() {
            "messages" => self.complete(parse(Wire::Messages)),
            "responses" => self.complete(parse(Wire::Responses)),
            "completions" | "invocations" => self.complete(parse(Wire::Chat)),
            "count_tokens" => self.count_tokens(&parse(Wire::Messages)),
            "input_tokens" => self.count_tokens(&parse(Wire::Responses)),
            _ if vertex_model(path).is_some() => self.complete(parse(Wire::Messages)),
            _ => {
                let error = ProviderError::Invalid(format!("There is no endpoint at {path}"));
                ProviderResponse { status: 404, ..self.refuse(Wire::Chat, &error) }
            }
        }
    }

    fn count_tokens(&self, parsed: &ParsedRequest) -> ProviderResponse {
        match self.check_key(&parsed.request) {
            Ok(()) => ProviderResponse::json(200, &json!({"input_tokens": parsed.prompt.tokens()})),
            Err(error) => self.refuse(parsed.request.wire, &error),
        }
    }

    fn complete(&self, parsed: ParsedRequest) -> ProviderResponse {
        let reply = self.validate(&parsed).and_then(|()| self.run_script(&parsed.request));
        let response = match reply {
            Ok(reply) => {
                let response = self.respond(&parsed, &reply);
                ProviderResponse { headers: reply.headers, ..response }
            }
            Err(error) => self.refuse(parsed.request.wire, &error),
        };
        self.records().exchanges.push(Exchange {
            request: parsed.request,
            status: response.status,
            usage: response.billed,
        });
        response
    }

    fn validate(&self, parsed: &ParsedRequest) -> Result<(), ProviderError> {
        let request = &parsed.request;
        self.check_key(request)?;
        if let Some(why) = &parsed.first_error {
            return Err(ProviderError::Invalid(why.clone()));
        }
        if let Err(why) = request.wire.format().check(request) {
            return Err(ProviderError::Invalid(why.to_owned()));
        }
        if let Some(name) = &self.options.required_header
            && request.header(name).is_none()
        {
            return Err(ProviderError::Invalid(format!("The {name} header is required")));
        }
        if self.options.rejects_images && !request.images().is_empty() {
            return Err(ProviderError::Invalid("This model does not support image input".into()));
        }
        let tokens = parsed.prompt.tokens();
        if let (Some(window), Some(limit)) = (self.options.context_window, request.max_output)
            && self.options.window_includes_output
            && tokens + limit > window
        {
            return Err(ProviderError::Invalid(format!(
                "'max_tokens' is too large: {limit}. The maximum context length is {window} tokens, \
                 and the request has {tokens} input tokens."
            )));
        }
        if let Some(window) = self.options.context_window
            && tokens > window
        {
            return Err(ProviderError::TooLong { tokens, window });
        }
        Ok(())
    }

    fn check_key(&self, request: &Request) -> Result<(), ProviderError> {
        let Some(key) = self.options.key.as_deref() else { return Ok(()) };
        let bearer =
            request.header("authorization").and_then(|value| value.strip_prefix("Bearer "));
        let has_api_key =
            request.wire == Wire::Messages && request.header("x-api-key") == Some(key);
        let has_azure_key = request.header("api-key") == Some(key);
        if bearer == Some(key) || has_api_key || has_azure_key {
            Ok(())
        } else {
            Err(ProviderError::BadKey)
        }
    }

    /// Runs the script. A failed assertion in it becomes an error that no client retries.
    fn run_script(&self, request: &Request) -> Result<Reply, ProviderError> {
        catch_unwind(AssertUnwindSafe(|| (self.script)(request)))
            .map_err(|_| ProviderError::Invalid("The script panicked".into()))
    }

    /// Records a refusal, and returns the wire's error response for it.
    fn refuse(&self, wire: Wire, error: &ProviderError) -> ProviderResponse {
        let (status, body) = wire.format().error(error);
        if let Some(message) = body["error"]["message"].as_str() {
            self.records().refusals.push(message.to_owned());
        }
        ProviderResponse::json(status, &body)
    }

    /// Builds the response that a script's reply asks for.
    fn respond(&self, parsed: &ParsedRequest, reply: &Reply) -> ProviderResponse {
        let ParsedRequest { request, prompt, .. } = parsed;
        let format = request.wire.format();
        if let Some((status, body)) = &reply.error {
            return ProviderResponse::json(*status, body);
        }
        let (error_status, overloaded) = format.error(&ProviderError::Overloaded);
        let error = reply.stream_error.as_ref().unwrap_or(&overloaded);
        let has_error = matches!(reply.fault, Some(Fault::StreamError | Fault::ErrorBeforeContent));
        if has_error && !request.is_streamed() {
            return ProviderResponse::json(error_status, error);
        }

        let mut completion = {
            let mut records = self.records();
            let prompt_usage = records.cache.charge(request, prompt);
            Completion::new(request, reply, prompt.hash(), prompt_usage, records.exchanges.len())
        };
        completion.has_late_reasoning = self.options.has_late_reasoning;
        let mut chunks = body_chunks(request, &completion);
        let mut billed = completion.billed;
        match reply.fault {
            Some(Fault::CutStream | Fault::StreamError) => chunks.truncate(chunks.len() / 2),
            Some(Fault::ErrorBeforeContent) => {
                chunks.truncate(EVENTS_BEFORE_CONTENT);
                billed = match request.wire {
                    Wire::Messages => Usage { output: billed.output.min(1), ..billed },
                    Wire::Responses | Wire::Chat => Usage::default(),
                };
            }
            Some(Fault::CutCall { .. }) | None => {}
        }
        if has_error {
            chunks
                .push(format.stream_error(request, &completion, error, chunks.len()).into_bytes());
        }
        ProviderResponse {
            status: 200,
            content_type: if request.is_streamed() {
                "text/event-stream"
            } else {
                "application/json"
            },
            headers: Vec::new(),
            chunks,
            hangs_up: reply.fault == Some(Fault::CutStream),
            billed,
        }
    }
}

/// One chunk for each event of a stream. A JSON body is sent in two halves, so that it can be cut too.
fn body_chunks(request: &Request, completion: &Completion) -> Vec<Vec<u8>> {
    let format = request.wire.format();
    if request.is_streamed() {
        return format.stream(request, completion).into_iter().map(String::into_bytes).collect();
    }
    let body = format.body(request, completion).to_string().into_bytes();
    body.chunks(body.len().div_ceil(2)).map(Vec::from).collect()
}
