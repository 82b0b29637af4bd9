//! The service as its clients see it, over HTTP.

use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use korch::store::RunQuery;
use korch::{Delta, ModelError, ModelGateway, ModelRequest, Reply, Turn, Usage};
use reqwest::{Method, RequestBuilder, Response};
use tokio::sync::watch;

use super::*;

const ASK: &str = "Please refund order 1042.";
const DONE: &str = "Done. The money will be with you in three days.";

/// What outlasts a restart. It is also the model: the stand-in, which can be held up in its reply
/// to a refund.
#[derive(Clone, Default)]
struct World {
    store: MemoryStore,
    payments: Arc<Mutex<Vec<String>>>,
    instructions: Arc<Mutex<String>>,
    is_stalled: watch::Sender<bool>,
}

#[async_trait]
impl ModelGateway for World {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        *self.instructions.lock().unwrap() = request.instructions.into();
        let reply = StandIn { time_per_word: Duration::ZERO }.complete(request).await?;
        if reply.text == DONE && *self.is_stalled.borrow() {
            request.emit(Delta::Text("…"));
            self.is_stalled.subscribe().wait_for(|it| !it).await.unwrap();
        }
        Ok(reply)
    }
}

impl World {
    fn swarm(&self) -> Result<Swarm> {
        let payments = self.payments.clone();
        let pay = move |to: &Customer, order| {
            payments.lock().unwrap().push(format!("{} {} {order}", to.tenant, to.user));
        };
        Ok(support(pay).gateway(self.clone()).store(self.store.clone()).build()?)
    }

    /// Starts a service, and returns Ann of Acme's client.
    async fn start(&self) -> Result<Client> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = format!("http://{}", listener.local_addr()?);
        tokio::spawn(serve(self.swarm()?, listener));
        let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(60));
        Ok(Client { http: http.build()?, address, token: "acme-ann" })
    }

    fn payments(&self) -> Vec<String> {
        self.payments.lock().unwrap().clone()
    }
}

#[derive(Clone)]
struct Client {
    http: reqwest::Client,
    address: String,
    token: &'static str,
}

impl Client {
    fn with_token(&self, token: &'static str) -> Self {
        Self { token, ..self.clone() }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.address)).bearer_auth(self.token)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    fn post(&self, path: &str, body: Value) -> RequestBuilder {
        self.request(Method::POST, &format!("/threads/t/{path}")).json(&body)
    }

    async fn say(&self, turn: &str, text: &str) -> Result<Seen> {
        Seen::all(self.post(&format!("turns/{turn}"), json!({"text": text}))).await
    }

    /// Asks for a refund in turn 1, and returns the path of its pause.
    async fn ask_for_refund(&self) -> Result<String> {
        assert_eq!(self.say("1", ASK).await?.status(), Some(Status::Paused));
        Ok(format!("pauses/{}", self.history().await?[0].report.pauses[0].id))
    }

    async fn history(&self) -> Result<Vec<Turn>> {
        Ok(self.get("/threads/t").send().await?.json().await?)
    }

    async fn usage(&self) -> Result<Usage> {
        Ok(self.get("/me/usage").send().await?.json().await?)
    }
}

async fn status(request: RequestBuilder) -> Result<u16> {
    Ok(request.send().await?.status().as_u16())
}

/// What a client has read of a stream of events.
struct Seen {
    response: Response,
    body: Vec<u8>,
}

impl Seen {
    async fn all(request: RequestBuilder) -> Result<Self> {
        Self::open(request).await?.finish().await
    }

    async fn until_stalled(request: RequestBuilder) -> Result<Self> {
        let mut seen = Self::open(request).await?;
        while !(seen.body.ends_with(b"\n\n") && seen.text().ends_with('…')) {
            seen.body.extend(seen.response.chunk().await?.context("the stream ended")?);
        }
        Ok(seen)
    }

    async fn open(request: RequestBuilder) -> Result<Self> {
        Ok(Self { response: request.send().await?.error_for_status()?, body: Vec::new() })
    }

    async fn finish(mut self) -> Result<Self> {
        while let Some(chunk) = self.response.chunk().await? {
            self.body.extend(chunk);
        }
        Ok(self)
    }

    fn field(&self, prefix: &str) -> Vec<&str> {
        let lines = str::from_utf8(&self.body).unwrap().lines();
        lines.filter_map(|line| line.strip_prefix(prefix)).collect()
    }

    fn events(&self) -> impl Iterator<Item = Event> {
        self.field("data: ").into_iter().map(|data| serde_json::from_str(data).unwrap())
    }

