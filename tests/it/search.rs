//! Tool search, and the embeddings that any search can have.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use korch::file::SwarmFile;
use korch::prelude::*;
use korch::search::Index;
use korch::{EmbeddingGateway, ModelError, ModelErrorKind, ModelInfo, TextRole, ToolSpec};

use crate::support::{results, run};

/// Embeds a text by the topics that it speaks of, and keeps what it was sent.
#[derive(Clone, Default)]
pub struct Topics {
    name: &'static str,
    sent: Arc<Mutex<Vec<String>>>,
    is_down: bool,
    latency: Duration,
}

impl Topics {
    pub fn named(name: &'static str) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn take_sent(&self) -> Vec<String> {
        std::mem::take(&mut self.sent.lock().unwrap())
    }
}

#[async_trait]
impl EmbeddingGateway for Topics {
    async fn embed(&self, texts: &[&str], _: TextRole) -> Result<Vec<Vec<f32>>, ModelError> {
        if self.is_down {
            return Err(ModelError::new(ModelErrorKind::Lasting, "the key is wrong"));
        }
        // The first query and the documents together take longer than a search waits.
        let is_first = texts == ["pigeon"];
        tokio::time::sleep(if is_first { 2 * self.latency } else { self.latency }).await;
        self.sent.lock().unwrap().extend(texts.iter().map(|text| text.to_string()));
        let topics = [["forecast", "umbrella"], ["refund", "money"]];
        let embed = |text: &&str| {
            topics.map(|words| f32::from(words.iter().any(|word| text.contains(word)))).to_vec()
        };
        Ok(texts.iter().map(embed).collect())
    }

    fn info(&self) -> ModelInfo {
        let mut info = ModelInfo::default();
        info.name = self.name.into();
        info
    }
}

fn tool(name: &str, description: &str, properties: Value) -> Connector {
    let schema = json!({"type": "object", "properties": properties});
    Connector::from_spec(ToolSpec::new(name, description, schema), |_, _| async { Ok("done") })
}

fn seeker(queries: &[&str]) -> SwarmBuilder {
    let ask = |script: ScriptedGateway, query| script.call("search_tools", json!({"query": query}));
    let carrier = json!({"by": {"items": {"properties": {"carrier": {"enum": ["pigeon"]}}}}});
    Swarm::builder()
        .gateway(queries.iter().fold(ScriptedGateway::new(), ask).say("ok"))
        .connector(tool("shop__sendParcel", "Ships an order.", carrier))
        .connector(tool("shop__pay_back", "Gives a refund.", json!({})))
        .connector(tool("sky", "The forecast.", json!({"city": {"description": "A town"}})))
        .add(WorkerAgent::new("a").tools(["*"]).tool_search(true))
}

/// The first tool that each search found.
fn first_found(run: &Run) -> Vec<String> {
    let first = |text: &String| text.split(['-', ':']).nth(2).unwrap_or("none").trim().to_owned();
    results(run, "a").iter().map(first).collect()
}

#[tokio::test]
async fn a_tool_is_found_by_its_name_its_description_and_its_parameters() {
    let queries =
        ["sending parcels", "refunds", "towns", "pigeon", "ships order `SKY`", "umbrella"];
    assert_eq!(
        first_found(&run(seeker(&queries)).await),
        ["shop__sendParcel", "shop__pay_back", "sky", "shop__sendParcel", "sky", "none"]
    );
}

#[tokio::test]
async fn embeddings_find_by_meaning_are_asked_once_and_never_in_a_replay() {
    let topics = Topics::default();
    let swarm = || seeker(&["umbrella", "money", "umbrella", "pigeon"]).embeddings(topics.clone());
    let live = run(swarm()).await;
    assert_eq!(first_found(&live), ["sky", "shop__pay_back", "sky", "shop__sendParcel"]);
    assert_eq!(topics.take_sent().len(), 3 + 3);
    let replayed = swarm().replay(live.recording()).unwrap().await.unwrap();
    assert_eq!((replayed.status(), topics.take_sent().len()), (Status::Completed, 0));
}

