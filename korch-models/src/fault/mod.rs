//! Tells from what a provider said whether to wait, compact, fall back or give up.

mod report;
mod wait;

use std::error::Error;

use hyper::StatusCode;
use hyper::header::{HeaderMap, LOCATION};
use korch_core::{ModelError, ModelErrorKind};
use serde_json::Value;

use self::report::Report;

/// A [`ModelError`], and what it says of the request.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub error: ModelError,
    pub blame: Blame,
}

/// What has to change for a request to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    /// Nothing that korch could change.
    Elsewhere,
    Credentials,
    /// Something in the request, which the provider may not have named.
    Request,
    /// Something in the request only if the provider named it. Local servers answer 500 to what
    /// their model cannot do, OpenRouter 404, and some say it inside the stream.
    RequestIfNamed,
}

impl Fault {
    /// A fault of this one request, which says nothing of the provider's health.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        let mut error = ModelError::new(kind, message.into());
        error.is_outage = false;
        Self { error, blame: Blame::Elsewhere }
    }

    /// Says that other requests would likely fail in the same way.
    pub fn outage(mut self) -> Self {
        self.error.is_outage = true;
        self
    }

    /// A connection or a stream that broke.
    pub fn passing(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Passing, message).outage()
    }

    pub fn lasting(message: impl Into<String>) -> Self {
        Self::new(ModelErrorKind::Lasting, message)
    }

    /// A reply that stopped for a reason that says it is not whole.
    pub fn ended(reason: &str) -> Self {
        Self::new(ModelErrorKind::Passing, format!("the reply ended with `{reason}`"))
    }

    /// A stream that began well and then said what a 400 says.
    pub fn bad_request(message: impl Into<String>) -> Self {
        Self { blame: Blame::Request, ..Self::lasting(message) }
    }

    pub fn window_full() -> Self {
        Self::new(ModelErrorKind::ContextFull, "the context window filled up during the reply")
    }

    pub fn of_transport(error: impl Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        // The I/O errors around a TLS error hide its type, so only its words are left to go by.
        let untrusted = message.contains("invalid peer certificate");
        if untrusted { Self::lasting(message).outage() } else { Self::passing(message) }
    }

    /// An error inside a stream that began well.
    pub fn in_stream(error: &Value) -> Self {
        let report = Report::new(error);
        Self::reported(&report, report.implied_status(), "the reply failed")
    }

    pub fn of_response(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Self {
        let text = || Value::from(String::from_utf8_lossy(body).trim());
        let mut report = Report::new(&serde_json::from_slice(body).unwrap_or_else(|_| text()));
        if let Some(to) = headers.get(LOCATION).filter(|_| status.is_redirection()) {
            let to = String::from_utf8_lossy(to.as_bytes());
            report.message =
                format!("redirects are not followed; if you trust {to}, set `base_url`");
        }
        report.wait = wait::in_headers(headers).or(report.wait);
        let status = status.as_u16();
        let mut fault = Self::reported(&report, Some(status), &format!("HTTP {status}"));
        let advice = headers.get("x-should-retry").and_then(|advice| advice.to_str().ok());
        fault.error.kind = match (advice, fault.error.kind) {
            (Some("true"), ModelErrorKind::Lasting) if !report.is_safety_stop() => {
                ModelErrorKind::Passing
            }
            (Some("false"), ModelErrorKind::Passing | ModelErrorKind::RateLimited) => {
                ModelErrorKind::Unavailable
            }
            (_, kind) => kind,
        };
        fault
    }

    fn reported(report: &Report, status: Option<u16>, preface: &str) -> Self {
        let kind = report.kind(status);
        let mut error = ModelError::new(kind, format!("{preface}: {}", report.message));
        error.retry_after = report.wait;
        let blame = match (kind, status) {
            _ if report.is_safety_stop() => return Self { error, blame: Blame::Elsewhere },
            (ModelErrorKind::Lasting, Some(401 | 403)) => Blame::Credentials,
            (ModelErrorKind::Lasting, _) if report.blames_the_key() => Blame::Credentials,
            (ModelErrorKind::Lasting, Some(400 | 415 | 422)) => Blame::Request,
            (ModelErrorKind::Lasting | ModelErrorKind::Passing, None | Some(404 | 500 | 501)) => {
                Blame::RequestIfNamed
            }
            _ => Blame::Elsewhere,
        };
        let is_wrong_address = matches!(status, Some(300..400 | 404 | 405));
        error.is_outage |= blame == Blame::Credentials || is_wrong_address;
        error.is_outage &= !report.blames_the_model();
        Self { error, blame }
    }
}
