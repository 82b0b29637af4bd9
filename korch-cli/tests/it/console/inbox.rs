//! What the inbox holds, and what its forms do.

use korch::prelude::*;
use korch::{Question, Response};

use super::site::{BOOKING, Site, eventually};

pub fn swarm(site: &Site, replies: ScriptedGateway, tool: Connector) -> SwarmBuilder {
    let agent = WorkerAgent::new("a").tools(["*"]);
    Swarm::builder().gateway(replies).connector(tool).add(agent).store(site.runs.clone())
}

/// Calls a tool whose end is never known, so many times.
pub async fn lose_calls(site: &Site, run: &str, calls: usize) {
    let replies = (0..calls).fold(ScriptedGateway::new(), |it, n| it.call("wire", json!({"n": n})));
    let wire = Connector::new("wire", async |_: Value| {
        Err::<String, _>(ToolError::from("no answer").in_doubt())
    });
    let swarm = swarm(site, replies.say("done"), wire).allow(["wire"]).build().unwrap();
    let run = swarm.run(format!("Wire the {run} money")).id(run).await.unwrap();
    assert_eq!(run.report().in_doubt.len(), 1);
}

pub async fn fail(site: &Site, run: &str) -> Swarm {
    let broken = FnAgent::new("a", async |_| Err::<String, _>(ToolError::from("the well is dry")));
    let swarm = Swarm::builder().add(broken).store(site.runs.clone()).build().unwrap();
    assert_eq!(swarm.run("Draw water").id(run).await.unwrap().status(), Status::Failed);
    swarm
}

pub async fn fan_out(site: &Site, run: &str, items: usize) {
    let replies = (0..items).fold(ScriptedGateway::new(), |it, n| it.call("pay", json!({"n": n})));
    let names = Vec::from_iter((1..=items).map(|n| format!("supplier-{n}")));
    let swarm = Swarm::builder()
        .gateway(replies)
        .connector(Connector::new("pay", async |_: Value| Ok("paid")))
        .add(FnAgent::new("list", move |_| std::future::ready(Ok(names.clone()))))
        .add(WorkerAgent::new("each").for_each("list").tools(["pay"]))
        .edge("list", "each")
        .ask(["pay"]);
    let swarm = swarm.store(site.runs.clone()).build().unwrap();
    assert_eq!(swarm.run("Pay them").id(run).await.unwrap().pauses().len(), items);
}