#[tokio::test]
async fn a_cache_spares_the_next_process_unless_it_is_damaged_or_of_another_model() {
    let cache = tempfile::tempdir().unwrap();
    let sent = async |model| {
        let topics = Topics::named(model);
        let run = run(seeker(&["umbrella"]).embeddings(topics.clone()).cache(cache.path())).await;
        assert_eq!(first_found(&run), ["sky"]);
        topics.take_sent().len()
    };
    assert_eq!([sent("one").await, sent("one").await, sent("two").await], [4, 1, 4]);
    let file = cache.path().read_dir().unwrap().next().unwrap().unwrap().path();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[36] ^= 1;
    std::fs::write(file, bytes).unwrap();
    assert_eq!(sent("two").await, 4);
}

#[tokio::test]
async fn a_tools_own_search_sends_no_secret_and_no_text_past_the_limit() {
    const KEY: &str = "Hunter2-isMy_pass0123";
    let find = Connector::with_context("find", async |call: CallContext, _: Value| {
        let long = format!("{} {KEY} {}", "x".repeat(1490), "y".repeat(9000));
        let titled = korch::search::Document::new("a refund").title(KEY);
        let index = Index::new([long.into(), "".into(), titled]);
        Ok(index.search(&call, &format!("money {KEY}"), 1).await[0].position.to_string())
    });
    let (topics, script) = (Topics::default(), ScriptedGateway::new().call("find", json!({})));
    let swarm = crate::support::lone(&script.say("ok"), [find]).secret(KEY);
    assert_eq!(results(&run(swarm.embeddings(topics.clone())).await, "a"), ["2"]);
    let sent = topics.take_sent();
    assert_eq!(sent.len(), 4);
    assert!(sent.iter().all(|text| !text.contains("Hunter") && (1..=1500).contains(&text.len())));
}

#[tokio::test(start_paused = true)]
async fn a_model_that_fails_or_passes_the_time_limit_leaves_the_words_and_a_warning() {
    let down = Topics { is_down: true, ..Topics::default() };
    let slow = Topics { latency: Duration::from_secs(50), ..Topics::default() };
    for (topics, why, second) in [(down, "the key is wrong", "none"), (slow, "2 minutes", "sky")] {
        let swarm = seeker(&["pigeon", "umbrella"]);
        let live = run(swarm.embeddings(topics)).await;
        assert_eq!(first_found(&live), ["shop__sendParcel", second]);
        assert!(live.report().warnings.iter().any(|it| it.contains(why)), "{live:?}");
        let replayed = seeker(&[]).replay(live.recording()).unwrap().await.unwrap();
        assert_eq!(replayed.status(), Status::Completed);
    }
}

#[tokio::test]
async fn a_nested_swarm_has_the_outer_embeddings_unless_it_has_its_own() {
    let (outer, own) = (Topics::default(), Topics::default());
    let inner = || seeker(&["umbrella"]);
    for (inner, expected) in [(inner(), [4, 0]), (inner().embeddings(own.clone()), [0, 4])] {
        let inner = SwarmAgent::new("inner", inner.build().unwrap());
        let run = run(Swarm::builder().embeddings(outer.clone()).add(inner)).await;
        assert_eq!(run.status(), Status::Completed);
        assert_eq!([outer.take_sent().len(), own.take_sent().len()], expected);
    }
}

#[tokio::test]
async fn a_files_embeddings_are_checked_and_their_key_is_a_secret() {
    let file = |entry: &str| format!("agents: []\nembeddings:\n  {entry}").parse::<SwarmFile>();
    let mistyped = file("{provider: openai, nme: m}").unwrap_err().to_string();
    assert!(mistyped.contains("`embeddings`") && mistyped.contains("nme"), "{mistyped}");
    let chat = file("{provider: anthropic, name: m}").unwrap().connect().await.unwrap_err();
    assert!(chat.to_string().contains("must serve embeddings"), "{chat}");
    let keyed = file("{provider: openai, name: m, api_key: key-0123456789}").unwrap();
    assert_eq!(keyed.secrets().mask("key-0123456789"), korch::MASK);
}
