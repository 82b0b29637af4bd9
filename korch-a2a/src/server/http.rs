//! Says whose request it is and bounds it, before the official binding reads it.

use std::sync::Arc;

use a2a::{A2AError, JsonRpcId, JsonRpcResponse, error_code};
use a2a_server::jsonrpc::{MAX_REQUEST_BODY_BYTES, jsonrpc_router};
use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use korch_serve::{Host, Refusal, read_body};
use tower_service::Service;

use super::handler::Handler;
use super::parts::{JSON, essence};

/// How many JSON values a request may have. Each takes far more memory than its text.
const MAX_VALUES: usize = 100_000;

pub(super) async fn respond(
    host: Host,
    challenge: Option<HeaderValue>,
    request: Request,
) -> Response {
    let (handler, request) = match admit(host, request).await {
        Ok(admitted) => admitted,
        Err(refusal) => return refuse(refusal, challenge),
    };
    // The binding hands its handler only the headers, so each request gets one that knows its user.
    let called = jsonrpc_router(Arc::new(handler)).call(request);
    let Ok(mut response) = called.await;
    // So that a proxy passes each event on as it comes.
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

async fn admit(host: Host, request: Request) -> Result<(Handler, Request), Refusal> {
    let (head, body) = request.into_parts();
    let visitor = host.identify(head.clone()).await?;
    // A page of another site can send any other type without the server's leave.
    let kind = head.headers.get(header::CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    if !matches!(&*essence(kind.unwrap_or_default()), JSON | "application/a2a+json") {
        let why = "the request's Content-Type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
    }
    let body = read_body(body, MAX_REQUEST_BODY_BYTES).await?;
    if count_values(&body) > MAX_VALUES {
        let why = format!("a request may have {MAX_VALUES} JSON values");
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why));
    }
    // The binding's one route is `/`, and the query may have the version.
    let target = format!("/?{}", head.uri.query().unwrap_or_default());
    let request = Request::post(target).body(body.into());
    let mut request = request.map_err(|why| Refusal::new(StatusCode::BAD_REQUEST, why))?;
    *request.headers_mut() = head.headers;
    Ok((Handler { host, visitor }, request))
}

/// At least as many as the JSON has within its outermost value.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !is_in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn refuse(Refusal { status, message, .. }: Refusal, challenge: Option<HeaderValue>) -> Response {
    let code = match status {
        StatusCode::UNSUPPORTED_MEDIA_TYPE => error_code::CONTENT_TYPE_NOT_SUPPORTED,
        _ if status.is_server_error() => error_code::INTERNAL_ERROR,
        _ => error_code::INVALID_REQUEST,
    };
    let error = JsonRpcResponse::error(JsonRpcId::Null, A2AError::new(code, message).into());
    let challenge = challenge.filter(|_| status == StatusCode::UNAUTHORIZED);
    (status, challenge.map(|scheme| [(header::WWW_AUTHENTICATE, scheme)]), Json(error))
        .into_response()
}
