//! A small client for all three wires, which keeps a conversation as a provider wants it.

use pleach_demo::{Server, Wire};
use serde_json::{Value, json};

pub const WIRES: [Wire; 3] = [Wire::Messages, Wire::Responses, Wire::Chat];

#[derive(Clone)]
pub struct Client {
    pub wire: Wire,
    pub url: String,
    pub headers: Vec<(&'static str, &'static str)>,
    pub body: Value,
}

pub struct Received {
    pub status: u16,
    pub headers: reqwest::header::HeaderMap,
    pub text: String,
    /// Whether the body ended normally, and not with a dropped connection.
    pub complete: bool,
}

impl Client {
    pub fn new(server: &Server, wire: Wire, prompt: &str) -> Self {
        let history = json!([{"role": "user", "content": prompt}]);
        let (path, body) = match wire {
            Wire::Messages => ("messages", json!({"messages": history, "max_tokens": 4000})),
            Wire::Responses => ("responses", json!({"input": history})),
            Wire::Chat => ("chat/completions", json!({"messages": history})),
        };
        let headers = vec![("anthropic-version", "2023-06-01"), ("authorization", "Bearer dummy")];
        Self { wire, url: format!("{}/v1/{path}", server.url()), headers, body }.with("model", "m")
    }

    pub fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.body[field] = value.into();
        self
    }

    pub fn limited(self, tokens: u64) -> Self {
        let field = if self.wire == Wire::Responses { "max_output_tokens" } else { "max_tokens" };
        self.with(field, tokens)
    }

    pub fn streamed(self) -> Self {
        self.with("stream", true).with("stream_options", json!({"include_usage": true}))
    }

    pub fn history(&mut self) -> &mut Vec<Value> {
        let field = if self.wire == Wire::Responses { "input" } else { "messages" };
        self.body[field].as_array_mut().expect("a list")
    }

    pub fn say(&mut self, text: &str) {
        self.history().push(json!({"role": "user", "content": text}));
    }

    /// Gets a reply of one tool call, and appends it and its result to the conversation.
    pub async fn take_turn(&mut self, result: &str) {
        let reply = self.send().await.json();
        let last = |list: &Value| list.as_array().and_then(|l| l.last()).cloned().expect("a call");
        let added = match self.wire {
            Wire::Messages => {
                let id = &last(&reply["content"])["id"];
                let result = json!({"type": "tool_result", "tool_use_id": id, "content": result});
                vec![
                    json!({"role": "assistant", "content": reply["content"]}),
                    json!({"role": "user", "content": [result]}),
                ]
            }
            Wire::Responses => {
                let id = &last(&reply["output"])["call_id"];
                let result =
                    json!({"type": "function_call_output", "call_id": id, "output": result});
                let mut items = reply["output"].as_array().expect("a list").clone();
                items.push(result);
                items
            }
            Wire::Chat => {
                let message = &reply["choices"][0]["message"];
                let id = &last(&message["tool_calls"])["id"];
                vec![
                    message.clone(),
                    json!({"role": "tool", "tool_call_id": id, "content": result}),
                ]
            }
        };
        self.history().extend(added);
    }

    pub async fn send(&self) -> Received {
        self.try_send().await.expect("a response")
    }

    pub async fn try_send(&self) -> reqwest::Result<Received> {
        #[allow(deprecated, reason = "the client needs some provider, though it never uses TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut request =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?.post(&self.url);
        for (name, value) in &self.headers {
            request = request.header(*name, *value);
        }
        let mut response = request.body(self.body.to_string()).send().await?;
        let mut bytes = Vec::new();
        let complete = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => bytes.extend(chunk),
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        Ok(Received { status, headers, text: pleach_text::from_output(&bytes), complete })
    }

    pub async fn assert_refused(&self, why: &str) {
        let Received { status, text, .. } = self.send().await;
        assert!(status == 400 && text.contains(why), "{:?}, {why}: {status} {text}", self.wire);
    }
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect("a JSON body")
    }

    /// Every value that a stream's events have at one of these JSON pointers.
    pub fn streamed(&self, pointers: &[&str]) -> Vec<Value> {
        let mut found = Vec::new();
        for data in self.text.lines().filter_map(|line| line.strip_prefix("data: ")) {
            if let Ok(event) = serde_json::from_str::<Value>(data)
                && let Some(value) = pointers.iter().find_map(|pointer| event.pointer(pointer))
                && !value.is_null()
            {
                found.push(value.clone());
            }
        }
        found
    }

    /// The pieces in which the arguments of a lone tool call arrived.
    pub fn argument_deltas(&self) -> Vec<String> {
        let chat = "/choices/0/delta/tool_calls/0/function/arguments";
        let deltas = self.streamed(&["/delta/partial_json", chat, "/delta"]);
        deltas.iter().filter_map(Value::as_str).map(Into::into).collect()
    }

    pub fn hit_limit(&self) -> bool {
        let responses = "/response/incomplete_details/reason";
        let reasons = self.streamed(&["/delta/stop_reason", "/choices/0/finish_reason", responses]);
        ["max_tokens", "max_output_tokens", "length"].iter().any(|r| reasons.contains(&json!(r)))
    }
}
