//! rmcp's errors in korch's terms.

use rmcp::ServiceError;
use rmcp::model::ErrorData;
use rmcp::service::ClientInitializeError;
use rmcp::transport::DynamicTransportError;

use super::decode::TOO_LARGE;
use crate::config::as_text;
use crate::{McpError, McpErrorKind};

const CONNECTION_CLOSED: i32 = -32_000;
const REQUEST_TIMEOUT: i32 = -32_001;
const HTTP_TIMEOUT: i32 = 408;

pub(crate) fn lost() -> McpError {
    McpError::new(McpErrorKind::ConnectionLost, "the connection ended before an answer came")
}

pub(super) fn of_request(error: ServiceError) -> McpError {
    match error {
        ServiceError::McpError(error) => of_server(error),
        ServiceError::TransportSend(error) => of_transport(error),
        ServiceError::TransportClosed | ServiceError::Cancelled { .. } => lost(),
        other => McpError::new(McpErrorKind::Protocol, other),
    }
}

pub(super) fn of_handshake(error: ClientInitializeError) -> McpError {
    match error {
        ClientInitializeError::JsonRpcError(error) => of_server(error),
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        ClientInitializeError::ConnectionClosed(_) => lost(),
        ClientInitializeError::NoCompatibleProtocolVersion { server_supported, .. } => {
            let offered: Vec<_> = server_supported.iter().map(|known| known.as_str()).collect();
            let why = format!("it speaks only the protocol revisions [{}]", offered.join(", "));
            McpError::new(McpErrorKind::Failed, why)
        }
        other => McpError::new(McpErrorKind::Protocol, other),
    }
}

fn of_server(error: ErrorData) -> McpError {
    // A proxy built on an official SDK passes on that SDK's errors about the server behind it.
    let kind = match error.code.0 {
        _ if error.code == TOO_LARGE => McpErrorKind::Limit,
        REQUEST_TIMEOUT | HTTP_TIMEOUT => McpErrorKind::Timeout,
        // Servers also use this code for failures of their own.
        CONNECTION_CLOSED if error.message.contains("Connection closed") => {
            McpErrorKind::ConnectionLost
        }
        _ => McpErrorKind::Failed,
    };
    let detail = error.data.map(as_text).filter(|data| !["", "null", "{}"].contains(&&**data));
    McpError::new(kind, error.message).and(detail)
}

fn of_transport(error: DynamicTransportError) -> McpError {
    error.error.downcast().map_or_else(|_| lost(), |error| *error)
}
