//! Opening a session, with or without `initialize`.

use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion, TASKS_EXTENSION_ID};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::Transport;
use serde_json::json;

use super::inbox::{Handler, Inbox, Tap};
use super::trace::RequestSpan;
use super::{Masks, Origin, RpcSession, errors};
use crate::{McpError, McpErrorKind, McpServerConfig};

/// The revisions to open with, in turn. `initialize` goes first: every server with a handshake
/// takes it, and one without says so, while many exit or fall silent at `server/discover`.
pub(crate) fn revisions(config: &McpServerConfig) -> Vec<ProtocolVersion> {
    let usual = || vec![ProtocolVersion::LATEST_WITH_INITIALIZE, ProtocolVersion::LATEST];
    config.pin().map_or_else(usual, |pin| vec![pin])
}

pub(crate) fn no_answer(config: &McpServerConfig) -> McpError {
    let why = format!("no answer within {:?} (`startup_timeout`)", config.time_to_start());
    McpError::new(McpErrorKind::Timeout, why)
}

impl RpcSession {
    pub(crate) async fn open<T: Transport<RoleClient> + 'static>(
        config: &McpServerConfig,
        revision: ProtocolVersion,
        masks: Arc<Masks>,
        origin: Origin,
        (transport, explain): (T, fn(T::Error) -> McpError),
    ) -> Result<Self, McpError> {
        let inbox = Arc::new(Inbox::new(config.name(), masks));
        let (method, lifecycle) = if revision.has_initialize() {
            ("initialize", ClientLifecycleMode::Initialize)
        } else {
            let preferred_versions = vec![revision.clone()];
            ("server/discover", ClientLifecycleMode::Discover { preferred_versions })
        };
        let capabilities = serde_json::from_value(
            json!({"elicitation": {"form": {}}, "extensions": {TASKS_EXTENSION_ID: {}}}),
        );
        let korch = Implementation::new("korch", env!("CARGO_PKG_VERSION"));
        let info = ClientConfig::new(capabilities.unwrap_or_default(), korch);
        let span = RequestSpan::new(&origin, &revision, method, None, None);
        let handler = Handler(inbox.clone(), info.with_protocol_version(revision));
        let tap = Tap { transport, inbox: inbox.clone(), explain };
        // The span is held but not entered: rmcp would keep the current one for the session's life.
        let service = handler.serve_with_lifecycle(tap, lifecycle).await;
        let service = service.map_err(|error| inbox.masks.error(errors::of_handshake(error)));
        let service = service.inspect_err(|error| span.fail(error))?;
        Self::new(service, inbox, origin)
    }
}
