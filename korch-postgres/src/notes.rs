//! What agents remember.

use korch_core::{Error, async_trait};
use korch_journal::store::{Note, NoteQuery, NoteStore, check_room};

use crate::column::{self, bigint, count, escape, json};
use crate::database::{Database, Retry};
use crate::fault::Fault;

#[derive(Clone)]
pub(crate) struct Notes(pub Database);

impl Notes {
    async fn try_add(&self, note: &Note) -> Result<(), Fault> {
        let id = escape(&note.id);
        let notebook = note.notebook_key();
        let notebook = notebook.0.as_slice();
        let mut transaction = self.0.begin().await?;
        // A notebook's writers take turns, so that together they cannot pass its limit.
        let sql = "select from pg_advisory_xact_lock(hashtext('korch_notes'), hashtext(encode($1, 'hex')))";
        transaction.query(sql, &[&notebook]).await?;
        let sql =
            "select (select count(*) from korch_notes where keys @> array[$1::bytea]) as notes
            where not exists (select from korch_notes where id = $2)";
        if let Some(row) = transaction.query(sql, &[&notebook, &id]).await?.pop() {
            check_room(count(&row, "notes")?)?;
            let keys = note.keys();
            let body = serde_json::to_string(note)?;
            let sql = "insert into korch_notes (id, keys, body) values ($1, $2, $3)
                on conflict do nothing";
            transaction.query(sql, &[&id, &column::keys(&keys), &body]).await?;
        }
        transaction.commit().await
    }

    async fn try_list(&self, query: &NoteQuery) -> Result<Vec<Note>, Fault> {
        let sql = "select body from korch_notes where keys @> $1 order by number desc limit $2";
        let keys = query.keys();
        let limit = bigint(query.limit);
        let rows = self.0.query(Retry::Briefly, sql, &[&column::keys(&keys), &limit]).await?;
        rows.iter().map(|row| json(row, "body")).collect()
    }

    async fn try_delete(&self, ids: &[String]) -> Result<usize, Fault> {
        let sql = "update korch_notes set keys = null, body = null
            where id = any ($1) and body is not null returning id";
        let ids: Vec<_> = ids.iter().map(|id| escape(id)).collect();
        Ok(self.0.query(Retry::Briefly, sql, &[&ids]).await?.len())
    }
}

#[async_trait]
impl NoteStore for Notes {
    async fn add_note(&self, note: &Note) -> Result<(), Error> {
        self.0.run(self.0.retry(Retry::ThroughOutage, || self.try_add(note))).await
    }

    async fn list_notes(&self, query: &NoteQuery) -> Result<Vec<Note>, Error> {
        self.0.run(self.try_list(query)).await
    }

    async fn delete_notes(&self, ids: &[String]) -> Result<usize, Error> {
        self.0.run(self.try_delete(ids)).await
    }
}
