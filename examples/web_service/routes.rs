//! The service's HTTP side, which fits any swarm that has a store.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response, Sse, sse};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::{StreamExt, stream};
use korch::{Decision, Events, Report, Runs, Swarm};

pub fn router(swarm: Swarm) -> Router {
    Router::new()
        .route("/runs/{run}", get(report).post(start))
        .route("/runs/{run}/pauses/{pause}", post(decide))
        .with_state(swarm)
}

/// The caller chooses the id, so a request that is sent twice starts one run.
async fn start(
    State(swarm): State<Swarm>,
    Path(run): Path<String>,
    Json(objective): Json<String>,
) -> Result<Response, Problem> {
    // Detached, the run goes on when the client hangs up.
    let events = swarm.run(objective).id(&run).start().await?.detach();
    Ok(stream_of(events, swarm.runs()?, run))
}

async fn decide(
    State(swarm): State<Swarm>,
    Path((run, pause)): Path<(String, String)>,
    Json(decision): Json<Decision>,
) -> Result<Response, Problem> {
    let events = swarm.resume(&run).decide(pause, decision).await?;
    Ok(stream_of(events, swarm.runs()?, run))
}

async fn report(
    State(swarm): State<Swarm>,
    Path(run): Path<String>,
) -> Result<Json<Report>, Problem> {
    Ok(Json(swarm.runs()?.report(&run).await?))
}

/// The run's events and then its report, as server-sent events.
fn stream_of(events: Events, runs: Runs, run: String) -> Response {
    let report = async move {
        match runs.report(&run).await {
            Ok(report) => sse::Event::default().event("report").json_data(report),
            Err(error) => sse::Event::default().event("error").json_data(error),
        }
    };
    let events = events.map(|event| sse::Event::default().json_data(event));
    Sse::new(events.chain(stream::once(report))).keep_alive(sse::KeepAlive::new()).into_response()
}

struct Problem(korch::Error);

impl From<korch::Error> for Problem {
    fn from(error: korch::Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.http_status());
        (status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR), Json(self.0)).into_response()
    }
}
