//! Threads in the console.

use korch::Status;
use korch::store::RunQuery;
use serde_json::json;

use super::browser::Browser;
use super::puppet::Puppet;
use super::seed;
use super::site::{BOOKING, Site, eventually};

/// Its server notes each of its starts.
const TRAVEL: &str = r#"
mcp_servers:
  demo: {command: sh, args: [-c, "echo up >>starts; exec '${KORCH_BIN}' demo-server"]}
agents:
  - {id: guide, tools: [demo__weather], handoffs: [clerk]}
  - {id: clerk, tools: [demo__book]}
"#;
const ENTER: &str = "\u{e007}";

async fn travel() -> (Puppet, Site) {
    let model = Puppet::new().await;
    let site = Site::new(&format!("{}{TRAVEL}", model.yaml)).await;
    (model, site)
}

async fn ok(site: &Site, path: &str, form: &[(&str, &str)]) {
    let (status, said) = site.post(path, form).await;
    assert_eq!(status, 200, "{path}: {said}");
}

async fn comes_to(site: &Site, run: &str, status: Status) {
    let holds = async || site.runs.summary(run).await.is_ok_and(|it| it.status == status);
    eventually(&format!("{run} {status}"), holds).await;
}

#[tokio::test]
async fn a_message_is_taken_once_by_a_swarm_that_stays_up_until_its_file_changes() {
    let (mut model, site) = travel().await;
    let first = [("text", "One\r\nline more"), ("once", "a")];
    tokio::join!(ok(&site, "/chat/send", &first), ok(&site, "/chat/send", &first));
    model.asked().await.say("First.").end();
    comes_to(&site, "a", Status::Completed).await;
    ok(&site, "/chat/send", &first).await;
    ok(&site, "/chat/send?id=a", &[("text", "Two"), ("once", "b")]).await;
    let asked = model.asked().await;
    assert_eq!(asked.told(), ["One\nline more", "Two"]);
    asked.end_as("content_filter");
    comes_to(&site, "b", Status::Failed).await;
    let page = site.get("/chat?id=a").await;
    assert!(page.contains("The turn failed") && page.contains("/run/resume?id=b"), "{page}");
    ok(&site, "/run/resume?id=b", &[]).await;
    model.asked().await.say("Second.").end();
    comes_to(&site, "b", Status::Completed).await;
    assert_eq!(site.read("starts"), "up\n");

    // A file that is broken takes nothing back.
    let (file, edit) = (site.read("swarm.yaml"), [("text", "Three"), ("once", "c")]);
    site.write("swarm.yaml", "agents: 7");
    assert_eq!(site.post("/chat/retry?id=a&turn=b", &edit).await.0, 400);
    assert!(site.get("/chat?id=a").await.contains("Second."));
    site.write("swarm.yaml", &format!("{file}# Changed.\n"));
    for _ in 0..2 {
        ok(&site, "/chat/retry?id=a&turn=b", &edit).await;
    }
    let asked = model.asked().await;
    assert_eq!(asked.told(), ["One\nline more", "Three"]);
    assert_eq!(site.read("starts"), "up\nup\n");
    for (path, form, why) in [
        ("/chat/retry?id=a&turn=b", ("once", "d"), "no longer part"),
        ("/chat/retry?id=a&turn=a", ("text", " "), "Write a message"),
        ("/chat/send?id=a", ("text", " \r\n"), "Write a message"),
        ("/chat/send?id=a", ("files", "AP+A:a.bin"), "a.bin: "),
        ("/chat/send?id=other", ("text", "Hello"), "no such chat"),
        ("/chat/delete?id=a", ("", ""), "Stop it first"),
    ] {
        let (status, said) = site.post(path, &[form]).await;
        assert!(status >= 400 && said.contains(why), "{path}: {said}");
    }
    asked.say("Third.").end();
    comes_to(&site, "c", Status::Completed).await;
    assert_eq!(site.runs.thread("a").turns(None, 9).await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_thread_from_elsewhere_keeps_its_swarm_or_is_read_only() {
    let site = Site::new(BOOKING).await;
    let other = "model: m\nmodels: {m: {provider: scripted, replies: {other: [From there.]}}}\nagents: [{id: other}]";
    site.write("other.yaml", other);
    let args = [
        "run",
        "other.yaml",
        "Hi",
        "--thread",
        "t",
        "--label",
        "user=ann",
        "--context",
        "{\"a\":7}",
    ];
    assert!(site.korch(&args).output().await.unwrap().status.success());
    seed::thread(&site.runs, "program", 65, &[]).await;
    let is_first = async |one: &str, other: &str| {
        let list = site.get("/chats").await;
        list.find(&format!("\"thread-{one}\"")).unwrap()
            < list.find(&format!("\"thread-{other}\"")).unwrap()
    };
    assert!(is_first("program", "t").await);

    ok(&site, "/chat/send?id=t", &[("text", "More"), ("once", "more")]).await;
    comes_to(&site, "more", Status::Completed).await;
    let turn = site.runs.summary("more").await.unwrap();
    assert_eq!((&*turn.labels["user"], json!(turn.context)), ("ann", json!({"a": 7})));
    assert_eq!(site.get("/chat?id=t").await.matches("From there.").count(), 2);
    assert!(is_first("t", "program").await);
    std::fs::remove_file(site.folder.path().join("other.yaml")).unwrap();
    for (thread, why) in [("t", "other.yaml is gone"), ("program", "a program made it")] {
        let page = site.get(&format!("/chat?id={thread}")).await;
        assert!(page.contains(why) && !page.contains("<textarea"), "{page}");
        assert!(
            site.post(&format!("/chat/send?id={thread}"), &[("text", "x")]).await.1.contains(why)
        );
    }

    let (mut address, mut windows) = (Some("/chat?id=program".to_owned()), Vec::new());
    while let Some(path) = address {
        let page = site.get(&path).await;
        windows.push(page.matches("class=\"turn\"").count());
        let earlier =
            page.split_once("id=\"earlier\" href=\"").and_then(|(_, it)| it.split_once('#'));
        address = earlier.map(|(path, _)| path.replace("&amp;", "&"));
    }
    assert_eq!(windows, [10, 30, 50, 10, 15]);

    // With many threads the list is made in another way.
    for number in 0..100 {
        seed::thread(&site.runs, &format!("n{number}"), 1, &[]).await;
    }
    seed::thread(&site.runs, "program", 1, &[]).await;
    assert!(is_first("program", "n99").await && is_first("n99", "n98").await);
    assert_eq!(site.get("/chats?from=90").await.matches("\"thread-").count(), 12);
}

#[tokio::test]
async fn a_turn_that_was_cut_off_goes_on_from_its_chat() {
    let (mut model, site) = travel().await;
    // The console itself would wake a run of its own file.
    site.write("other.yaml", &format!("{}agents: [{{id: other}}]", model.yaml));
    let mut sender = site.korch(&["run", "other.yaml", "Hi", "--thread", "t"]).spawn().unwrap();
    let _unanswered = model.asked().await;
    sender.kill().await.unwrap();
    let turn = site.newest_is(Status::Interrupted).await;
    let (page, resume) = (site.get("/chat?id=t").await, format!("/run/resume?id={turn}"));
    assert!(page.contains("The turn was cut off") && page.contains(&resume), "{page}");
    ok(&site, &resume, &[]).await;
    model.asked().await.say("Hello again.").end();
    comes_to(&site, &turn, Status::Completed).await;
    assert!(site.get("/chat?id=t").await.contains("Hello again."));
}

#[tokio::test]
async fn a_queued_message_that_nobody_takes_is_resumed_from_its_run() {
    let site = Site::new(BOOKING).await;
    // The console itself would wake a run of its own file.
    site.write("other.yaml", BOOKING);
    for id in ["first", "second"] {
        let args = ["run", "other.yaml", "Book", "--thread", "t", "--run-id", id];
        assert_eq!(site.korch(&args).output().await.unwrap().status.code(), Some(3));
    }
    assert!(site.post("/run/resume?id=second", &[]).await.1.contains("waits for an earlier turn"));
    site.runs.cancel("first").await.unwrap();
    let is_stuck =
        async || site.get("/").await.contains("The turns before this message have ended");
    eventually("a stuck card", is_stuck).await;
    ok(&site, "/run/resume?id=second", &[]).await;
    comes_to(&site, "second", Status::Completed).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn what_is_typed_in_a_chat_outlasts_a_slow_start_a_decision_a_rewind_and_a_deletion() {
    let mut model = Puppet::new().await;
    let slow = TRAVEL.replace("echo up >>starts", "until [ -e go ]; do sleep 0.05; done");
    let site = Site::new(&format!("{}{slow}", model.yaml)).await;
    let browser = Browser::at(&site.address).await;
    let typed = "document.activeElement.value";
    browser.click("nav [href='/chats']").await;
    browser.fill(".composer textarea", &format!("Book it.{ENTER}")).await;
    browser.shows("servers may be starting").await;
    browser.press("And then").await;
    site.write("go", "");
    model.asked().await.call("transfer_to_clerk", &json!({})).end();
    model.asked().await.call("demo__book", &json!({"what": "Kode"})).end();
    browser.shows("wants to run").await;
    browser.comes_to(typed, "And then").await;
    assert_eq!(browser.eval("sessionStorage.getItem('draft message-')").await, json!(null));

    browser.click(".pause button.primary").await;
    model.asked().await.say("Booked.").end();
    browser.shows("Booked.").await;
    browser.press(" lunch").await;
    browser.comes_to(typed, "And then lunch").await;

    let turn = site.newest_is(Status::Completed).await;
    browser.click(".rewrite summary").await;
    browser.fill(".rewrite textarea", "Book two").await;
    ok(&site, &format!("/chat/retry?id={turn}&turn={turn}"), &[("once", "again")]).await;
    model.asked().await.say("Anew.").end();
    browser.shows("this was not sent").await;
    browser.press(" now").await;
    browser.comes_to(typed, "Book two now").await;
    browser.inspect("chat-stranded").await;
    browser.click("#stranded button").await;

    comes_to(&site, "again", Status::Completed).await;
    ok(&site, &format!("/chat/delete?id={turn}"), &[]).await;
    browser.shows("no such chat").await;
    let stranded = "[...document.querySelectorAll('#stranded textarea')].map(it => it.value)";
    browser.comes_to(stranded, json!(["And then lunch"])).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_person_chats_in_two_tabs() {
    let (mut model, site) = travel().await;
    let browser = Browser::at(&site.address).await;
    browser.shows("Inbox").await;
    browser.press("c").await;
    browser.comes_to("document.activeElement.id", "message-").await;
    browser.inspect("chat-none").await;
    browser.press(&format!("A day in Bergen, please.{ENTER}")).await;
    let asked = model.asked().await;
    asked.think("The weather decides.");
    browser.shows("The weather decides.").await;
    asked.call("demo__weather", &json!({"city": "Bergen"})).end();
    let asked = model.asked().await;
    asked.say("It will **rain");
    browser.shows("It will **rain").await;
    asked.say("**, so stay indoors:\n\n| When | Where | Kroner |\n| - | - | -: |\n| 11:00 | Kode art museums | 175 |\n");
    browser.comes_to("document.querySelector('[data-fragment] td')?.innerText", "11:00").await;
    asked.say("| 14:00 | Lunch at Bryggen | 240 |").end();
    browser.comes_to("document.querySelector('#send').innerText", "Send").await;

    browser.press(&format!("Book the museum.{ENTER}")).await;
    model.asked().await.call("transfer_to_clerk", &json!({})).end();
    model.asked().await.call("demo__book", &json!({"what": "Kode, 11:00"})).end();
    browser.shows("Handed over to clerk").await;
    browser.shows("wants to run").await;
    browser.inspect("chat-approval").await;
    let address = browser.eval("location.href").await;
    browser.press("Half a thought").await;
    let first_tab = browser.new_tab(&site.address).await;
    browser.open(address.as_str().unwrap()).await;
    browser.click(".pause button.primary").await;
    let asked = model.asked().await;
    asked.say("Booked. ![pixel](http://127.0.0.1:1/p.png) <b>bold</b>\n\n```python\nprint(\"Kode\", 11)  # ticket\n```\n\n- [x] museum\n\n");
    browser.switch_to(&first_tab).await;
    browser.shows("<b>bold</b>").await;
    assert_eq!(site.read("bookings.txt"), "Kode, 11:00\n");
    let message = "document.querySelector('.composer textarea')";
    assert_eq!(browser.eval(&format!("{message}.value")).await, "Half a thought");
    browser.click(".made summary").await;
    browser.shows("rain, 9 °C").await;
    browser.inspect("chat-working").await;

    // The view follows the end, until the person scrolls up.
    let at_end = "document.documentElement.scrollHeight - scrollY - innerHeight < 2";
    browser.eval("scrollTo(0, 1e6)").await;
    asked.say(&"Line.\n\n".repeat(30)).say("Far down.");
    browser.shows("Far down.").await;
    browser.comes_to(at_end, true).await;
    browser.eval("scrollTo(0, 100)").await;
    asked.say("\n\nFurther.");
    browser.shows("Further.").await;
    assert_eq!(browser.eval("scrollY").await, 100);
    browser.click("#to-end").await;
    browser.comes_to(at_end, true).await;

    // Shift-Enter breaks the line, and the Enter of an input method sends nothing.
    browser.fill(".composer textarea", &format!("And\u{e008}{ENTER}\u{e000}lunch")).await;
    let composing = "new KeyboardEvent('keydown', {key: 'Enter', isComposing: true, bubbles: true, cancelable: true})";
    assert_eq!(browser.eval(&format!("{message}.dispatchEvent({composing})")).await, true);
    browser.press(&format!("?{ENTER}")).await;
    browser.shows("Steering:").await;
    asked.end();
    let asked = model.asked().await;
    assert_eq!(asked.told().pop().unwrap(), "And\nlunch?");
    browser.fill(".composer textarea", "Later").await;
    browser.click("#queue").await;
    browser.shows("Queued").await;
    asked.say("Lunch is");
    browser.shows("Lunch is").await;
    browser.click("#stop").await;
    browser.comes_to("document.querySelector('#send').innerText", "Send").await;
    browser.shows("Stopped.").await;

    site.write("picked.txt", "Picked.");
    browser.upload("#picker", &site.folder.path().join("picked.txt")).await;
    for (event, field, name) in [
        ("ClipboardEvent('paste'", "clipboardData", "pasted"),
        ("DragEvent('drop'", "dataTransfer", "dropped"),
    ] {
        let files = format!(
            "(it => (it.items.add(new File(['{name}!'], '{name}.txt')), it))(new DataTransfer())"
        );
        browser
            .eval(&format!(
                "{message}.dispatchEvent(new {event}, {{{field}: {files}, bubbles: true}}))"
            ))
            .await;
    }
    browser.shows("dropped.txt ×").await;
    browser.inspect("chat-attached").await;
    browser.press(&format!("Read these{ENTER}")).await;
    let has_files =
        |told: String| ["Picked.", "pasted!", "dropped!"].iter().all(|it| told.contains(it));
    let asked = model.asked().await;
    assert!(has_files(asked.told().pop().unwrap().to_string()));
    asked.say("Read.").end();
    browser.shows("Read.").await;
    browser.comes_to("document.querySelectorAll('#attached li, #stop').length", 0).await;

    browser.click(".turn:last-of-type .rewrite summary").await;
    browser.shows("is not undone").await;
    browser.inspect("chat-edit").await;
    browser.fill(".turn:last-of-type .rewrite textarea", &format!("Skim these{ENTER}")).await;
    let asked = model.asked().await;
    let told = json!(asked.told()).to_string();
    assert!(told.contains("Skim these") && !told.contains("Read these") && has_files(told));
    asked.say("Skimmed.").end();
    browser.shows("Skimmed.").await;
    browser.comes_to("document.querySelector('#stop') === null", true).await;
    browser.click(".turn:first-of-type .regenerate button").await;
    browser.click("#confirm-yes").await;
    let asked = model.asked().await;
    assert_eq!(asked.told(), ["A day in Bergen, please."]);
    asked.say("Anew.").end();
    browser.shows("Anew.").await;
    browser.comes_to("document.querySelectorAll('.turn, #stop').length", 1).await;

    browser.click(".crumbs a").await;
    browser.shows("A new chat").await;
    browser.inspect("chat-list").await;
    browser.click("#threads a").await;
    browser.click("#delete button").await;
    browser.click("#confirm-yes").await;
    browser.shows("A new chat").await;
    assert_eq!(site.runs.list(&RunQuery::default()).await.unwrap(), []);
}
