//! What a turn inherits: imports, rewinds, and how little of a long thread is read for it.

use std::time::Duration;

use korch::journal::{Entry, Origin, Purpose, RunEntry};
use korch::prelude::*;
use korch::store::RunQuery;
use korch::{Message, Reply, ToolCall};

use crate::support::{Calls, brain, calls, costing, decide_all, lone, results};
use crate::threads::{answer, desk, parrot, told, two_desks, under_way};

#[tokio::test(start_paused = true)]
async fn an_import_is_what_the_next_turn_goes_on_with() {
    let [swarm, other] = two_desks(&Calls::default());
    answer(swarm.thread("old").send("!refund").await);
    let messages = swarm.thread("old").history().await.unwrap();
    let thread = swarm.thread("new").label("user", "ann");
    thread.import(messages.clone()).await.unwrap();
    assert_eq!(
        thread.runs().usage(&RunQuery::default().thread("new")).await.unwrap().input_tokens,
        0
    );
    let turn = other.thread("new").send("and?").await.unwrap();
    assert_eq!(
        (turn.answer(), results(&turn, "a")),
        (Some(&json!("!refund and?")), vec!["refund done".into()])
    );
    assert_eq!(thread.latest().await.unwrap().unwrap().labels["user"], "ann");
    assert_eq!(thread.history().await.unwrap().len(), messages.len() + 2);

    let unanswered = Message::Assistant(Reply::calling([ToolCall::new("t", "{}")]).into());
    for broken in [vec![], vec![Message::user("hi"), unanswered]] {
        assert_eq!(thread.import(broken).await.unwrap_err().code, ErrorCode::Invalid);
    }
    let _running = under_way(&thread, "slow").await;
    assert_eq!(thread.import(messages).await.unwrap_err().code, ErrorCode::RunBusy);
}

#[tokio::test(start_paused = true)]
async fn a_rewind_forgets_the_words_and_remembers_the_side_effects() {
    let made = Calls::default();
    let [swarm, other] = two_desks(&made);
    let thread = swarm.thread("t");
    for (id, text) in [("1", "one"), ("2", "two"), ("3", "!refund")] {
        answer(thread.send(text).id(id).await);
    }
    let _running = under_way(&thread, "slow").await;
    assert_eq!(other.thread("u").rewind("2").await.unwrap_err().code, ErrorCode::RunNotFound);
    assert_eq!(other.thread("t").rewind("2").await.unwrap().text, "two");
    assert_eq!(answer(thread.send("edited").await), "one edited");
    assert_eq!(told(&thread.history().await.unwrap()), ["one", "edited"]);

    let again = thread.send("!refund").await.unwrap();
    let pause = &again.pauses()[0];
    assert_eq!((pause.kind, pause.earlier_result()), (PauseKind::InDoubt, Some("refund done")));
    again.decide(pause, Decision::Reuse).await.unwrap();
    assert_eq!(results(&again.resume().await.unwrap(), "a"), ["refund done"]);
    assert_eq!(made.names(), ["refund"]);

    thread.rewind("1").await.unwrap();
    assert_eq!(thread.history().await.unwrap(), []);
    assert_eq!(thread.send("!refund").await.unwrap().status(), Status::Paused);
}

#[tokio::test]
async fn turns_come_in_pages_and_show_no_text_that_a_hook_took_out() {
    let swarm = desk(&Calls::default()).after_agent(async |view: korch::OutputView| {
        Ok(Verdict::Change(json!(view.output.as_str().unwrap_or_default().len().to_string())))
    });
    let thread = swarm.build().unwrap().thread("t");
    for id in ["a", "b", "c"] {
        answer(thread.send(id).id(id).await);
    }
    let page = thread.turns(Some("c"), 1).await.unwrap();
    let texts: Vec<_> = page.iter().flat_map(|turn| &turn.messages).map(Message::text).collect();
    assert_eq!(texts, ["b", "3"]);
    assert_eq!(thread.turns(None, 2).await.unwrap()[0], page[0]);
}

/// How many turns before the last one a process has to read that has not seen the thread.
async fn turns_since_checkpoint(runs: &Runs) -> usize {
    let turns = runs.list(&RunQuery::default().limit(usize::MAX)).await.unwrap();
    for (count, turn) in turns.iter().enumerate() {
        let records = runs.read(&turn.run_id, 0, 9).await.unwrap();
        if records.iter().any(|it| matches!(it.entry, Entry::Run(RunEntry::Checkpoint(_)))) {
            return count;
        }
    }
    turns.len()
}