/// The runs that have a card of their own, after a check of the count in the navigation.
async fn troubles(site: &Site) -> Vec<String> {
    let page = site.get("/").await;
    let cards = page.matches(r#"id="pause-"#).count() + page.matches(r#"id="trouble-"#).count();
    assert_eq!(page.contains(&format!(r#"class="count">{cards}<"#)), cards > 0, "{page}");
    let ids = page.split(r#"id="trouble-"#).skip(1);
    let mut runs = Vec::from_iter(ids.map(|rest| rest.split('"').next().unwrap().to_owned()));
    runs.sort();
    runs
}

async fn dismiss(site: &Site, run: &str, seen: u64) -> u16 {
    site.post("/inbox/dismiss", &[("run", &format!("{seen} {run}"))]).await.0
}

#[tokio::test]
async fn failures_and_doubts_stay_over_a_restart_until_they_are_dismissed() {
    let mut site = Site::new(BOOKING).await;
    let broken = fail(&site, "failed").await;
    lose_calls(&site, "completed", 1).await;
    lose_calls(&site, "cancelled", 2).await;
    let endless = FnAgent::new("a", |_| std::future::pending::<Result<String, ToolError>>());
    let endless = Swarm::builder().add(endless).store(site.runs.clone()).build().unwrap();
    drop(endless.run("Wait").id("cut").start().await.unwrap());
    let turn = broken.thread("t").send("One").await.unwrap().id().to_owned();
    let next = broken.thread("t").send("Two").await.unwrap().id().to_owned();
    eventually("the cut", async || troubles(&site).await.contains(&"cut".into())).await;
    let listed = troubles(&site).await;
    assert!(listed.contains(&next) && !listed.contains(&turn), "{listed:?}");
    assert!(!listed.contains(&"cancelled".into()), "its pause asks about its doubt");
    for run in ["cancelled", &next] {
        site.runs.cancel(run).await.unwrap();
    }

    site.restart().await;
    let all = ["cancelled", "completed", "cut", "failed"];
    assert_eq!(troubles(&site).await, all);
    let page = site.get("/").await;
    assert!(page.contains("the well is dry") && page.contains("1 call in doubt"), "{page}");
    for run in all {
        let seen = site.runs.summary(run).await.unwrap().updated_at;
        assert_eq!(dismiss(&site, run, seen - 1).await, 409);
        assert_eq!(dismiss(&site, run, seen).await, 200);
    }
    site.restart().await;
    assert!(site.get("/").await.contains("Nothing waits for you"));
    assert_eq!(broken.resume("failed").await.unwrap().status(), Status::Failed);
    assert_eq!(troubles(&site).await, ["failed"]);
}

#[tokio::test]
async fn many_are_decided_as_chosen_and_each_that_is_left_is_told() {
    let site = Site::new(BOOKING).await;
    fan_out(&site, "fan", 12).await;
    lose_calls(&site, "doubt", 2).await;
    site.pause("filed").await;
    let page = site.get("/").await;
    let place = |n| page.find(&format!("Item {n}</strong> supplier-{n}<")).unwrap();
    assert!((1..=12).map(place).is_sorted());

    let open = site.runs.open_pauses(99).await.unwrap();
    site.runs.decide("fan", &open[1].1, Decision::Reject("no".into()).by("bob")).await.unwrap();
    let chosen = Vec::from_iter(open[1..].iter().map(|(run, it)| format!("{} {run}", it.id)));
    let mut form = Vec::from_iter(chosen.iter().map(|it| ("pause", it.as_str())));
    form.push(("decision", "approve"));
    let (status, told) = site.post("/inbox/decide", &form).await;
    assert_eq!((status, told.lines().next()), (409, Some("Approved 11 of 13.")), "{told}");
    assert!(told.contains("Rejected by bob at") && told.contains("only on its own card"), "{told}");
    assert_eq!(site.runs.open_pauses(99).await.unwrap(), [open[0].clone(), open[12].clone()]);
    site.newest_is(Status::Completed).await;
    assert_eq!(site.read("bookings.txt"), "museum\n");
    let page = site.get("/").await;
    assert!(page.contains("Rejected</span> by bob") && page.matches(">Approved<").count() == 11);
}

/// Starts a run whose tool asks with a form of every kind of field, and gives back the answer.
pub async fn ask_with_a_form(site: &Site) -> korch::RunHandle {
    let form = json!({"type": "object", "required": ["size", "seats"], "properties": {
        "size": {"type": "string", "enum": ["s", "l"], "enumNames": ["Small", "Large"]},
        "room": {"oneOf": [{"const": "7", "title": "Garden room"}], "default": "7"},
        "extras": {"type": "array", "items": {"anyOf": [{"const": 1, "title": "Tea"}]}},
        "seats": {"type": "integer", "title": "Seats", "minimum": 1, "default": 2},
        "smokes": {"type": "boolean", "description": "In the room", "default": false},
    }});
    let ask = Connector::with_context("ask", move |cx, _: Value| {
        let question = Question::from("Which table?").schema(form.clone());
        async move {
            let Response::Answered(answer) = cx.ask(question).await else { panic!("declined") };
            Ok(answer)
        }
    });
    let swarm = swarm(site, ScriptedGateway::new().call("ask", json!({})).say("ok"), ask);
    swarm.build().unwrap().run("Book a table").id("form").start().await.unwrap()
}

#[tokio::test]
async fn an_answer_that_does_not_fit_is_told_why_and_not_the_schema() {
    let site = Site::new(BOOKING).await;
    let _run = ask_with_a_form(&site).await;
    for (size, seats, why) in [(r#""l""#, "", "“Seats” is required"), (r#""l""#, "0", "minimum")]
    {
        let form = [("decision", "answer"), ("field.size", size), ("field.seats", seats)];
        let (status, told) = site.decide(&form).await;
        assert!(status == 400 && told.contains(why) && !told.contains("properties"), "{told}");
    }
}
