//! Whose request it is, and what keeps one user's sessions, questions and tasks from another.

use std::any::Any;

use korch_core::RunValues;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// The user behind a request. The default is the one user of a server that tells none apart.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Caller {
    user: String,
    pub(super) values: RunValues,
}

impl Caller {
    /// The user of this id.
    pub fn new(user: impl Into<String>) -> Self {
        Self { user: user.into(), values: RunValues::default() }
    }

    /// Adds a value, which the tools that they call find with
    /// [`CallContext::get`](korch_core::CallContext::get).
    pub fn with<T: Any + Send + Sync>(mut self, value: T) -> Self {
        self.values.insert(value);
        self
    }

    /// The value of this type.
    pub fn get<T: Any>(&self) -> Option<&T> {
        self.values.get()
    }

    #[cfg(feature = "server-http")]
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Self {
        let head = request.extensions.get::<axum::http::request::Parts>();
        head.and_then(|head| head.extensions.get().cloned()).unwrap_or_default()
    }

    #[cfg(not(feature = "server-http"))]
    pub(super) fn of(_: &RequestContext<RoleServer>) -> Self {
        Self::default()
    }
}

/// Binds an id to the user who is given it, with no table to keep.
#[derive(Clone, Copy)]
pub(super) struct Seal([Uuid; 2]);

impl Seal {
    pub(super) fn random() -> Self {
        Self([Uuid::new_v4(), Uuid::new_v4()])
    }

    pub(super) fn close(&self, id: &str, caller: &Caller) -> String {
        // All that is hashed with the key has a fixed length, so nothing can be appended to it.
        let digest = Sha256::new()
            .chain_update(self.0[0])
            .chain_update(self.0[1])
            .chain_update(Sha256::digest(id))
            .chain_update(Sha256::digest(&caller.user));
        let mark: String =
            digest.finalize().iter().take(16).map(|it| format!("{it:02x}")).collect();
        format!("{id}.{mark}")
    }

    /// The id, if it was sealed for this caller.
    pub(super) fn open<'a>(&self, sealed: &'a str, caller: &Caller) -> Option<&'a str> {
        let id = sealed.split_once('.').map_or(sealed, |(id, _)| id);
        // Digests are compared, so that the time taken says nothing of the mark.
        (Sha256::digest(self.close(id, caller)) == Sha256::digest(sealed)).then_some(id)
    }
}
