//! Threads, labels and events, from outside.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::bench::{Bench, Outcome, wait_for};
use crate::model::{Model, say};
use crate::pauses::booking;

/// Says back the last message, and never answers one that is `SLOW`.
pub fn echo() -> (Model, Bench) {
    let model = Model::new(|request| {
        let last = request["messages"].as_array()?.last()?["content"].to_string();
        let last = last.trim_matches('"').rsplit(r"\n").next()?;
        say(&format!("heard {last}")).filter(|_| last != "SLOW")
    });
    let bench = Bench::with(&format!("objective: go\n{}\nagents: [{{id: a}}]", model.yaml()));
    (model, bench)
}

fn runs(bench: &Bench, filter: &str) -> Vec<Value> {
    bench.korch(&format!("runs --json {filter}")).exits(0).json().as_array().unwrap().clone()
}

/// A thread whose turn `r1` is decided, with `r2` left queued behind it.
fn with_message_left_queued() -> Bench {
    let bench = booking("a table", "");
    let paused = bench.korch("run swarm.yaml book --thread t --run-id r1 --json").exits(3).json();
    let behind = bench.korch("run swarm.yaml thanks --thread t --run-id r2 --json").exits(3);
    assert_eq!(behind.says("Your message is kept as run r2").json()["run_id"], "r1");
    bench.korch("run swarm.yaml no --thread t --if-busy reject").exits(2).says("RUN_BUSY");
    bench.korch("show r2").prints("in thread t").prints("run r2: queued").prints("resume r2");
    let held = bench.korch("resume r2").exits(3).says("demo__book").says("its queue of 1");
    assert!(!held.says("run r2: queued behind run r1").stderr.contains("resume r2"));
    bench.korch(&format!("approve r1 {}", paused["pauses"][0]["id"])).exits(0);
    bench
}

#[test]
fn a_resume_takes_the_queue_and_reports_the_run_that_was_named() {
    for run in ["r1", "r2"] {
        let bench = with_message_left_queued();
        let resumed = bench.korch(&format!("resume {run} --json")).exits(0);
        assert_eq!(resumed.says("run r2: completed").json()["run_id"], run);
        assert_eq!(runs(&bench, "--status completed").len(), 2);
        assert_eq!(bench.read("bookings.txt"), "a table\n");
    }
    assert_eq!(with_message_left_queued().korch("resume r1").exits(0).stdout, "done\ndone\n");
}

#[test]
fn cancelling_a_turn_tells_of_the_messages_behind_it() {
    let bench = with_message_left_queued();
    let told =
        bench.korch("cancel r1").exits(0).says("Still queued in thread t:\n  run r2: thanks");
    told.says("resume r2").says("cancel '--thread=t'");
    assert!(!bench.korch("cancel --thread=t").exits(0).stderr.contains("Still queued"));
}

#[test]
fn the_files_objective_only_opens_a_thread() {
    let bench = booking("a table", "");
    for _ in 0..2 {
        bench.korch("run swarm.yaml --thread t --run-id r").exits(3);
    }
    bench.korch("run swarm.yaml --thread t").exits(2).says("give a message").says("resume r");
    assert_eq!(runs(&bench, "").len(), 1);
}

#[test]
fn a_rewind_takes_back_a_turn_and_all_after_it() {
    let (model, bench) = echo();
    for word in ["apple", "birch", "cedar", "daisy"] {
        bench.korch(&format!("run swarm.yaml {word} --thread t --run-id {word}")).exits(0);
    }
    assert_eq!(bench.korch("rewind --thread t").exits(0).stdout, "daisy\n");
    assert_eq!(bench.korch("rewind birch").exits(0).stdout, "birch\n");
    bench.korch("run swarm.yaml elder --thread t").exits(0);
    let last = model.requests()[4].to_string();
    let kept = ["apple", "birch", "cedar", "daisy"].map(|word| last.contains(word));
    assert_eq!(kept, [true, false, false, false]);

    bench.korch("run swarm.yaml --run-id alone").exits(0);
    bench.korch("rewind alone").exits(2).says("no turn of a thread");
    bench.korch("rewind nothing").exits(2).says("RUN_NOT_FOUND");
    bench.korch("rewind --thread u").exits(2).says("no turn to take back");
}

#[test]
fn a_rewind_names_what_it_cancels_and_gives_back_what_steered_the_turn() {
    let bench = with_message_left_queued();
    bench.korch("rewind r1").exits(0).says("Cancelled run r2, which was queued: thanks");
    assert_eq!(bench.read("bookings.txt"), "");

    let bench = booking("a table", "");
    bench.korch("run swarm.yaml book --thread t --run-id r1").exits(3);
    bench.korch("run swarm.yaml upstairs --thread t --if-busy steer --run-id r2").exits(3);
    bench.korch("approve r1 --all").exits(0);
    assert_eq!(bench.korch("resume r2").exits(0).stdout, "done\n");
    bench.korch("rewind r2").exits(2).says("part of turn r1");
    assert_eq!(bench.korch("rewind --thread t").exits(0).stdout, "book\n\nupstairs\n");
    bench.korch("run swarm.yaml book --thread t").exits(3).says("has already made this call");
}

#[test]
fn after_a_handoff_the_answer_has_the_name_of_the_agent_that_gave_it() {
    let bench = Bench::with(
        "objective: go\nmodel: m\nagents: [{id: a, handoffs: [b]}, {id: b}]
models: {m: {provider: scripted, replies: {a: [{call: transfer_to_b}], b: [mended]}}}",
    );
    bench.korch("run swarm.yaml --run-id r").exits(0).says("[a as b] done: mended");
    bench.korch("watch r").prints("[a as b] done: mended");
}

