//! Usage, evals, memory, the parts of a run's page, and changes to servers.

use korch::prelude::*;
use korch::store::{Note, NoteQuery, RunQuery};
use korch::{MASK, Reply, ToolCall, Usage};

use super::browser::Browser;
use super::site::{BOOKING, Site, eventually};
use crate::model::{Model, say};

const WAITING: &str = r#"objective: Ship it
model: m
models:
  m:
    provider: scripted
    replies:
      a:
        - {call: run_code, args: {code: "const w = await tools.demo__weather({city: 'Bergen'});\nreturn w;"}}
        - {call: sleep, args: {duration: 1ms}}
        - {call: wait_for, args: {signal: ci}}
        - "**Shipped**"
mcp_servers:
  demo: {command: "${KORCH_BIN}", args: [demo-server]}
agents: [{id: a, instructions: Be terse., code: true, tools: [demo__weather, sleep, wait_for]}]
"#;

#[track_caller]
fn has(page: &str, parts: &[&str]) {
    for part in parts {
        assert!(page.contains(part), "no {part} in {page}");
    }
}

async fn output(site: &Site, args: &[&str]) -> Value {
    serde_json::from_slice(&site.korch(args).output().await.unwrap().stdout).unwrap()
}

/// Its runs have one reply from each of two models.
fn spender(site: &Site) -> Swarm {
    let costing = |mut reply: Reply, model: &str, tokens: u64| {
        reply.usage = Usage::new(tokens, tokens / 10);
        reply.usage.cost_usd = tokens as f64 / 10_000.0;
        reply.response_model = Some(model.into());
        reply
    };
    let script = ScriptedGateway::new()
        .reply(costing(Reply::calling([ToolCall::new("look", json!({}))]), "large", 1000))
        .reply(costing(Reply::say("Done."), "small", 200))
        .repeating();
    let look = Connector::new("look", async |_: Value| Ok("seen")).read_only();
    let swarm = Swarm::builder().gateway(script).connector(look).store(site.runs.clone());
    swarm.add(WorkerAgent::new("a").tools(["look"])).build().unwrap()
}

/// Ann's runs are 40 and 3 days old. Bert's is of today, as is its fork after the first reply.
async fn spend(site: &Site) {
    for (id, days) in [("old", 40), ("recent", 3)] {
        drop(spender(site).run("Go").id("draft").label("user", "ann").await.unwrap());
        let mut records = site.runs.read("draft", 0, 1000).await.unwrap();
        records.iter_mut().for_each(|record| record.at -= days * 86_400_000);
        site.runs.delete("draft").await.unwrap();
        site.runs.store().create(id, records).await.unwrap().release().await;
    }
    drop(spender(site).run("Go").id("new").label("user", "bert").await.unwrap());
    drop(spender(site).fork("new", 2).await.unwrap());
}

/// A table's rows, each as its cells' texts.
fn rows(page: &str, section: &str) -> Vec<String> {
    let body = page.split_once(section).unwrap().1.split_once("<tbody>").unwrap().1;
    let rows = body.split_once("</tbody>").unwrap().0.split_terminator("</tr>");
    let words = |row: &str| {
        let texts = row.split('<').filter_map(|it| Some(it.split_once('>')?.1));
        Vec::from_iter(texts.filter(|it| !it.is_empty())).join(" ")
    };
    rows.map(words).collect()
}

#[tokio::test]
async fn usage_counts_each_model_call_once_and_agrees_with_the_command() {
    let site = Site::new(BOOKING).await;
    spend(&site).await;
    let read = async |path: &str| {
        eventually("the models", async || !site.get(path).await.contains("being read")).await;
        site.get(path).await
    };
    let page = read("/usage?days=90").await;
    let sums = output(&site, &["usage", "--json"]).await;
    assert_eq!([&sums["input_tokens"], &sums["cost_usd"]], [&json!(3800), &json!(0.38)]);
    has(&page, &["Tokens in</dt><dd>3,800<", "Cost</dt><dd>$0.3800<"]);
    assert_eq!(rows(&page, "By model"), ["large 3,000 300 $0.3000", "small 800 80 $0.0800"]);
    assert_eq!(rows(&page, "By label"), ["ann 2,400 240 $0.2400", "bert 1,400 140 $0.1400"]);
    assert_eq!(rows(&page, "By day").last().unwrap()[11..], *"1,200 120 $0.1200");

    site.runs.delete("recent").await.unwrap();
    let month = read("/usage?label=team").await;
    assert_eq!(rows(&month, "By label"), ["(without this label) 1,400 140 $0.1400"]);
    assert_eq!(rows(&month, "By model"), ["large 1,000 100 $0.1000", "small 400 40 $0.0400"]);
}

