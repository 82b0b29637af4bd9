//! The session whose advisory lock shows that this process is alive.

use std::time::Duration;

use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;

use crate::address::Address;
use crate::connection::{Connection, DEADLINE};
use crate::fault::Fault;

const RECONNECT_DELAY: Duration = Duration::from_millis(200);

/// Has the server end the session about 25 seconds after this machine falls silent, and not before.
const KEEP_ALIVE: &str = "select set_config(name, value, false) from (values
    ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '3'),
    ('idle_session_timeout', '0'), ('statement_timeout', '0'), ('lock_timeout', '10s')
) as wanted (name, value) where name in (select name from pg_settings)";

pub(crate) fn random() -> i64 {
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    (high ^ low).cast_signed()
}

pub(crate) struct Presence {
    /// The key of the lock.
    pub key: i64,
    task: OnceCell<AbortOnDropHandle<()>>,
}

impl Presence {
    pub fn new() -> Self {
        Self { key: random(), task: OnceCell::new() }
    }

    /// Takes the lock unless that is done, and takes it again whenever its session is lost.
    pub async fn establish(&self, address: &Address) -> Result<(), Fault> {
        let start = || async {
            let session = lock(address, self.key).await?;
            Ok(AbortOnDropHandle::new(tokio::spawn(keep(session, address.clone(), self.key))))
        };
        // Those who wait their turn behind a try that hangs must not each wait a deadline longer.
        let deadline = DEADLINE * (address.servers.len() as u32 + 1);
        let established = tokio::time::timeout(deadline, self.task.get_or_try_init(start)).await;
        established.map_err(|_| Fault::no_answer(deadline))?.map(drop)
    }
}

async fn lock(address: &Address, key: i64) -> Result<Connection, Fault> {
    let mut session = Connection::open(address).await?;
    session.execute(KEEP_ALIVE).await?;
    session.query("select pg_advisory_lock($1)", &[&key]).await?;
    Ok(session)
}

/// A silent session is kept: to end it would free runs that this process still drives.
async fn keep(mut session: Connection, address: Address, key: i64) {
    loop {
        session.closed().await;
        match lock(&address, key).await {
            Ok(next) => session = next,
            Err(_) => tokio::time::sleep(RECONNECT_DELAY).await,
        }
    }
}
