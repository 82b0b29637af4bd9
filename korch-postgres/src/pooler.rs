//! Finds a pooler that shares the server's sessions among its clients.

use crate::database::Database;
use crate::fault::Fault;

/// Refuses unless two connections each keep a session of their own. It prepares and locks nothing,
/// so it leaves nothing behind in a session that others get.
pub(crate) async fn check(database: &Database) -> Result<(), Fault> {
    let connections = tokio::try_join!(database.connection(), database.connection())?;
    let mut connections = <[_; 2]>::from(connections);
    let mut sessions = [None, None];
    // A pooler gives out the session that was used last, or each in turn. This order shows both.
    for index in [0, 1, 1, 0, 0, 1] {
        let session = connections[index].execute("select pg_backend_pid()").await?;
        if *sessions[index].get_or_insert(session.clone()) != session {
            return Err(Fault::shared_sessions());
        }
    }
    if sessions[0] == sessions[1] { Err(Fault::shared_sessions()) } else { Ok(()) }
}