#[test]
fn a_message_sent_again_with_its_id_is_taken_once() {
    let (model, bench) = echo();
    for _ in 0..2 {
        bench.korch("run swarm.yaml hi --thread t --run-id m").exits(0).prints("heard hi");
    }
    bench.korch("run swarm.yaml other --thread t --run-id m").exits(2).says("RUN_EXISTS");
    assert_eq!(model.count(), 1);
}

#[test]
fn a_users_labels_pass_on_and_the_commands_own_do_not() {
    let (_model, bench) = echo();
    for (first, second) in [("--thread t", "--thread t"), ("--run-id r", "--after r")] {
        let given = r#"--model main --label user=ann --label tier=gold --context '{"org": 7}'"#;
        bench.korch(&format!("run swarm.yaml {given} {first}")).exits(0);
        bench.korch(&format!("run swarm.yaml more --label tier= {second}")).exits(0);
        let [later, earlier] = &runs(&bench, "--limit 2")[..] else { panic!() };
        assert_eq!(earlier["labels"]["model"], "main");
        assert_eq!(earlier["labels"]["objective_from"], "file");
        assert_eq!(later["labels"], json!({"file": earlier["labels"]["file"], "user": "ann"}));
        assert_eq!(later["context"], json!({"org": 7}));
    }
    bench.korch("run swarm.yaml --label file=x").exits(2).says("korch itself sets");
    bench.korch("run swarm.yaml --label user").exits(2).says("NAME=VALUE");
}

#[test]
fn filters_count_and_delete_only_what_they_name() {
    let (_model, bench) = echo();
    for options in ["x --label user=ann", "x", "y --label user=bert"] {
        bench.korch(&format!("run swarm.yaml hi --thread {options}")).exits(0);
    }
    let usage = bench.korch("usage --label user=ann --json").json();
    assert_eq!((&usage["input_tokens"], &usage["cost_usd"]), (&json!(200), &json!(0.0)));
    bench.korch("usage").prints("Tokens in   300");
    bench.korch("runs --thread y").prints("THREAD");
    for unclear in ["", "--thread ''", "--label user=", "--label user=ann --label user=bert"] {
        bench.korch(&format!("delete {unclear}")).exits(2);
    }
    bench.korch("delete --label user=ann --thread y").exits(0).says("removed: 0");
    bench.korch("delete --label user=ann").exits(0).says("removed: 2");
    assert_eq!((runs(&bench, "").len(), runs(&bench, "--thread y").len()), (1, 1));
}

#[cfg(unix)]
#[test]
fn a_sender_that_is_stopped_leaves_its_message_and_a_thread_can_be_cancelled() {
    let (model, bench) = echo();
    let first = bench.start("run swarm.yaml SLOW --thread t --run-id r1");
    wait_for(|| model.count() == 1);
    let mut second = bench.command("run swarm.yaml next --thread t --run-id r2");
    let mut second =
        second.stderr(std::fs::File::create(bench.path("said")).unwrap()).spawn().unwrap();
    wait_for(|| bench.read("said").contains("queued behind run r1"));
    let pid = rustix::process::Pid::from_child(&second);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    assert_eq!(second.wait().unwrap().code(), Some(130));
    assert!(bench.read("said").contains("is kept in its thread's queue"));
    assert_eq!(runs(&bench, "--status queued").len(), 1);

    bench
        .korch("cancel --thread t")
        .exits(0)
        .says("r1: cancelled")
        .says("r2: cancelled\n  It was a queued message: next");
    Outcome::from(first.wait_with_output().unwrap()).exits(1);
    bench.korch("cancel --thread t").exits(0).says("nothing is under way");
    bench.korch("cancel --thread u").exits(2).says("there is no thread u");
}

#[test]
fn a_failed_run_that_was_followed_is_not_offered_for_a_resume() {
    let bench = booking("a table", "permissions: {allow: [demo__book]}");
    bench.write("swarm.yaml", bench.read("swarm.yaml").replace("id: a,", "id: a, max_steps: 1,"));
    bench.korch("run swarm.yaml --run-id r").exits(1).says("resume r");
    bench.korch("run swarm.yaml again --after r").exits(0);
    assert!(!bench.korch("show r").prints("cannot be resumed").stdout.contains("resume r"));
}

#[test]
fn watch_goes_on_from_any_event() {
    let (_model, bench) = echo();
    bench.korch("run swarm.yaml hi --run-id r").exits(0);
    let all = bench.korch("watch r --json").exits(0).stdout;
    let (first, rest) = all.split_once('\n').unwrap();
    let seq = &first.parse::<Value>().unwrap()["seq"];
    assert_eq!(bench.korch(&format!("watch r --json --after {seq}")).stdout, rest);
    bench.korch("watch r").prints("[a] done: heard hi").prints("run r: completed");
    bench.korch("watch nothing").exits(2).says("RUN_NOT_FOUND");
}

fn chat(bench: &Bench, input: &str) -> Outcome {
    let mut chat =
        bench.command("chat swarm.yaml --thread t").stdin(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    chat.wait_with_output().unwrap().into()
}

#[test]
fn a_piped_chat_sends_line_by_line_up_to_a_pause() {
    let (model, bench) = echo();
    let said = chat(&bench, "\u{feff}one\r\n\r\ntwo").exits(0).says("chat --thread t swarm.yaml");
    assert_eq!(said.stdout, "heard one\nheard two\n");
    assert!(model.requests()[1].to_string().contains("heard one"));

    let bench = booking("a table", "");
    chat(&bench, "book\ny\n").exits(3).says("Nothing after line 1 was sent");
    assert_eq!((runs(&bench, "").len(), &*bench.read("bookings.txt")), (1, ""));
}
