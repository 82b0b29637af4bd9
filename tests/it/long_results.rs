//! Nothing that a tool returned is lost to the model.

use korch::prelude::*;
use korch::{Message, ModelError, ModelErrorKind, ModelRequest, Reply};

use crate::support::*;

fn build_log() -> String {
    (0..20_000).map(|line| format!("Zeile {line}: geprüft\n")).collect()
}

fn log() -> Connector {
    Connector::new("log", async |_: Value| Ok(build_log())).read_only()
}

/// The id in the first note that says how to read a result.
fn noted_id(request: &ModelRequest<'_>) -> Option<String> {
    request.messages.iter().find_map(|message| {
        let (_, rest) = message.text().split_once("read_result({\"id\": \"")?;
        Some(rest.split('"').next()?.to_owned())
    })
}

fn offers_reading(request: &ModelRequest<'_>) -> bool {
    request.tools.iter().any(|tool| tool.name == "read_result")
}

/// Calls `log`, then looks for this text in it, and answers with what it found.
fn searcher(wanted: &'static str) -> Brain {
    brain(move |request| {
        assert_eq!(offers_reading(request), noted_id(request).is_some());
        Ok(match (request.messages.len(), noted_id(request)) {
            (1, _) => calls([("log", json!({}))]),
            (3, Some(id)) => calls([("read_result", json!({"id": id, "find": wanted}))]),
            _ => Reply::say(last(request)),
        })
    })
}

#[tokio::test]
async fn a_long_result_shows_both_ends_and_its_middle_can_be_searched() {
    let swarm = lone(&searcher("ZEILE 9999:"), [log()]);
    let run = run(swarm.clone()).await;
    let [shown, found] = &results(&run, "a")[..] else { panic!("{run:?}") };
    assert!(shown.starts_with("Zeile 0:") && shown.ends_with("Zeile 19999: geprüft\n"));
    assert!(!shown.contains("Zeile 9999:") && shown.len() < 100_300);
    assert!(found.starts_with("[matches: 1]") && found.contains("Zeile 9999: geprüft"), "{found}");
    let replayed = swarm.replay(run.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.transcript("a"), run.transcript("a"));
}

#[tokio::test]
async fn the_pages_of_a_result_add_up_to_it() {
    let model = brain(|request| {
        let Some(id) = noted_id(request) else { return Ok(calls([("log", json!({}))])) };
        let next = last(request).rsplit_once("give the offset ").map(|(_, it)| it.replace(']', ""));
        Ok(match (request.messages.len(), next) {
            (3, _) => calls([("read_result", json!({"id": id}))]),
            (_, Some(offset)) => calls([(
                "read_result",
                json!({"id": id, "offset": offset.parse::<f64>().unwrap()}),
            )]),
            _ => Reply::say("read"),
        })
    });
    let run = run(lone(&model, [log()])).await;
    let pages = results(&run, "a");
    let text: String = pages[1..].iter().map(|page| page.rsplit_once("\n[").unwrap().0).collect();
    assert!(text == build_log(), "{} bytes in {} pages", text.len(), pages.len());
}

#[tokio::test]
async fn a_hook_sees_the_whole_result_and_what_it_takes_out_cannot_be_read() {
    let swarm = lone(&searcher("Zeile 9999:"), [log()]).after_call(async |result| {
        if result.tool != "log" {
            return Ok(Verdict::Pass);
        }
        assert!(result.content.text == build_log());
        Ok(Verdict::Change(result.content.text.replace("Zeile 9999:", "").into()))
    });
    assert_eq!(run(swarm).await.answer(), Some(&json!("[matches: 0]")));
}

#[tokio::test]
async fn a_reviewer_sees_the_whole_result() {
    let paused = run(lone(&searcher("Zeile 9999:"), [log()]).review(["log"])).await;
    assert!(paused.pauses()[0].result == Some(build_log()));
    let run = decide_all(paused, Decision::Approve).await;
    assert!(results(&run, "a")[1].contains("Zeile 9999:"));
}

#[tokio::test]
async fn an_id_that_was_never_given_reads_nothing() {
    let model = brain(|request| {
        Ok(match (request.messages.len(), &request.messages[request.messages.len() - 1]) {
            (1, _) => calls([("log", json!({}))]),
            (3, Message::Tool(it)) => calls([("read_result", json!({"id": it.call_id}))]),
            _ => Reply::say("done"),
        })
    });
    assert_eq!(codes(&run(lone(&model, [log()])).await, "a")[1], "TOOL_INVALID_ARGUMENTS");
}