#[tokio::test]
async fn a_long_thread_is_the_same_in_any_process_and_is_not_read_from_its_start() {
    for window in [None, Some(2000)] {
        let mut model = brain(|request| Ok(Reply::say(format!("{:<200}", request.messages.len()))));
        model.info.context_window = window;
        let store = MemoryStore::new();
        let process = || lone(&model, []).store(store.clone()).build().unwrap();
        let (warm, runs) = (process(), Runs::new(store.clone()));
        let mut longest = 0;
        for turn in 0..200 {
            let swarm = if turn % 7 == 0 { process() } else { warm.clone() };
            let run = swarm.thread("t").send(format!("message {turn}")).await.unwrap();
            let cold = Runs::new(store.clone()).recording(run.id()).await.unwrap();
            assert_eq!(cold.transcript("a"), run.transcript("a"));
            assert!(window.is_some() || run.transcript("a").len() == 2 * turn + 2);
            longest = longest.max(turns_since_checkpoint(&runs).await);
        }
        assert!(longest <= if window.is_some() { 30 } else { 40 }, "{longest}");
        assert_eq!(told(&warm.thread("t").history().await.unwrap()).len(), 200);

        let latest = warm.thread("t").latest().await.unwrap().unwrap().run_id;
        let mut export = Vec::new();
        runs.export(&latest, &mut export).await.unwrap();
        let recording: Recording = String::from_utf8(export).unwrap().parse().unwrap();
        let replayed = lone(&model, []).replay(recording).unwrap().await.unwrap();
        assert_eq!(replayed.status(), Status::Completed, "{replayed:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_conversation_and_its_doubts_outlast_any_change_of_the_swarms_agents() {
    let made = Calls::default();
    let store = MemoryStore::new();
    let lone = |id| {
        let swarm = Swarm::builder().gateway(parrot()).connector(made.tool("work"));
        swarm.add(WorkerAgent::new(id).tools(["*"]))
    };
    let nested = |id, inner| Swarm::builder().add(SwarmAgent::new(id, lone(inner)));
    let thread = |swarm: SwarmBuilder| swarm.store(store.clone()).build().unwrap().thread("t");
    let _running = under_way(&thread(nested("team", "billing")), "!work").await;
    let mut said = "!work".to_owned();
    for swarm in [
        nested("team", "payments"),
        nested("crew", "pay"),
        lone("crew"),
        nested("crew", "inner"),
        lone("a"),
    ] {
        let thread = thread(swarm);
        let turn = thread.send("hi").if_busy(Busy::Interrupt).await.unwrap();
        assert!(!turn.report().warnings.is_empty());
        assert_eq!(turn.answer(), Some(&json!(format!("{said} hi"))));
        assert_eq!(thread.send("!work").await.unwrap().pauses()[0].kind, PauseKind::InDoubt);
        said += " hi !work";
    }
    assert_eq!(made.names(), ["work"]);
}

#[tokio::test]
async fn a_turn_that_another_process_has_deleted_and_made_again_is_read_again() {
    let [swarm, other] = two_desks(&Calls::default());
    for ids in [&["1"][..], &["1", "2"]] {
        for id in ids {
            answer(swarm.thread("t").send("private").id(*id).await);
        }
        other.thread("t").delete().await.unwrap();
        for id in ids {
            answer(other.thread("t").send("public").id(*id).await);
        }
        let heard = answer(swarm.thread("t").send("and?").await);
        assert_eq!(heard, "public ".repeat(ids.len()) + "and?");
        other.thread("t").delete().await.unwrap();
    }
}

#[tokio::test]
async fn a_thread_is_pruned_and_deleted_whole_and_with_its_forks() {
    let [swarm, _] = two_desks(&Calls::default());
    let (thread, runs) = (swarm.thread("t"), swarm.runs().unwrap());
    for (id, text) in [("1", "one"), ("2", "!wipe"), ("3", "three")] {
        drop(thread.send(text).id(id).if_busy(Busy::Interrupt).await.unwrap());
    }
    answer(swarm.fork("1", 0).await);
    assert_eq!(swarm.fork("2", 0).await.unwrap().status(), Status::Paused);
    assert_eq!(runs.prune(Duration::ZERO).await.unwrap().len(), 1);
    assert_eq!(runs.delete("3").await.unwrap_err().code, ErrorCode::Invalid);
    answer(swarm.fork("1", 0).await);
    assert_eq!(thread.delete().await.unwrap().len(), 5);
    assert_eq!(runs.list(&RunQuery::default()).await.unwrap(), []);
}

#[tokio::test]
async fn a_fork_keeps_its_usage_when_it_hears_of_its_originals_later_side_effects() {
    let model = brain(|request| match request.messages.len() {
        1 => Ok(costing(calls([("wipe", json!({}))]), 100)),
        _ => Ok(Reply::say("done")),
    });
    let wipe = Calls::default().tool("wipe").destructive();
    let swarm = lone(&model, [wipe]).store(MemoryStore::new()).build().unwrap();
    let original = swarm.run("Wipe.").await.unwrap();
    let fork = original.fork(0).await.unwrap();
    assert_eq!(decide_all(original, Decision::Approve).await.status(), Status::Completed);
    assert_eq!(fork.resume().await.unwrap().usage().input_tokens, 100);
}

#[tokio::test(start_paused = true)]
async fn an_interruption_holds_though_its_sender_died_once_it_was_stored() {
    let made = Calls::default();
    let [swarm, _] = two_desks(&made);
    let thread = swarm.thread("t");
    let paused = thread.send("!wipe").await.unwrap();
    paused.decide(&paused.pauses()[0], Decision::Approve).await.unwrap();
    let turn = paused.report().run_id.clone();
    let origin = Origin {
        objective: korch::Content::from("stop").into(),
        thread: Some(thread.place(Purpose::Interrupt(turn.clone())).unwrap()),
        after: Some(turn),
        ..Origin::default()
    };
    let stored = Recording::begin("m".into(), origin.into()).into_records();
    thread.runs().store().create("m", stored).await.unwrap().release().await;
    assert_eq!((answer(thread.resume().await), made.names().len()), ("!wipe stop".into(), 0));
}

#[tokio::test]
async fn a_message_that_was_too_long_for_its_turn_does_not_fail_the_later_ones() {
    let model =
        brain(|request| match request.messages.iter().map(|it| it.text().len()).sum::<usize>() {
            12_000.. => Err(korch::ModelError::new(korch::ModelErrorKind::ContextFull, "too long")),
            _ => Ok(Reply::say("ok")),
        });
    for earlier in [None, Some("hi")] {
        let thread = lone(&model, []).build().unwrap().thread("t");
        if let Some(text) = earlier {
            answer(thread.send(text).await);
        }
        assert_eq!(thread.send("log ".repeat(50_000)).await.unwrap().status(), Status::Failed);
        assert_eq!(answer(thread.send("sorry").await), "ok");
    }
}