/// Compares the site's swarm with one that says something else, and returns the eval's id.
async fn evaluate(site: &Site) -> String {
    let saying = |words: &str| {
        format!(
            "{{model: m, agents: [{{id: a}}], models: {{m: {{provider: scripted, replies: {{a: [{words}]}}}}}}}}"
        )
    };
    site.write("new.yaml", &saying("Sorry and thanks"));
    site.write("old.yaml", &saying("Hello and thanks"));
    let case =
        |word| format!("- {{name: says {word}, objective: Go, expect: {{contains: {word}}}}}\n");
    site.write(
        "words.yaml",
        &format!("cases:\n{}", ["sorry", "hello", "thanks"].map(case).concat()),
    );
    let args = [
        "eval",
        "words.yaml",
        "--file",
        "new.yaml",
        "--against",
        "old.yaml",
        "--repeat",
        "2",
        "--json",
    ];
    output(site, &args).await["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn an_eval_shows_its_cases_side_by_side_and_its_runs_offer_nothing_that_is_refused() {
    let site = Site::new(BOOKING).await;
    let id = evaluate(&site).await;
    let address = format!("/eval?id={id}");
    has(&site.get("/evals").await, &[&address, "4 of 6 tries passed"]);
    let page = site.get(&address).await;
    let verdicts = [("sorry", "better"), ("hello", "worse"), ("thanks", "same")];
    for (case, verdict) in verdicts {
        has(&page, &[&format!("says {case}</strong> <span class=\"tag {verdict}\"")]);
    }
    has(&page, &["only noise: +0.0 points (95% interval", "class=\"failure\""]);
    let tries = site.runs.list(&RunQuery::default().label("eval_part", "case")).await.unwrap();
    assert_eq!(tries.len(), 12);
    tries.iter().for_each(|run| has(&page, &[&format!("/run?id={}", run.run_id)]));
    let run = site.get(&format!("/run?id={}", tries[0].run_id)).await;
    assert!(run.contains(&address) && !run.contains("/run/fork") && !run.contains("/run/case"));

    site.runs.delete(&id).await.unwrap();
    has(&site.get("/evals").await, &[&address, "Not ended"]);
    assert_eq!(site.get(&address).await.matches("/run?id=").count(), 12);
}

async fn remember(site: &Site) -> Vec<String> {
    let mut ids = Vec::new();
    for (user, text) in
        [("ann", "Drinks <b>Oolong</b> tea"), ("ann", "Lives in Ålesund"), ("bert", "Drinks tea")]
    {
        let note = Note::new([("user".into(), user.into())].into(), text);
        ids.push(site.runs.add_note(note).await.unwrap());
    }
    ids
}

#[tokio::test]
async fn notes_are_found_and_deleted_by_label() {
    let site = Site::new(BOOKING).await;
    let ids = remember(&site).await;
    let found = site.get("/memory?label=user%3Dann&q=TEA+oolong").await;
    has(&found, &["1 note<", "&lt;b&gt;Oolong"]);
    assert!(!found.contains("Delete all"));
    has(&site.get("/memory?q=%C3%A5lesund").await, &["1 note<"]);
    for unclear in ["", "?label=user", "?label=user%3D"] {
        assert_eq!(site.post(&format!("/memory/delete{unclear}"), &[]).await.0, 400);
    }
    let one = format!("/memory/delete?note={}", ids[0]);
    assert_eq!([site.post(&one, &[]).await.0, site.post(&one, &[]).await.0], [200, 404]);
    has(&site.post("/memory/delete?label=user%3Dann", &[]).await.1, &["Deleted 1 note"]);
    let left = site.runs.notes(&NoteQuery::default()).await.unwrap();
    assert_eq!(Vec::from_iter(left.iter().map(|note| &note.id)), [&ids[2]]);
}

#[tokio::test]
async fn a_signal_is_sent_once_and_the_run_becomes_a_case() {
    let site = Site::new(WAITING).await;
    site.pause("r").await;
    let page = site.get("/run?id=r").await;
    has(
        &page,
        &["Be terse.", "tools.demo__weather({city: 'Bergen'});\nreturn w;", "in its script"],
    );
    let pause = site.runs.open_pauses_of("r", 1).await.unwrap().remove(0);
    let address = format!("/run/signal?id=r&pause={}", pause.id);
    assert_eq!(site.post(&address, &[("value", "green"), ("as", "json")]).await.0, 400);
    let send = || site.post(&address, &[("value", r#"{"build": 7}"#), ("as", "json")]);
    let (one, other) = tokio::join!(send(), send());
    assert_eq!(one.0 + other.0, 200 + 400);
    site.newest_is(Status::Completed).await;
    assert_eq!(site.runs.summary("r").await.unwrap().signals, 1);
    has(&site.get("/run?id=r").await, &["Received", "{&quot;build&quot;:7}", "<strong>Shipped"]);

    let save = || site.post("/run/case?id=r", &[("name", "ships")]);
    assert_eq!([save().await.0, save().await.0], [200, 400]);
    let results = output(&site, &["eval", "cases.yaml", "--file", "swarm.yaml", "--json"]).await;
    assert_eq!((&results["cases"][0]["name"], &results["passed"]), (&json!("ships"), &json!(1)));
}

#[tokio::test]
async fn a_run_shows_its_shared_state_and_its_thread() {
    let site = Site::new(BOOKING).await;
    let add = Connector::with_context("add", async |call: CallContext, _: Value| {
        call.update_state("cart", |cart: &mut Vec<String>| cart.push("<pear>".into())).await?;
        Ok("added")
    });
    let script = ScriptedGateway::new().call("add", json!({})).say("Done.");
    let swarm = Swarm::builder().gateway(script).connector(add).store(site.runs.clone());
    let swarm = swarm.add(WorkerAgent::new("a").tools(["add"])).build().unwrap();
    let run = swarm.thread("t").send("Shop").await.unwrap();
    let page = site.get(&format!("/run?id={}", run.report().run_id)).await;
    has(&page, &["<strong>cart</strong>", "&quot;&lt;pear&gt;&quot;", "href=\"/chat?id=t\""]);
}

#[tokio::test]
async fn a_rejected_call_takes_no_time_on_the_timeline() {
    let site = Site::new(BOOKING).await;
    for (run, decision, is_made) in [("no", "reject", false), ("yes", "approve", true)] {
        site.pause(run).await;
        assert_eq!(site.decide(&[("decision", decision)]).await.0, 200);
        site.newest_is(Status::Completed).await;
        let page = site.get(&format!("/run?id={run}")).await;
        assert_eq!(page.contains("<li class=\"tool\"><span>demo__book"), is_made, "{page}");
    }
}

#[tokio::test]
async fn a_server_is_edited_without_its_secrets_being_shown_or_lost() {
    let site = Site::new(BOOKING).await;
    let send = async |path: &str, command: &str, env: &str, more: &[(&str, &str)]| {
        let form = [("name", "s"), ("transport", "stdio"), ("command", command), ("env", env)];
        site.post(path, &[&form, more].concat()).await
    };
    let (line, unset) = ("sh --token plum-tree-71 #ops", "A=\"pear-tree\"\nB=${KORCH_NO_SUCH}");
    has(&send("/servers", line, unset, &[]).await.1, &["Nothing was saved", "KORCH_NO_SUCH"]);
    assert_eq!(site.read("swarm.yaml"), BOOKING);
    assert_eq!(send("/servers", line, unset, &[("anyway", "on")]).await.0, 200);
    let (page, shown) = (site.get("/servers").await, format!("sh --token {MASK} #ops"));
    has(&page, &[&shown, "No run can start or resume with", "agent `clerk` mounts `demo__book`"]);
    assert!(!page.contains("-tree"), "{page}");

    let env = format!("A={MASK}\nC=new");
    assert_eq!(send("/servers/edit", &format!("{shown} -v"), &env, &[]).await.0, 400);
    assert_eq!(send("/servers/edit", &shown, &env, &[]).await.0, 200);
    let file = korch::file::SwarmFile::load(site.folder.path().join("swarm.yaml")).unwrap();
    let args = ["--token", "plum-tree-71", "#ops"];
    let meant = json!({"command": "sh", "args": args, "env": {"A": "pear-tree", "C": "new"}});
    assert_eq!(json!(file.mcp_servers["s"]), meant);

    // The console itself stands in for a server that refuses.
    let url = format!("\"{}/s/Zq81Lm4Xw09Tr7Pb52/mcp\"", site.origin);
    let form = [("name", "w"), ("transport", "http"), ("url", &url)];
    assert_eq!(site.post("/servers", &form).await.0, 200);
    has(&site.post("/servers/test?name=w", &[]).await.1, &["Could not connect"]);
    assert!(!site.get("/servers").await.contains("Zq81"));
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_reports_and_a_waiting_run_are_worked_with_in_a_browser() {
    const ENTER: char = '\u{e007}';
    let site = Site::new(WAITING).await;
    let browser = Browser::at(&site.address).await;
    for (key, text) in [("u", "Nothing was spent"), ("e", "No evals yet"), ("m", "No notes yet")] {
        browser.press(key).await;
        browser.shows(text).await;
        browser.inspect(&format!("empty-{key}")).await;
    }
    remember(&site).await;
    browser.shows("3 notes").await;
    browser.inspect("memory").await;
    browser.press("/oolong").await;
    browser.shows("1 note").await;
    browser.click(".note button").await;
    browser.click("#confirm-yes").await;
    browser.shows("No note matches").await;

    spend(&site).await;
    browser.click("nav [href='/usage']").await;
    browser.shows("$0.2600").await;
    browser.inspect("usage").await;

    evaluate(&site).await;
    browser.press("e").await;
    browser.shows("4 of 6 tries passed").await;
    browser.inspect("evals").await;
    browser.press(&format!("j{ENTER}")).await;
    browser.shows("only noise").await;
    browser.inspect("eval").await;

    site.pause("r").await;
    browser.open(&format!("{}/run?id=r", site.origin)).await;
    browser.fill(".signal textarea", "green").await;
    browser.inspect("run-waiting").await;
    browser.click(".signal button").await;
    browser.shows("Shipped").await;
    browser.shows("\"green\"").await;
    assert_eq!(browser.eval("document.querySelector('#stranded').innerText").await, "");
    browser.click("#open-case").await;
    browser.fill("#save-case [name=name]", &format!("ships{ENTER}")).await;
    browser.shows("Added the case ships").await;

    browser.press("s").await;
    browser.click("#server-demo .edit-server").await;
    browser.fill("#edit-server-demo [name=env]", "A=${KORCH_NO_SUCH}").await;
    browser.click("#edit-server-demo .primary").await;
    browser.shows("Nothing was saved").await;
    browser.inspect("edit-server").await;
    browser.click("#edit-server-demo .anyway").await;
    browser.click("#edit-server-demo .primary").await;
    browser.shows("No run can start or resume").await;
    browser.click("#server-demo .danger").await;
    browser.shows("mounts `demo__weather`").await;
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_reply_streams_into_its_runs_transcript_in_two_tabs() {
    let (model, prompter) = Model::on_command();
    let site = Site::new(&format!("{}\nagents: [{{id: a}}]", model.yaml())).await;
    assert_eq!(site.post("/runs", &[("objective", "Greet")]).await.0, 200);
    let address = format!("{}/run?id={}", site.origin, site.newest_is(Status::Running).await);
    let browser = Browser::at(&site.address).await;
    browser.open(&address).await;
    prompter.stream(say("**Good** "));
    browser.comes_to("document.querySelector('#coming .markdown strong')?.innerText", "Good").await;
    browser.inspect("run-streaming").await;
    browser.new_tab(&address).await;
    prompter.stream(say("morning"));
    browser.shows("Good morning").await;
    prompter.end();
    browser.shows("Completed").await;
    let count = "document.querySelector('#transcript').innerText.split('Good morning').length - 1";
    browser.comes_to(count, 1).await;
}
