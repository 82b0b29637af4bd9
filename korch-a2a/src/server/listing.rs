//! A visitor's tasks, a page at a time, the latest change first.

use a2a::{ListTasksRequest, ListTasksResponse, TaskState};
use a2a_server::pagination::{MAX_PAGE_SIZE, resolve_page_size};
use korch_core::ErrorCode;
use korch_journal::store::{RunQuery, RunSummary};
use korch_serve::{Host, Visitor};

use super::errors::Fault;
use super::input::history_length;
use super::task::{Detail, Turn, time_of};

/// A task's place in the order. A page's token is that of its last task.
fn place(run: &RunSummary) -> (u64, &str) {
    (run.updated_at, &run.run_id)
}

fn parse_token(token: &str) -> Result<(u64, &str), Fault> {
    let place = token.split_once('-').and_then(|(time, id)| Some((time.parse().ok()?, id)));
    place.ok_or_else(|| Fault::invalid("`pageToken` is not one that a page has given"))
}

pub(super) async fn list(
    host: &Host,
    visitor: &Visitor,
    request: ListTasksRequest,
) -> Result<ListTasksResponse, Fault> {
    let detail = Detail {
        history: history_length(request.history_length)?,
        artifacts: request.include_artifacts == Some(true),
    };
    let after = request.page_token.as_deref().map(parse_token).transpose()?;
    if request
        .page_size
        .is_some_and(|size| !usize::try_from(size).is_ok_and(|it| it <= MAX_PAGE_SIZE))
    {
        return Err(Fault::invalid(format!("`pageSize` is from 1 to {MAX_PAGE_SIZE}")));
    }
    let page_size = resolve_page_size(request.page_size);
    let prefix = host.prefix_of(visitor);
    let turn_of = |run: &RunSummary| {
        let context = run.thread.as_deref().and_then(|thread| thread.strip_prefix(&prefix));
        let conversation = host.conversation(visitor, context.unwrap_or_default())?;
        Ok::<_, Fault>(Turn { conversation, id: run.run_id.clone() })
    };

    let query = match &request.context_id {
        Some(id) => RunQuery::default().thread(host.conversation(visitor, id)?.thread().id()),
        // The label only narrows the search: it is the thread that says whose a run is.
        None => match visitor.labels().get("user").filter(|user| !user.is_empty()) {
            Some(user) => RunQuery::default().label("user", user),
            None => RunQuery::default(),
        },
    };
    let mut found = Vec::new();
    let keep = |run: RunSummary| {
        let is_own = run.thread.as_deref().is_some_and(|thread| thread.starts_with(&prefix));
        found.extend((is_own && time_of(&run) >= request.status_timestamp_after).then_some(run));
    };
    host.swarm().thread(&prefix).runs().for_each_run(&query, keep).await?;
    if let Some(wanted) = request.status.filter(|state| *state != TaskState::Unspecified) {
        for run in std::mem::take(&mut found) {
            if turn_of(&run)?.standing(&run).await?.0 == wanted {
                found.push(run);
            }
        }
    }
    let total_size = found.len().try_into().unwrap_or(i32::MAX);
    found.retain(|run| after.is_none_or(|after| place(run) < after));
    found.sort_unstable_by(|a, b| place(b).cmp(&place(a)));

    let last = found.get(page_size - 1).filter(|_| found.len() > page_size).map(place);
    let next_page_token = last.map(|(time, id)| format!("{time}-{id}")).unwrap_or_default();
    let mut tasks = Vec::new();
    for run in found.iter().take(page_size) {
        match turn_of(run)?.read(run, detail).await {
            // It has been deleted since it was listed.
            Err(error) if error.code == ErrorCode::RunNotFound => {}
            task => tasks.push(task?),
        }
    }
    let page_size = page_size.try_into().unwrap_or(i32::MAX);
    Ok(ListTasksResponse { tasks, next_page_token, page_size, total_size })
}
