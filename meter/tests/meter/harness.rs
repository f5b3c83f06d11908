//! Sets up a meter with an in-memory journal and a scripted provider.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{HeaderMap, Uri};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use pleach_meter::*;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot, watch};

use crate::wires::answer;

pub const KEY: &str = "sk-dummy-0123456789abcdefghij";
pub const WIRES: [Wire; 3] = [Wire::Messages, Wire::Responses, Wire::Chat];

pub type Reply = axum::response::Response;

/// A request as the provider got it.
#[derive(Clone)]
pub struct ReceivedRequest {
    /// Its position among the requests, from 0.
    pub number: usize,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl ReceivedRequest {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the meter sends JSON")
    }

    pub fn limit(&self) -> u64 {
        let json = self.json();
        json["max_tokens"]
            .as_u64()
            .or(json["max_output_tokens"].as_u64())
            .expect("the meter sends a limit")
    }
}

pub struct Harness {
    pub meter: Meter,
    pub provider: Provider,
    pub facts: watch::Sender<Vec<Fact>>,
    pub received: watch::Sender<Vec<ReceivedRequest>>,
}

impl Harness {
    pub async fn new(
        wire: Wire,
        script: impl Fn(&ReceivedRequest) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let harness =
            Self::at_address(wire, &listener.local_addr().expect("an address").to_string());
        harness.serve(listener, script);
        harness
    }

    /// Makes a meter whose provider is at `address`, and starts no server.
    pub fn at_address(wire: Wire, address: &str) -> Self {
        let facts = watch::Sender::default();
        let provider = provider(
            json!({"wire": wire, "base_url": format!("http://{address}"), "key_env": "KEY"}),
        );
        Self {
            meter: Meter::new(options(&facts)).expect("a meter"),
            provider,
            facts,
            received: watch::Sender::default(),
        }
    }

    pub fn serve(
        &self,
        listener: TcpListener,
        script: impl Fn(&ReceivedRequest) -> Reply + Send + Sync + 'static,
    ) {
        let log = self.received.clone();
        let script = Arc::new(script);
        let app = axum::Router::new().fallback(
            move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
                let received = ReceivedRequest {
                    number: log.borrow().len(),
                    uri: uri.to_string(),
                    headers,
                    body,
                };
                log.send_modify(|log| log.push(received.clone()));
                script(&received)
            },
        );
        tokio::spawn(async { axum::serve(listener, app).await });
    }

    pub fn with_options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = options(&self.facts);
        change(&mut options);
        self.meter = Meter::new(options).expect("a meter");
        self
    }

    pub fn with_setting(mut self, name: &str, value: Value) -> Self {
        let wire = self.provider.wire();
        let base_url = self.provider.base_url();
        self.provider =
            provider(json!({"wire": wire, "base_url": base_url, "key_env": "KEY", name: value}));
        self
    }

    /// Starts a call, which goes on whether or not its result is awaited.
    pub fn start(&self, account: &str, body: &Value) -> tokio::task::JoinHandle<ModelResponse> {
        let meter = self.meter.clone();
        let provider = self.provider.clone();
        let account = account.to_owned();
        let request = post(provider.wire(), body.to_string());
        tokio::spawn(async move { meter.call(&account, &provider, request).await })
    }

    /// Makes a call, and leaves the body unread.
    pub async fn open(&self, account: &str, body: &Value) -> ModelResponse {
        self.start(account, body).await.expect("the call does not panic")
    }

    /// Makes a call, and returns the status and the whole body.
    pub async fn call(&self, account: &str, body: &Value) -> (u16, String) {
        read(self.open(account, body).await).await
    }

    pub async fn send(&self, request: ModelRequest) -> (u16, String) {
        read(self.meter.call("a", &self.provider, request).await).await
    }

    pub fn sent(&self) -> Vec<ReceivedRequest> {
        self.received.borrow().clone()
    }

    fn collect_facts<T>(&self, pick: impl Fn(Fact) -> Option<T>) -> Vec<T> {
        self.facts.borrow().iter().cloned().filter_map(pick).collect()
    }

    pub fn reserved(&self) -> Vec<Spend> {
        self.collect_facts(
            |fact| if let Fact::Reserved { bound, .. } = fact { Some(bound) } else { None },
        )
    }

    pub fn settled(&self) -> Vec<Spend> {
        self.collect_facts(
            |fact| if let Fact::Settled { spend, .. } = fact { Some(spend) } else { None },
        )
    }

    pub fn total(&self) -> Spend {
        self.settled().into_iter().fold(Spend::default(), |sum, spend| sum + spend)
    }

    pub fn halts(&self) -> Vec<Halt> {
        self.collect_facts(
            |fact| if let Fact::Halted { halt, .. } = fact { Some(halt) } else { None },
        )
    }

    pub fn capped_limits(&self) -> Vec<Limit> {
        self.collect_facts(
            |fact| if let Fact::Capped { limit, .. } = fact { Some(limit) } else { None },
        )
    }

    /// The Unix time at which each back-off ends.
    pub fn back_offs(&self) -> Vec<u64> {
        self.collect_facts(|fact| {
            if let Fact::Throttled { until_ms, .. } = fact { Some(until_ms) } else { None }
        })
    }

    pub async fn wait_until(&self, condition: impl Fn(&Self) -> bool) {
        let mut facts = self.facts.subscribe();
        let mut received = self.received.subscribe();
        while !condition(self) {
            tokio::select! { _ = facts.changed() => {}, _ = received.changed() => {} }
        }
    }
}

