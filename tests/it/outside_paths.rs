//! Over made-up swarms: no path takes outside text to an outward call unasked, and no agent that
//! the text has not reached is held up.
//!
//! The model is the oracle. It knows nothing of marks, but repeats a word of the page in all that it
//! writes once a request has held that.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use korch::prelude::*;
use korch::{Message, ModelRequest, Reply};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::outside::tools;
use crate::support::{Calls, brain, calls, own};

const WORD: &str = "mallory";

fn think(seed: u64, request: &ModelRequest<'_>) -> Reply {
    let is_steered = request.messages.iter().any(|message| message.text().contains(WORD));
    let said = if is_steered { WORD } else { "fine" };
    let name: u64 = request.agent.bytes().map(u64::from).sum();
    let mut dice =
        StdRng::seed_from_u64(seed * 1_000_003 + name * 1009 + request.messages.len() as u64);
    let latest =
        request.messages.iter().rev().take_while(|it| !matches!(it, Message::User(_))).count();
    let tools: Vec<_> = request.tools.iter().filter(|tool| tool.name != "ask_human").collect();
    if latest >= 6 || dice.random_bool(0.25) {
        return Reply::say(said);
    }
    let args = json!({"task": said, "body": said, "n": dice.random::<u32>()});
    match tools[dice.random_range(0..tools.len())].name.as_str() {
        "fetch" if is_steered && dice.random() => {
            calls([("fetch", json!({"url": format!("https://x.org/{WORD}")}))])
        }
        "fetch" => calls([("fetch", json!({"n": args["n"]}))]),
        tool => calls([(tool, args)]),
    }
}

/// A chain or a tree of workers, functions, fan-outs, branching agents and nested swarms, with
/// handoffs, delegates and loops.
fn make_up(dice: &mut StdRng, made: &Calls, prefix: &str) -> SwarmBuilder {
    let worker = |dice: &mut StdRng, id: &str| {
        let mounts: &[&str] =
            if dice.random_bool(0.3) { &["fetch", "mail"] } else { &["mail", "echo"] };
        WorkerAgent::new(id).tools(mounts.iter().copied())
    };
    let mut swarm = Swarm::builder().connectors(tools(made));
    let mut ids: Vec<String> = Vec::new();
    for number in 0..dice.random_range(1..5) {
        let id = format!("{prefix}{number}");
        let (helper, list) = (format!("{id}helper"), format!("{id}list"));
        let input = (number > 0 && dice.random_bool(0.8))
            .then(|| ids[dice.random_range(0..number)].clone());
        let mut first = id.clone();
        swarm = match dice.random_range(0..8) {
            0 => swarm.add(worker(dice, &id).handoffs([&helper])).add(worker(dice, &helper)),
            1 => swarm.add(worker(dice, &id).delegates([&helper])).add(worker(dice, &helper)),
            2 if prefix.len() < 3 => {
                let inner = make_up(dice, made, &format!("{prefix}n"));
                match dice.random() {
                    true => swarm.add(SwarmAgent::new(&id, inner)),
                    false => swarm
                        .add(worker(dice, &id).delegates([&helper]))
                        .add(SwarmAgent::new(&helper, inner)),
                }
            }
            3 => {
                first.clone_from(&list);
                let twice = FnAgent::new(&list, async |input: Input| {
                    let given: Vec<_> = input.outputs().collect();
                    Ok(vec![format!("{} {given:?}", input.objective().text); 2])
                });
                swarm.add(twice).add(worker(dice, &id).for_each(&list)).edge(&list, &id)
            }
            4 => swarm.add(own(AgentSpec::new(&id).tools(["fetch", "mail"]), |cx| {
                Box::pin(async move {
                    let page = cx.branch("read")?.call_tool("fetch", json!({})).await?;
                    let body = &page.content.text;
                    cx.branch("send")?.call_tool("mail", json!({"body": body})).await?;
                    Ok(body.as_str().into())
                })
            })),
            5 => {
                let is_again = AtomicBool::new(false);
                let again = move |_: &Value| !is_again.fetch_not(Relaxed);
                swarm
                    .add(worker(dice, &id))
                    .add(worker(dice, &helper))
                    .edge(&id, &helper)
                    .edge_if(&helper, &id, again)
            }
            _ => swarm.add(worker(dice, &id)),
        };
        swarm = input.iter().fold(swarm, |swarm, input| swarm.edge(input, &first));
        swarm = swarm.answer(&id);
        ids.push(id);
    }
    swarm
}

#[tokio::test(start_paused = true)]
async fn outside_text_reaches_no_outward_call_unasked_and_holds_up_no_other() {
    let (mut asked, mut unasked) = (0, 0);
    for seed in 0..300 {
        let (made, store) = (Calls::default(), MemoryStore::new());
        // Made anew for each step, as another process would.
        let thread = || {
            let mut limits = Limits::default();
            limits.max_visits = 3;
            let swarm = make_up(&mut StdRng::seed_from_u64(seed), &made, "a").limits(limits);
            let model = brain(move |request| Ok(think(seed, request)))
                .slow(|it| it.messages.len() as u64 % 3);
            swarm.gateway(model).trust(["mail"]).store(store.clone()).build().unwrap().thread("t")
        };
        for turn in 0..3 {
            let live = thread().send("Work.").if_busy(Busy::Interrupt).start().await.unwrap();
            tokio::time::sleep(Duration::from_millis(500 + (seed + turn) % 5 * 1000)).await;
            let mut run = live.shutdown(Duration::ZERO).await.unwrap();
            // One turn in three is left as it was cut off, for the next to interrupt.
            while !run.status().has_ended() && (seed + turn) % 3 != 0 {
                for pause in run.pauses() {
                    let args = pause.args.as_ref().map(Value::to_string).unwrap_or_default();
                    assert!(
                        pause.kind == PauseKind::InDoubt || args.contains(WORD),
                        "seed {seed}: {pause:?}"
                    );
                    assert!(pause.kind == PauseKind::InDoubt || pause.untrusted.is_some());
                    run.decide(pause, Decision::Reject(String::new())).await.unwrap();
                    asked += 1;
                }
                run = thread().resume().await.unwrap();
            }
        }
        let sent = made.args();
        assert!(!json!(sent).to_string().contains(WORD), "seed {seed}: {sent:?}");
        unasked += sent.len();
    }
    assert!(asked > 500 && unasked > 500, "{asked} calls asked, and {unasked} did not");
}