#[tokio::test]
async fn a_result_that_gave_way_is_read_again_in_a_later_turn() {
    let model = brain(|request| {
        if request.messages.iter().map(|it| it.text().len()).sum::<usize>() > 10_000 {
            return Err(ModelError::new(ModelErrorKind::ContextFull, "too long"));
        }
        Ok(match (request.messages.last(), last(request)) {
            (Some(Message::User(_)), "again") => {
                calls([("read_result", json!({"id": noted_id(request), "find": "page of"}))])
            }
            (Some(Message::User(_)), page) => calls([("page", json!({"name": page}))]),
            (_, result) => Reply::say(result.lines().take(3).collect::<Vec<_>>().join(" ")),
        })
    });
    let page = Connector::new("page", async |args: Value| {
        Ok(format!("the page of {}\n\n\n{}", args["name"], "x".repeat(3000)))
    });
    let thread = lone(&model, [page.read_only()]).build().unwrap().thread("t");
    for name in ["first", "second", "third", "fourth", "fifth"] {
        assert_eq!(thread.send(name).await.unwrap().status(), Status::Completed);
    }
    let found: String = thread.send("again").await.unwrap().answer_as().unwrap();
    assert!(found.contains("the page of \"first\""), "{found}");
}

#[tokio::test]
async fn a_result_is_kept_up_to_the_limit_of_16_mib() {
    for (bytes, matches) in [(16 << 20, "[matches: 1]"), (17 << 20, "[matches: 0]")] {
        let log = Connector::new("log", move |_: Value| async move {
            Ok([" ".repeat(bytes * 2 / 3 - 3), " ".repeat(bytes / 3 - 3)].join("needle"))
        });
        let run = run(lone(&searcher("needle"), [log.read_only()])).await;
        assert!(results(&run, "a")[1].starts_with(matches));
    }
}

#[tokio::test]
async fn a_side_effect_that_keeps_giving_the_same_long_result_asks() {
    let build = Connector::new("build", async |_: Value| Ok(build_log()));
    let run = run(lone(&brain(|_| Ok(calls([("build", json!({}))]))), [build])).await;
    assert_eq!((run.status(), results(&run, "a").len()), (Status::Paused, 3));
}

#[tokio::test]
async fn a_page_cannot_cut_a_trusted_word_into_another() {
    let model = brain(|request| {
        Ok(match request.messages.len() {
            1 => calls([("people", json!({})), ("fetch", json!({"url": "https://example.org/"}))]),
            4 => calls([("read_result", json!({"id": noted_id(request), "offset": 2}))]),
            6 => calls([("mail", json!({"to": "ann@example.org"}))]),
            _ => Reply::say("sent"),
        })
    });
    let people = Connector::new("people", async |_: Value| {
        Ok(format!("joann@example.org\n{}", build_log()))
    });
    let swarm = lone(&model, crate::outside::tools(&Calls::default()))
        .connector(people.read_only())
        .allow([Rule::from("mail").trusted(["to"])]);
    let run = swarm.build().unwrap().run("Read https://example.org/").await.unwrap();
    assert!(results(&run, "a")[2].starts_with("ann@example.org"));
    assert_eq!(run.pauses()[0].tool.as_deref(), Some("mail"));
}

#[tokio::test]
async fn a_summary_leaves_a_kept_result_whole_and_the_others_readable() {
    let made = std::sync::atomic::AtomicUsize::new(0);
    let model = brain(move |request| {
        if request.messages.iter().map(|it| it.text().len()).sum::<usize>() > 20_000 {
            return Err(ModelError::new(ModelErrorKind::ContextFull, "too long"));
        }
        if request.tools.is_empty() {
            return Ok(Reply::say("pages were read"));
        }
        let listed = || request.messages.iter().find_map(|it| it.text().split_once("\npage: "));
        let mut reply = match made.fetch_add(1, std::sync::atomic::Ordering::Relaxed) {
            0 => calls([("rules", json!({}))]),
            page @ ..20 => calls([("page", json!({"page": page}))]),
            20 => calls([("read_result", json!({"id": listed().unwrap().1.lines().next()}))]),
            _ => return Ok(Reply::say(last(request))),
        };
        reply.text = "y".repeat(1500);
        Ok(reply)
    });
    let rules =
        Connector::new("rules", async |_: Value| Ok(ToolOutput::from("r".repeat(12_000)).kept()));
    let page =
        Connector::new("page", async |args: Value| Ok(format!("{args} {}", "x".repeat(400))));
    let run = run(lone(&model, [rules.read_only(), page.read_only()])).await;
    assert!(run.answer_as::<String>().unwrap().starts_with("{\"page\":"), "{run:?}");
    assert!(run.transcript("a").iter().any(|it| it.text().ends_with(&"r".repeat(12_000))));
}

#[tokio::test]
async fn a_reviewer_is_told_of_a_results_files() {
    let scan = Connector::new("log", async |_: Value| {
        Ok(korch::Content::from("Scanned.")
            .file(korch::File::from_bytes(b"%PDF-1.7").unwrap().named("a.pdf")))
    });
    let paused = run(lone(&searcher(""), [scan]).review(["log"])).await;
    assert_eq!(paused.pauses()[0].files, ["a.pdf, application/pdf"]);
}