pub fn provider(config: Value) -> Provider {
    let config = serde_json::from_value(config).expect("a valid config");
    Provider::resolve("test", &config, None, &|_| Some(KEY.into())).expect("a provider")
}

pub fn options(facts: &watch::Sender<Vec<Fact>>) -> Options {
    let facts = facts.clone();
    let book: FactSink = Arc::new(move |fact| {
        facts.send_modify(|facts| facts.push(fact));
        let (stored, receiver) = oneshot::channel();
        _ = stored.send(());
        receiver
    });
    Options {
        catalog: Catalog::default(),
        run_cap: Cap::default(),
        cache_read_weight: 1.0,
        spent: BTreeMap::new(),
        first_call: 0,
        book,
    }
}

pub fn token_cap(tokens: u64) -> Cap {
    Cap { tokens: Some(tokens), usd: None }
}

pub fn tokens(input: u64, output: u64) -> Tokens {
    Tokens { input, output, ..Tokens::default() }
}

pub fn post(wire: Wire, body: impl Into<Bytes>) -> ModelRequest {
    let path = match wire {
        Wire::Messages => "/v1/messages",
        Wire::Responses => "/v1/responses",
        Wire::Chat => "/v1/chat/completions",
    };
    ModelRequest {
        method: "POST".into(),
        path: path.into(),
        headers: Vec::new(),
        body: body.into(),
    }
}

/// The status and the body, with `<cut>` where the body ended in an error.
pub async fn read(response: ModelResponse) -> (u16, String) {
    let chunks: Vec<_> = response.body.map(|chunk| chunk.unwrap_or("<cut>".into())).collect().await;
    (response.status, pleach_text::from_output(&chunks.concat()))
}

/// Reads a body only as far as `text`.
pub async fn read_until(response: &mut ModelResponse, text: &str) {
    let mut got = String::new();
    while !got.contains(text) {
        let chunk = response.body.next().await.expect("more of the body").expect("no cut");
        got += &pleach_text::from_output(&chunk);
    }
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
    let mut builder = axum::http::Response::builder().status(status);
    for &(name, value) in headers {
        builder = builder.header(name, value);
    }
    builder.body(body.into()).expect("a valid reply")
}

pub fn json_reply(status: u16, body: &Value) -> Reply {
    reply(status, &[("content-type", "application/json")], body.to_string())
}

pub fn sse(body: impl Into<Body>) -> Reply {
    reply(200, &[("content-type", "text/event-stream")], body)
}

/// A provider's stream that the test writes piece by piece.
#[derive(Clone)]
pub struct ManualStream {
    sender: mpsc::UnboundedSender<io::Result<Bytes>>,
    receiver: Arc<std::sync::Mutex<mpsc::UnboundedReceiver<io::Result<Bytes>>>>,
}

impl ManualStream {
    pub fn starting_with(text: &str) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let upstream = Self { sender, receiver: Arc::new(receiver.into()) };
        upstream.write(text);
        upstream
    }

    pub fn write(&self, text: &str) {
        _ = self.sender.send(Ok(Bytes::copy_from_slice(text.as_bytes())));
    }

    pub fn cut(&self) {
        _ = self.sender.send(Err(io::Error::other("cut")));
    }

    pub fn reply(&self) -> Reply {
        let receiver = self.receiver.clone();
        sse(Body::from_stream(stream::poll_fn(move |context| {
            receiver.lock().expect("a lock").poll_recv(context)
        })))
    }
}

impl Harness {
    /// The first request is answered with `upstream`, and every later one at once with 10 tokens in and 5 out.
    pub async fn with_first_stream(wire: Wire, upstream: &ManualStream) -> Self {
        let upstream = upstream.clone();
        Self::new(wire, move |received| {
            if received.number == 0 {
                upstream.reply()
            } else {
                answer(wire, received, tokens(10, 5))
            }
        })
        .await
    }

    /// Every request is answered at once with this usage.
    pub async fn with_usage(wire: Wire, used: Tokens) -> Self {
        Self::new(wire, move |received| answer(wire, received, used)).await
    }
}
