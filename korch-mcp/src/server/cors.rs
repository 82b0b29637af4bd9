//! What a browser has to be told before it lets a page of another origin use a server.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};

/// Allows what a preflight asks for. `None` if the request is no preflight.
pub(super) fn answer_preflight(head: &Parts) -> Option<Response> {
    let method = head.headers.get(header::ACCESS_CONTROL_REQUEST_METHOD);
    let method = method.filter(|_| head.method == Method::OPTIONS)?;
    let mut leave = HeaderMap::new();
    leave.insert(header::ACCESS_CONTROL_ALLOW_METHODS, method.clone());
    for names in head.headers.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        leave.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
    leave.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from(600));
    Some((StatusCode::NO_CONTENT, leave).into_response())
}

/// Lets a page of this origin read the response that has these headers.
pub(super) fn share(headers: &mut HeaderMap, origin: Option<HeaderValue>) {
    headers.append(header::VARY, header::ORIGIN.into());
    if let Some(origin) = origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, HeaderValue::from_static("*"));
    }
}
