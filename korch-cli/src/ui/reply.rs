//! What goes back to the browser.
//!
//! The token is in no cookie, as a browser would send that to every port of this host. The script
//! keeps it, and sends it as a header. So a reload comes without it, and is refused with an empty
//! document whose script then fetches the page.

use std::fmt::Display;

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use korch::visible;
use maud::{DOCTYPE, Markup, html};
use serde::Serialize;

use super::assets::{self, POLICY};
use crate::exit::Failure;

/// The header by which the script asks for a page without the document around it.
const PART: &str = "x-korch-part";

/// A page's own markup, which [`wrap_response`] puts in a document unless the script asked for it.
#[derive(Clone)]
pub struct Page(pub StatusCode, pub Markup);

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        (self.0, axum::Extension(self), ()).into_response()
    }
}

/// What came of a form: something to tell the person, and perhaps a page to go to.
#[derive(Serialize)]
pub struct Done {
    note: String,
    go: Option<String>,
}

impl Done {
    pub fn new(note: impl Display) -> Self {
        Self { note: visible(&note.to_string()).into(), go: None }
    }

    pub fn go(self, address: String) -> Self {
        Self { go: Some(address), ..self }
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

/// Why a request came to nothing, in words for the person.
#[derive(Clone, Debug)]
pub struct Problem {
    pub status: StatusCode,
    pub message: String,
}

impl Problem {
    pub fn new(message: impl Display) -> Self {
        Self { status: StatusCode::BAD_REQUEST, message: visible(&message.to_string()).into() }
    }

    pub fn missing(message: impl Display) -> Self {
        Self { status: StatusCode::NOT_FOUND, ..Self::new(message) }
    }
}

impl From<korch::Error> for Problem {
    fn from(error: korch::Error) -> Self {
        let status = StatusCode::from_u16(error.code.http_status())
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        Self { status, ..Self::new(error.message) }
    }
}

macro_rules! problems_from {
    ($($error:ty),*) => {$(
        impl From<$error> for Problem {
            fn from(error: $error) -> Self {
                Self::new(error)
            }
        }
    )*};
}

problems_from!(Failure, korch::file::FileError, korch::mcp::McpError);

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, self.message).into_response()
    }
}

/// Gives a page its document, and every response the headers that keep it to itself.
pub async fn wrap_response(request: Request, next: Next) -> Response {
    let is_whole = request.method() == Method::GET && !request.headers().contains_key(PART);
    let module = assets::module(request.uri().path());
    let mut response = next.run(request).await;
    // The script is needed before there is a token, and holds no secret.
    if let Some(source) = module.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
        response =
            ([(header::CONTENT_TYPE, "text/javascript; charset=utf-8")], source).into_response();
    }
    let status = response.status();
    let markup = match response.extensions_mut().remove::<Page>() {
        Some(Page(_, page)) if is_whole => Some(document(page)),
        Some(Page(_, page)) => Some(page),
        None if is_whole && status == StatusCode::UNAUTHORIZED => Some(document(html! {})),
        None => None,
    };
    if let Some(markup) = markup {
        response = (status, Html(markup.into_string())).into_response();
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY.as_str()),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        response.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
    }
    response
}

fn document(page: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "korch" }
                (assets::tags())
            }
            body {
                #app { (page) }
                #locked .empty hidden {
                    h1 { "This console needs its token" }
                    p { "Open the whole address that " code { "korch ui" } " printed. It changes at each start." }
                }
                noscript .empty { "The console needs JavaScript." }
                #offline role="status" hidden { "korch ui does not answer. Trying again…" }
                #toast role="status" {}
                aside #stranded aria-label="Text that was not sent" {}
                dialog #confirm aria-labelledby="confirm-text" {
                    form method="dialog" {
                        p #confirm-text {}
                        .buttons.end {
                            button value="" { "Go back" }
                            button #confirm-yes .primary value="yes" {}
                        }
                    }
                }
            }
        }
    }
}
