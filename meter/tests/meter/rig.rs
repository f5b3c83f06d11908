//! A meter, its journal and a scripted provider.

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
pub struct Seen {
    pub number: usize,
    pub uri: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Seen {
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

pub struct Rig {
    pub meter: Meter,
    pub provider: Provider,
    pub facts: watch::Sender<Vec<Fact>>,
    pub seen: watch::Sender<Vec<Seen>>,
}

impl Rig {
    pub async fn new(wire: Wire, script: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let rig = Self::at(wire, &listener.local_addr().expect("an address").to_string());
        rig.serve(listener, script);
        rig
    }

    pub fn at(wire: Wire, address: &str) -> Self {
        let facts = watch::Sender::default();
        let provider = provider(
            json!({"wire": wire, "base_url": format!("http://{address}"), "key_env": "KEY"}),
        );
        Self {
            meter: Meter::new(options(&facts)).expect("a meter"),
            provider,
            facts,
            seen: watch::Sender::default(),
        }
    }

    pub fn serve(
        &self,
        listener: TcpListener,
        script: impl Fn(&Seen) -> Reply + Send + Sync + 'static,
    ) {
        let (log, script) = (self.seen.clone(), Arc::new(script));
        let app = axum::Router::new().fallback(
            move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
                let seen = Seen { number: log.borrow().len(), uri: uri.to_string(), headers, body };
                log.send_modify(|log| log.push(seen.clone()));
                script(&seen)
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
        let (wire, base_url) = (self.provider.wire(), self.provider.base_url());
        self.provider =
            provider(json!({"wire": wire, "base_url": base_url, "key_env": "KEY", name: value}));
        self
    }

    /// Starts a call, which goes on whether or not its result is awaited.
    pub fn start(&self, account: &str, body: &Value) -> tokio::task::JoinHandle<Response> {
        let (meter, provider, account) =
            (self.meter.clone(), self.provider.clone(), account.to_owned());
        let request = post(provider.wire(), body.to_string());
        tokio::spawn(async move { meter.call(&account, &provider, request).await })
    }

    pub async fn open(&self, account: &str, body: &Value) -> Response {
        self.start(account, body).await.expect("the call does not panic")
    }

    pub async fn call(&self, account: &str, body: &Value) -> (u16, String) {
        read(self.open(account, body).await).await
    }

    pub async fn send(&self, request: Request) -> (u16, String) {
        read(self.meter.call("a", &self.provider, request).await).await
    }

    pub fn sent(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub fn pick<T>(&self, pick: impl Fn(Fact) -> Option<T>) -> Vec<T> {
        self.facts.borrow().iter().cloned().filter_map(pick).collect()
    }

    pub fn reserved(&self) -> Vec<Spend> {
        self.pick(|fact| if let Fact::Reserved { bound, .. } = fact { Some(bound) } else { None })
    }

    pub fn settled(&self) -> Vec<Spend> {
        self.pick(|fact| if let Fact::Settled { spend, .. } = fact { Some(spend) } else { None })
    }

    pub fn total(&self) -> Spend {
        self.settled().into_iter().fold(Spend::default(), |sum, spend| sum + spend)
    }

    pub fn halts(&self) -> Vec<Halt> {
        self.pick(|fact| if let Fact::Halted { halt, .. } = fact { Some(halt) } else { None })
    }

    pub fn limits(&self) -> Vec<Limit> {
        self.pick(|fact| if let Fact::Capped { limit, .. } = fact { Some(limit) } else { None })
    }

    pub fn waits(&self) -> Vec<u64> {
        self.pick(
            |fact| if let Fact::Throttled { until_ms, .. } = fact { Some(until_ms) } else { None },
        )
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        let (mut facts, mut seen) = (self.facts.subscribe(), self.seen.subscribe());
        while !holds(self) {
            tokio::select! { _ = facts.changed() => {}, _ = seen.changed() => {} }
        }
    }
}

pub fn provider(config: Value) -> Provider {
    let config = serde_json::from_value(config).expect("a valid config");
    Provider::resolve("test", &config, None, &|_| Some(KEY.into())).expect("a provider")
}

pub fn options(facts: &watch::Sender<Vec<Fact>>) -> Options {
    let facts = facts.clone();
    let book: Book = Arc::new(move |fact| {
        facts.send_modify(|facts| facts.push(fact));
        let (stored, receiver) = oneshot::channel();
        _ = stored.send(());
        receiver
    });
    let (catalog, run_cap, spent) =
        (Catalog::new(BTreeMap::new()), Cap::default(), BTreeMap::new());
    Options { catalog, run_cap, cache_read_weight: 1.0, spent, first_call: 0, book }
}

pub fn token_cap(tokens: u64) -> Cap {
    Cap { tokens: Some(tokens), usd: None }
}

pub fn tokens(input: u64, output: u64) -> Tokens {
    Tokens { input, output, ..Tokens::default() }
}

pub fn post(wire: Wire, body: impl Into<Bytes>) -> Request {
    let path = match wire {
        Wire::Messages => "/v1/messages",
        Wire::Responses => "/v1/responses",
        Wire::Chat => "/v1/chat/completions",
    };
    Request { method: "POST".into(), path: path.into(), headers: Vec::new(), body: body.into() }
}

/// The status and the body, with `<cut>` where the body ended in an error.
pub async fn read(response: Response) -> (u16, String) {
    let chunks: Vec<_> = response.body.map(|chunk| chunk.unwrap_or("<cut>".into())).collect().await;
    (response.status, String::from_utf8_lossy(&chunks.concat()).into_owned())
}

/// Reads a body only as far as `text`.
pub async fn read_to(response: &mut Response, text: &str) {
    let mut got = String::new();
    while !got.contains(text) {
        let chunk = response.body.next().await.expect("more of the body").expect("no cut");
        got += &String::from_utf8_lossy(&chunk);
    }
}

pub fn reply(status: u16, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
    let builder = headers
        .iter()
        .fold(axum::http::Response::builder().status(status), |reply, &(name, value)| {
            reply.header(name, value)
        });
    builder.body(body.into()).expect("a valid reply")
}

pub fn json_reply(status: u16, body: &Value) -> Reply {
    reply(status, &[("content-type", "application/json")], body.to_string())
}

pub fn sse(body: impl Into<Body>) -> Reply {
    reply(200, &[("content-type", "text/event-stream")], body)
}

/// A stream that the test writes by hand.
#[derive(Clone)]
pub struct Feed {
    sender: mpsc::UnboundedSender<io::Result<Bytes>>,
    receiver: Arc<std::sync::Mutex<mpsc::UnboundedReceiver<io::Result<Bytes>>>>,
}

impl Feed {
    pub fn starting_with(text: &str) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let feed = Self { sender, receiver: Arc::new(receiver.into()) };
        feed.write(text);
        feed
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

impl Rig {
    /// The first request is answered with `feed`, and every later one at once with 10 tokens in and 5 out.
    pub async fn fed(wire: Wire, feed: &Feed) -> Self {
        let feed = feed.clone();
        Self::new(wire, move |seen| {
            if seen.number == 0 { feed.reply() } else { answer(wire, seen, tokens(10, 5)) }
        })
        .await
    }

    /// Every request is answered at once with this usage.
    pub async fn using(wire: Wire, used: Tokens) -> Self {
        Self::new(wire, move |seen| answer(wire, seen, used)).await
    }
}