    fn text(&self) -> String {
        let deltas = self.events().filter_map(|event| match event.kind {
            EventKind::TextDelta { text } => Some(text),
            _ => None,
        });
        deltas.collect()
    }

    fn status(&self) -> Option<Status> {
        match self.events().last()?.kind {
            EventKind::RunStopped { status } => Some(status),
            _ => None,
        }
    }
}

#[tokio::test]
async fn the_specialist_keeps_the_conversation_until_it_hands_it_on() -> Result<()> {
    let ann = World::default().start().await?;
    assert_eq!(ann.say("1", "Hello").await?.text(), "Is it about a charge, or a repair?");
    assert!(ann.say("2", "My lamp is broken.").await?.text().starts_with("Please send it in"));
    assert!(ann.say("3", "Thanks.").await?.text().starts_with("This is repairs."));
    ann.say("4", "And there is this charge.").await?;
    assert!(ann.say("5", "Never mind.").await?.text().starts_with("This is billing."));

    assert_eq!(ann.say("3", "Thanks.").await?.status(), Some(Status::Completed));
    assert_eq!(status(ann.post("turns/3", json!({"text": "Other words."}))).await?, 409);
    assert_eq!(status(ann.post("turns/6", json!({"text": " "}))).await?, 400);
    let history = ann.history().await?;
    assert_eq!((history.len(), history[2].messages[0].text()), (5, "Thanks."));
    Ok(())
}

#[tokio::test]
async fn each_tenant_has_its_own_instructions_and_tools() -> Result<()> {
    let world = World::default();
    let acme = world.start().await?;
    acme.ask_for_refund().await?;
    assert!(world.instructions.lock().unwrap().contains("the shop acme."));
    let refused = acme.with_token("globex-ann").say("1", ASK).await?;
    assert_eq!(refused.text(), "This shop makes no refunds by chat.");
    assert!(world.instructions.lock().unwrap().contains("the shop globex."));
    Ok(())
}

#[tokio::test]
async fn a_refund_waits_for_its_approval_across_a_restart() -> Result<()> {
    let world = World::default();
    let pause = world.start().await?.ask_for_refund().await?;
    let ann = world.start().await?;
    assert_eq!(status(ann.post("pauses/other", json!(true))).await?, 404);
    assert_eq!(status(ann.post(&pause, json!({"approve_with": {"order": 7}}))).await?, 422);
    assert!(world.payments().is_empty());

    let rest = Seen::all(ann.post(&pause, json!(true))).await?;
    assert_eq!((rest.text().as_str(), rest.status()), (DONE, Some(Status::Completed)));
    assert_eq!(status(ann.post(&pause, json!(true))).await?, 404);
    assert_eq!(world.payments(), ["acme ann 1042"]);
    Ok(())
}

#[tokio::test]
async fn a_refund_that_is_declined_is_not_made() -> Result<()> {
    let world = World::default();
    let ann = world.start().await?;
    let rest = Seen::all(ann.post(&ann.ask_for_refund().await?, json!(false))).await?;
    assert_eq!((rest.text().as_str(), world.payments().len()), ("No refund was made.", 0));
    Ok(())
}

#[tokio::test]
async fn after_stop_the_agent_remembers_the_refund_and_does_not_make_it_again() -> Result<()> {
    let world = World::default();
    world.is_stalled.send_replace(true);
    let ann = world.start().await?;
    let reply = Seen::until_stalled(ann.post(&ann.ask_for_refund().await?, json!(true))).await?;
    assert_eq!(status(ann.post("stop", json!(null))).await?, 204);
    let again = ann.say("2", ASK).await?;
    assert_eq!(again.text(), "That is refunded already.");
    assert_eq!(reply.finish().await?.status(), Some(Status::Cancelled));

    assert_eq!(world.start().await?.say("3", ASK).await?.text(), "That is refunded already.");
    assert_eq!(world.payments(), ["acme ann 1042"]);
    Ok(())
}

#[tokio::test]
async fn a_client_that_reconnects_misses_nothing_and_gets_no_event_twice() -> Result<()> {
    let world = World::default();
    world.is_stalled.send_replace(true);
    let ann = world.start().await?;
    let first = Seen::until_stalled(ann.post(&ann.ask_for_refund().await?, json!(true))).await?;
    let ids: Vec<String> = first.field("id: ").into_iter().map(Into::into).collect();
    drop(first);

    let turn = || ann.get("/threads/t/turns/1");
    let last_seen = ids.last().context("no event has an id")?;
    let second = Seen::until_stalled(turn().header("last-event-id", last_seen)).await?;
    assert_eq!(second.text(), format!("{DONE}…"));
    world.is_stalled.send_replace(false);
    let second = second.finish().await?;
    assert_eq!(second.status(), Some(Status::Completed));

    let both: Vec<_> = ids.iter().map(String::as_str).chain(second.field("id: ")).collect();
    let whole = Seen::all(turn()).await?;
    assert!(whole.field("id: ").ends_with(&both), "{both:?} of {:?}", whole.field("id: "));
    Ok(())
}

