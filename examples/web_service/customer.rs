//! Who is calling, and what is theirs.

use axum::extract::FromRequestParts;
use axum::http::{StatusCode, header, request::Parts};
use korch::store::RunQuery;
use korch::{Swarm, Thread};
use serde::{Deserialize, Serialize};

/// Each token with its tenant and user. Put your own login in its place.
const LOGINS: [(&str, &str, &str); 3] =
    [("acme-ann", "acme", "ann"), ("acme-bob", "acme", "bob"), ("globex-ann", "globex", "ann")];

/// The context of each turn. Neither name may have a `/`.
#[derive(Serialize, Deserialize)]
pub struct Customer {
    pub tenant: String,
    pub user: String,
}

impl Customer {
    pub fn can_get_refunds(&self) -> bool {
        self.tenant == "acme"
    }

    /// The id says whose the thread is, so no name reaches another customer's.
    pub fn thread(&self, swarm: &Swarm, name: &str) -> Thread {
        let thread = swarm.thread(format!("{}/{}/{name}", self.tenant, self.user));
        thread.label("tenant", &self.tenant).label("user", &self.user).context(self)
    }

    /// The turns of all their threads.
    pub fn turns(&self) -> RunQuery {
        RunQuery::default().label("tenant", &self.tenant).label("user", &self.user)
    }
}

impl FromRequestParts<Swarm> for Customer {
    type Rejection = StatusCode;

    async fn from_request_parts(request: &mut Parts, _: &Swarm) -> Result<Self, StatusCode> {
        let header = request.headers.get(header::AUTHORIZATION);
        let token = header.and_then(|it| it.to_str().ok()?.strip_prefix("Bearer "));
        let login = LOGINS.into_iter().find(|(known, ..)| Some(*known) == token);
        let (_, tenant, user) = login.ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { tenant: tenant.into(), user: user.into() })
    }
}
