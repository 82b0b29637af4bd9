//! AWS's signatures and its framing of a stream, by AWS's own crates.

use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_eventstream::frame::{DecodedFrame, MessageFrameDecoder};
use bytes::{Bytes, BytesMut};
use hyper::Request;
use korch_core::Secret;
use serde_json::{Value, json};

use crate::fault::Fault;

/// The headers that sign this request for Bedrock.
pub(super) fn signature(
    request: &Request<Bytes>,
    region: &str,
    (key_id, secret_key, session_token): (&str, &Secret, Option<&Secret>),
) -> Result<Vec<(&'static str, String)>, Box<dyn std::error::Error>> {
    let session_token = session_token.map(|token| token.expose().to_owned());
    let identity =
        Credentials::new(key_id, secret_key.expose(), session_token, None, "korch").into();
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("bedrock")
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()?;
    let headers = request.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body());
    let signable = SignableRequest::new("POST", request.uri().to_string(), headers, body)?;
    let (headers, _) = sign(signable, &params.into())?.into_parts().0.into_parts();
    Ok(headers.iter().map(|header| (header.name(), header.value().into())).collect())
}

/// Cuts a body into its events.
pub(super) struct Frames(MessageFrameDecoder);

impl Default for Frames {
    fn default() -> Self {
        Self(MessageFrameDecoder::new_with_size_limits())
    }
}

impl Frames {
    /// The next whole event, as a JSON object whose one key is its type.
    pub fn next(&mut self, unread: &mut BytesMut) -> Result<Option<String>, Fault> {
        let unreadable = |error| Fault::passing(format!("the reply cannot be read: {error}"));
        let DecodedFrame::Complete(frame) = self.0.decode_frame(unread).map_err(unreadable)? else {
            return Ok(None);
        };
        let header = |name: &str| {
            let header = frame.headers().iter().find(|header| header.name().as_str() == name)?;
            Some(header.value().as_string().ok()?.as_str())
        };
        let payload = String::from_utf8_lossy(frame.payload());
        if let Some(kind) = header(":event-type") {
            return Ok(Some(format!("{{{}:{payload}}}", Value::from(kind))));
        }
        let said: Value = serde_json::from_str(&payload).unwrap_or_default();
        let message = said["message"].as_str().or(header(":error-message")).unwrap_or(&payload);
        let code = header(":exception-type").or(header(":error-code"));
        Err(Fault::in_stream(&json!({"code": code, "message": message})))
    }
}