#[tokio::test]
async fn nobody_reads_continues_or_decides_another_customers_thread() -> Result<()> {
    let world = World::default();
    let ann = world.start().await?;
    let pause = ann.ask_for_refund().await?;
    let before = ann.history().await?;

    assert_eq!(status(ann.with_token("unknown").get("/threads/t")).await?, 401);
    for other in ["acme-bob", "globex-ann"].map(|token| ann.with_token(token)) {
        assert!(other.history().await?.is_empty());
        assert_eq!(other.get("/threads/acme%2Fann%2Ft").send().await?.text().await?, "[]");
        assert_eq!(status(other.get("/threads/t/turns/1")).await?, 404);
        assert_eq!(status(other.post(&pause, json!(true))).await?, 404);
        assert_eq!(other.say("1", "Hello").await?.text(), "Is it about a charge, or a repair?");
        other.say("2", ASK).await?;
        assert_eq!(status(other.post(&pause, json!(true))).await?, 404);
        assert_eq!(status(other.post("stop", json!(null))).await?, 204);
    }
    assert_eq!((ann.history().await?, world.payments().len()), (before, 0));
    Ok(())
}

#[tokio::test]
async fn usage_and_deletion_are_of_one_user_of_one_tenant() -> Result<()> {
    let world = World::default();
    let ann = world.start().await?;
    let others = ["acme-bob", "globex-ann"].map(|token| ann.with_token(token));
    for other in &others {
        other.say("1", "Hello").await?;
    }
    ann.ask_for_refund().await?;
    let elsewhere = ann.request(Method::POST, "/threads/u/turns/1");
    Seen::all(elsewhere.json(&json!({"text": "Hello"}))).await?;
    assert_eq!(ann.usage().await?, Usage::new(300, 30));

    assert_eq!(status(ann.request(Method::DELETE, "/me")).await?, 204);
    assert_eq!((ann.history().await?.len(), ann.usage().await?), (0, Usage::default()));
    assert_eq!(Runs::new(world.store.clone()).list(&RunQuery::default()).await?.len(), 2);
    for other in &others {
        assert_eq!(other.usage().await?, Usage::new(100, 10));
    }
    Ok(())
}

#[tokio::test]
async fn messages_wait_behind_a_pause_up_to_the_limit() -> Result<()> {
    let ann = World::default().start().await?;
    ann.ask_for_refund().await?;
    let impatient = json!({"text": "Hello?", "if_busy": "reject"});
    assert_eq!(status(ann.post("turns/now", impatient)).await?, 409);
    for turn in 2..102 {
        assert_eq!(ann.say(&turn.to_string(), "Hello?").await?.status(), Some(Status::Paused));
    }
    assert_eq!(status(ann.post("turns/102", json!({"text": "Hello?"}))).await?, 429);
    Ok(())
}

/// Leaves a paused turn and a message behind it, changes the store as a process might just before it
/// dies, and returns how the message ends after a restart.
async fn restart_after(world: &World, change: impl AsyncFnOnce(Runs, Pause)) -> Result<Seen> {
    let ann = world.start().await?;
    ann.ask_for_refund().await?;
    ann.say("2", "Hello?").await?;
    let pause = ann.history().await?.remove(0).report.pauses.remove(0);
    change(Runs::new(world.store.clone()), pause).await;
    Seen::all(world.start().await?.get("/threads/t/turns/2")).await
}

#[tokio::test]
async fn a_restart_takes_up_a_turn_that_was_decided_and_then_the_queue() -> Result<()> {
    let world = World::default();
    let decide = async |runs: Runs, pause: Pause| {
        runs.decide("acme/ann/t/1", &pause, Decision::Approve).await.unwrap();
    };
    assert_eq!(restart_after(&world, decide).await?.status(), Some(Status::Completed));
    assert_eq!(world.payments(), ["acme ann 1042"]);
    Ok(())
}

#[tokio::test]
async fn a_restart_takes_up_a_message_whose_turn_had_come() -> Result<()> {
    let end = async |runs: Runs, _| runs.cancel("acme/ann/t/1").await.unwrap();
    assert_eq!(restart_after(&World::default(), end).await?.status(), Some(Status::Completed));
    Ok(())
}
