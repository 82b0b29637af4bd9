//! The console's requests, with no browser.

use std::sync::Arc;

use korch::prelude::*;

use super::seed;
use super::site::{BOOKING, Site, eventually};

const APPROVE: &[(&str, &str)] = &[("decision", "approve")];

#[tokio::test]
async fn nothing_is_shown_or_done_without_the_token_or_for_another_site() {
    let site = Site::new(BOOKING).await;
    site.pause("private").await;
    let get = |path: &str| site.http.get(format!("{}{path}", site.origin));
    for path in ["/", "/runs?token=wrong", "/servers", "/run?id=private", "/run/export?id=private"]
    {
        let refused = get(path).send().await.unwrap();
        assert_eq!(refused.status(), 401);
        assert!(!refused.text().await.unwrap().contains("museum"));
    }
    for (name, value) in [("host", "site.example"), ("origin", "http://site.example")] {
        let foreign = site.http.get(&site.address).header(name, value).send().await.unwrap();
        assert_eq!(foreign.status(), 403);
    }
    let cancel = format!("{}/run/cancel?id=private&token={}", site.origin, site.token);
    assert_eq!(site.http.post(cancel).send().await.unwrap().status(), 401);

    let opened = site.http.get(&site.address).send().await.unwrap();
    assert!(!opened.headers().contains_key("set-cookie"));
    let policy = opened.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    let page = opened.text().await.unwrap();
    assert!(page.contains("museum") && !page.contains(&site.token));
}

