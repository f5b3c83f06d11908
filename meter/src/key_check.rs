//! Finds out for free whether a provider accepts its key.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::oneshot;

use crate::health::halt_message;
use crate::http::Route;
use crate::provider_error::ErrorKind;
use crate::upstream::{Outgoing, SendFailure, Upstream, key_of};
use crate::{Halt, Provider};

const TIME_LIMIT: Duration = Duration::from_secs(20);

impl Provider {
    /// Sends a request with no messages. Providers check the key first, and then reject such a
    /// request at no charge. The error is one line, with the cause and the fix.
    pub async fn check_key(&self, model: &str) -> Result<(), String> {
        let Err(failure) = self.send_empty_request(model).await else { return Ok(()) };
        let halt = match &failure {
            SendFailure::NoKey { .. } => Halt::BadKey,
            SendFailure::NotConnected { .. } => Halt::Unreachable,
            SendFailure::AnswerLost { .. } => return Ok(()),
            SendFailure::Rejected { error, .. } => match error.kind {
                ErrorKind::Permanent(halt) => halt,
                ErrorKind::NoSuchPath => Halt::Unreachable,
                _ => return Ok(()),
            },
        };
        Err(halt_message(self, halt, failure.message()))
    }

    async fn send_empty_request(&self, model: &str) -> Result<(), SendFailure> {
        let upstream = Upstream::new(Arc::new(|_| oneshot::channel().1));
        let key = key_of(self).await?;
        let request = Outgoing {
            route: Route::of(self.wire()),
            model,
            is_streamed: false,
            query: None,
            headers: &[],
            body: json!({"model": model}).to_string().into(),
        };
        match tokio::time::timeout(TIME_LIMIT, upstream.send(self, key.as_deref(), request)).await {
            Ok(Err(failure)) => Err(failure),
            // A slow server says nothing against the key.
            Ok(Ok(_)) | Err(_) => Ok(()),
        }
    }
}
