//! Bodies and event streams, in bounded memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use reqwest::Response;
use reqwest::header::CONTENT_TYPE;
use sse_stream::{Error, Sse, SseStream};

use super::endpoint::cause;
use crate::rpc::errors;
use crate::{McpError, McpErrorKind, limits};

pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) type Events = BoxStream<'static, Result<Sse, Error>>;

fn too_large() -> McpError {
    let why = format!("its answer is larger than {} MiB", limits::MESSAGE_BYTES >> 20);
    McpError::new(McpErrorKind::Limit, why)
}

fn broken(error: reqwest::Error) -> McpError {
    errors::lost().and(Some(cause(error)))
}

pub(super) async fn read(mut response: Response) -> Result<Vec<u8>, McpError> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.len() + chunk.len() > limits::MESSAGE_BYTES {
            return Err(too_large());
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

pub(super) fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    kind.is_some_and(|kind| kind.to_ascii_lowercase().starts_with(EVENT_STREAM))
}

pub(super) fn events(response: Response) -> Events {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counted = since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(broken)?;
        let before = counted.fetch_add(chunk.len(), Ordering::Relaxed);
        if before + chunk.len() > limits::MESSAGE_BYTES { Err(too_large()) } else { Ok(chunk) }
    });
    let events = SseStream::from_bytes_stream(chunks);
    events.inspect_ok(move |_| since_event.store(0, Ordering::Relaxed)).boxed()
}

pub(super) fn is_too_large(error: &Error) -> bool {
    let Error::Body(cause) = error else { return false };
    cause.downcast_ref::<McpError>().is_some_and(|cause| cause.kind == McpErrorKind::Limit)
}