#[tokio::test]
async fn a_slip_keeps_the_pause_and_a_decision_resumes_the_run() {
    let site = Site::new(BOOKING).await;
    site.pause("../odd id?&#").await;
    for slip in ["{", r#"{"what": 7}"#] {
        assert_eq!(site.decide(&[("decision", "edit"), ("text", slip)]).await.0, 400);
    }
    assert_eq!(site.decide(&[("decision", "edit"), ("text", r#"{"what": "zoo"}"#)]).await.0, 200);
    site.newest_is(Status::Completed).await;
    assert_eq!(site.read("bookings.txt"), "zoo\n");
}

#[tokio::test]
async fn a_decision_that_the_driver_misses_is_picked_up() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    let driver = site.runs.store().claim("r").await.unwrap();
    assert_eq!(site.decide(APPROVE).await.0, 200);
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!(site.read("bookings.txt"), "");
    driver.release().await;
    site.newest_is(Status::Completed).await;
    assert_eq!(site.read("bookings.txt"), "museum\n");
}

#[tokio::test]
async fn a_decision_is_not_recorded_if_the_file_cannot_resume_the_run_or_denies_the_call() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    let before = site.runs.recording("r").await.unwrap();
    for (file, cause) in [
        (BOOKING.replace("agents:", "agnets:"), "agnets"),
        (format!("{BOOKING}  - {{id: next}}\nedges: [[clerk, next]]"), "has started in this run"),
        (BOOKING.replace("${KORCH_BIN}", "${KORCH_TEST_UNSET}"), "KORCH_TEST_UNSET"),
        (BOOKING.replace("${KORCH_BIN}", "no-such-program\n    required: true"), "no-such-program"),
        (format!("{BOOKING}permissions: {{deny: [demo__book]}}"), "`deny` rule"),
    ] {
        site.write("swarm.yaml", &file);
        let (status, why) = site.decide(APPROVE).await;
        assert!((400..500).contains(&status) && why.contains(cause), "{status} {why}");
        assert_eq!(site.runs.recording("r").await.unwrap(), before);
    }
    site.write("swarm.yaml", BOOKING);
    assert_eq!(site.decide(APPROVE).await.0, 200);
    site.newest_is(Status::Completed).await;
    assert_eq!(site.read("bookings.txt"), "museum\n");
}

#[tokio::test]
async fn a_rejected_call_is_not_counted_as_made() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    assert_eq!(site.decide(&[("decision", "reject")]).await.0, 200);
    site.newest_is(Status::Completed).await;
    let page = site.get("/run?id=r").await;
    assert!(page.contains("Rejected") && page.contains(r#"<li class="person">"#), "{page}");
    assert!(!page.contains(r#"<li class="tool">"#), "{page}");
}

#[tokio::test]
async fn a_run_that_cannot_go_on_says_why_until_it_does() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    let pause = site.runs.open_pauses_of("r", 1).await.unwrap().remove(0);
    site.runs.decide("r", &pause, Decision::Approve).await.unwrap();
    site.write("swarm.yaml", &BOOKING.replace("agents:", "agnets:"));
    assert_eq!(site.post("/run/resume?id=r", &[]).await.0, 200);
    eventually("the cause", async || site.get("/").await.contains("agnets")).await;
    site.write("swarm.yaml", BOOKING);
    assert_eq!(site.post("/run/resume?id=r", &[]).await.0, 200);
    site.newest_is(Status::Completed).await;
    assert!(!site.get("/").await.contains("could not go on"));
}

#[tokio::test]
async fn a_run_is_started_found_forked_cancelled_and_exported() {
    let site = Site::new(BOOKING).await;
    assert_eq!(site.post("/runs", &[("objective", " ")]).await.0, 400);
    assert_eq!(site.post("/runs", &[("objective", "See the Zoo")]).await.0, 200);
    site.decide(APPROVE).await;
    let run = site.newest_is(Status::Completed).await;
    assert!(site.get("/runs?q=zoo&status=completed").await.contains(&run));
    assert!(!site.get("/runs?q=park").await.contains(&run));
    let export: Recording = site.get(&format!("/run/export?id={run}")).await.parse().unwrap();
    assert_eq!(export.report().answer, Some(json!("All booked.")));

    assert_eq!(site.post(&format!("/run/fork?id={run}&step=2"), &[]).await.0, 200);
    let fork = site.newest_is(Status::Paused).await;
    assert_eq!(site.post(&format!("/run/cancel?id={fork}"), &[]).await.0, 200);
    site.newest_is(Status::Cancelled).await;
    assert!(site.get("/").await.contains("Nothing waits for you"));
    assert_eq!(site.read("bookings.txt"), "museum\n");
}

#[tokio::test]
async fn what_is_approved_is_shown_whole_with_its_hidden_characters() {
    let long = "x".repeat(20_000);
    let site =
        Site::new(&BOOKING.replace("what: museum", &format!(r#"what: "{long}\u202e!""#))).await;
    site.pause("r").await;
    let inbox = site.get("/").await;
    assert!(inbox.contains(&format!(r"{long}\u{{202e}}!")) && !inbox.contains('\u{202e}'));
}

#[tokio::test]
async fn a_tools_form_is_answered_field_by_field_in_a_run_that_another_program_drives() {
    let (site, answer) = (Site::new(BOOKING).await, Arc::new(std::sync::OnceLock::new()));
    let form = json!({"type": "object", "properties": {
        "zip": {"type": "string"}, "seats": {"type": "integer"}, "note": {"type": "string"},
    }});
    let heard = answer.clone();
    let ask = Connector::with_context("ask", move |cx, _: Value| {
        let (question, heard) =
            (korch::Question::from("Where?").schema(form.clone()), heard.clone());
        async move { Ok(heard.set(cx.ask(question).await).is_ok().to_string()) }
    });
    let swarm = Swarm::builder().gateway(ScriptedGateway::new().call("ask", json!({})).say("ok"));
    let swarm = swarm.connector(ask).add(WorkerAgent::new("a").tools(["ask"]));
    let run = swarm.store(site.runs.clone()).build().unwrap().run("Go").start().await.unwrap();
    eventually("the form", async || site.get("/").await.contains("field.seats")).await;
    site.decide(&[
        ("decision", "answer"),
        ("field.zip", "123"),
        ("field.seats", "2"),
        ("field.note", ""),
    ])
    .await;
    assert_eq!(run.await.status(), Status::Completed);
    assert_eq!(answer.get(), Some(&korch::Response::Answered(r#"{"zip":"123","seats":2}"#.into())));
}

#[tokio::test]
async fn servers_are_written_as_the_command_writes_them_and_their_values_stay_private() {
    let site = Site::new(BOOKING).await;
    site.write("other.yaml", BOOKING);
    let leak = "sh -c 'echo $PLACE >&2'";
    for (form, flags) in [
        (
            [
                ("name", "a"),
                ("transport", "stdio"),
                ("command", leak),
                ("env", "PLACE=plum-tree\r\n"),
            ],
            vec!["a", "-e", "PLACE=plum-tree", leak],
        ),
        (
            [
                ("name", "b"),
                ("transport", "sse"),
                ("url", "https://b.example/sse"),
                ("headers", "X-Team: pear-tree"),
            ],
            vec!["b", "--transport", "sse", "-H", "X-Team: pear-tree", "https://b.example/sse"],
        ),
    ] {
        assert_eq!(site.post("/servers", &form).await.0, 200);
        assert_eq!(site.post("/servers", &form).await.0, 400);
        site.korch(&["mcp", "add", "--file", "other.yaml"]).args(flags).output().await.unwrap();
    }
    assert_eq!(site.read("swarm.yaml"), site.read("other.yaml"));

    for action in
        ["disable?name=a", "disable?name=b", "enable?name=b", "test?name=a", "test?name=demo"]
    {
        assert_eq!(site.post(&format!("/servers/{action}"), &[]).await.0, 200);
    }
    let (page, file) = (site.get("/servers").await, site.read("swarm.yaml"));
    assert!(page.contains("1 of 3 tools in use") && page.contains("notice failed"), "{page}");
    assert!(page.contains("X-Team") && !page.contains("-tree"), "{page}");
    assert!(
        file.contains("plum-tree") && file.contains("pear-tree") && file.starts_with("# The demo")
    );
}

#[tokio::test]
async fn a_page_is_no_larger_for_a_larger_run_and_reaches_every_step() {
    let site = Site::new(BOOKING).await;
    for (id, size) in [("small", 60), ("large", 600)] {
        seed::long(&site.runs, &format!("long-{id}"), size).await;
        seed::wide(&site.runs, &format!("wide-{id}"), size as usize).await;
    }
    for shape in ["long", "wide"] {
        let small = site.get(&format!("/run?id={shape}-small")).await;
        let large = site.get(&format!("/run?id={shape}-large")).await;
        assert!(large.len() < small.len() * 3 / 2, "{} against {}", large.len(), small.len());
    }
    assert!(site.get("/run?id=long-large").await.contains(r#"id="step-600""#));
    assert!(site.get("/run?id=long-large&steps=299").await.contains(r#"id="step-300""#));
    assert!(site.get("/run?id=wide-large&agents=599&lanes=99999").await.contains("worker-599"));

    site.runs.delete("long-small").await.unwrap();
    seed::wide(&site.runs, "long-small", 1).await;
    assert!(!site.get("/run?id=long-small").await.contains("reader"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_signal_ends_the_console() {
    let mut site = Site::new(BOOKING).await;
    let pid = rustix::process::Pid::from_raw(site.console.id().unwrap() as i32).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert_eq!(site.console.wait().await.unwrap().code(), Some(143));
}

#[tokio::test]
async fn a_decision_takes_the_messages_that_were_queued_behind_its_turn() {
    let site = Site::new(BOOKING).await;
    for run in ["first", "second"] {
        let mut send = site.korch(&["run", "swarm.yaml", "go", "--thread", "t", "--run-id", run]);
        assert_eq!(send.output().await.unwrap().status.code(), Some(3));
    }
    let page = site.get("/run?id=second").await;
    assert!(page.contains("Waits for the earlier turns") && !page.contains("/run/resume"));
    assert_eq!(site.decide(APPROVE).await.0, 200);
    site.newest_is(Status::Completed).await;
}
