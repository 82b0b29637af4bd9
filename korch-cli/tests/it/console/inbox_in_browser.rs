//! What a person does in the inbox.

use std::time::Duration;

use korch::prelude::*;

use super::browser::Browser;
use super::inbox::{ask_with_a_form, fail, fan_out, lose_calls, swarm};
use super::site::{BOOKING, Site};

const TAB: &str = "\u{e004}";
const ENTER: &str = "\u{e007}";
const CARDS: &str = "document.querySelectorAll('.pause').length";
const SETTLED: &str = "!document.querySelector('.settling')";

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_card_that_ends_under_someones_hands_says_so_and_keeps_their_text() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    let browser = Browser::at(&site.address).await;
    let typed = "document.querySelector('.reject textarea')?.value";
    browser.click("details:has(.reject) summary").await;
    browser.fill(".reject textarea", "Too dear").await;
    let first = browser.new_tab(&format!("{}/", site.origin)).await;
    browser.open(&format!("{}/run?id=r", site.origin)).await;
    browser.click(".approve button").await;
    site.newest_is(Status::Completed).await;
    browser.switch_to(&first).await;
    browser.shows("Nothing more is sent from this card").await;
    browser.shows("Recent decisions").await;
    assert_eq!(browser.eval(typed).await, "Too dear");
    let says = "/^Approved by .+ at 2/.test(document.querySelector('.ending').innerText)";
    assert_eq!(browser.eval(says).await, true);
    assert_eq!(browser.eval("document.querySelector('.reject button').disabled").await, true);
    browser.inspect("inbox-ended").await;
    browser.click(".ending button").await;
    browser.comes_to(CARDS, 0).await;

    site.pause("lost").await;
    browser.comes_to(CARDS, 1).await;
    // The stream ends, as for a hidden tab, so the page does not hear of the other decision.
    let hide = |is_hidden| {
        format!(
            "Object.defineProperty(document, 'hidden', {{value: {is_hidden}, configurable: true}})\
            .dispatchEvent(new Event('visibilitychange'))"
        )
    };
    browser.eval(&hide(true)).await;
    let pause = site.runs.open_pauses_of("lost", 1).await.unwrap().remove(0);
    site.runs.decide("lost", &pause, Decision::Approve.by("bob")).await.unwrap();
    browser.click("details:has(.reject) summary").await;
    browser.fill(".reject textarea", "Never").await;
    browser.click(".reject button").await;
    browser.shows("Your decision was not taken. Approved by bob").await;
    browser.eval(&hide(false)).await;
    browser.shows("Nothing more is sent").await;
    browser.reload().await;
    browser.shows("You were writing to a pause of run lost").await;
    assert_eq!(browser.eval("document.querySelector('.pause textarea').value").await, "Never");
    browser.inspect("inbox-draft").await;
    browser.click(".ending button").await;
    browser.comes_to("Object.keys(sessionStorage).some(it => it.startsWith('draft'))", false).await;

    let pay = Connector::new("pay", async |_: Value| Ok("paid"));
    let rule = korch::Rule::from("pay").expires(Duration::from_secs(15));
    let swarm = swarm(&site, ScriptedGateway::new().call("pay", json!({})), pay).ask([rule]);
    let _run = swarm.build().unwrap().run("Pay soon").id("soon").start().await.unwrap();
    browser.shows("Open until").await;
    browser.click("details:has(.reject) summary").await;
    browser.fill(".reject textarea", "Not yet").await;
    browser.click("[href='/runs']").await;
    browser.click("[href='/run?id=soon']").await;
    browser.comes_to(typed, "Not yet").await;
    browser.shows("The time to decide was up.").await;
    assert_eq!(browser.eval(typed).await, "Not yet");
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_fan_out_is_decided_by_keyboard_and_at_once_but_for_what_came_later() {
    let site = Site::new(BOOKING).await;
    fan_out(&site, "fan", 4).await;
    let browser = Browser::at(&site.address).await;
    browser.shows("supplier-4").await;
    browser.press("j").await;
    browser.press(&format!("{}{ENTER}", TAB.repeat(4))).await;
    browser.comes_to(CARDS, 3).await;
    let focused = "document.activeElement.querySelector('.item')?.innerText";
    browser.comes_to(focused, "Item 2 supplier-2").await;
    browser.press("x").await;
    browser.shows("1 selected").await;
    browser.click("#pick-all").await;
    site.pause("later").await;
    browser.comes_to(CARDS, 4).await;
    browser.shows("3 selected").await;
    browser.inspect("inbox-many").await;
    browser.comes_to(SETTLED, true).await;
    browser.click("#many .primary").await;
    browser.shows("Approve the 3 that").await;
    browser.click("#confirm-yes").await;
    browser.shows("Approved 3 of 3").await;
    browser.comes_to(CARDS, 1).await;
    assert_eq!(site.runs.open_pauses(9).await.unwrap()[0].0, "later");
    browser.comes_to("document.activeElement.matches('.pause[id$=-later]')", true).await;

    fan_out(&site, "wide", 90).await;
    browser.click(".pager a:nth-of-type(3)").await;
    browser.shows("41–80 of 91").await;
    browser.comes_to("scrollY < 100", true).await;
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_diff_a_long_review_a_form_and_a_failure_are_each_seen_to() {
    let site = Site::new(
        "{objective: Raise the limit, model: m, workspace: repo, agents: [{id: a, tools: [workspace__*]}], models: \
         {m: {provider: scripted, replies: {a: [{call: workspace__write_file, args: {path: f.py, content: \"import os\\nLIMIT = 20\\nrun()\\n\"}}]}}}}",
    )
    .await;
    std::fs::create_dir(site.folder.path().join("repo")).unwrap();
    site.write("repo/f.py", "import os\nLIMIT = 10\nrun()\n");
    site.pause("edit").await;
    let page = Connector::new("page", async |_: Value| Ok("A line\r\n".repeat(1500)));
    let replies = ScriptedGateway::new().call("page", json!({})).say("read");
    let reviewed = swarm(&site, replies, page.read_only()).review(["page"]).build().unwrap();
    assert_eq!(reviewed.run("Read it").id("review").await.unwrap().status(), Status::Paused);
    let asking = ask_with_a_form(&site).await;
    fail(&site, "failed").await;
    lose_calls(&site, "rent", 1).await;
    let browser = Browser::at(&site.address).await;
    browser.shows("Which table?").await;
    browser.shows("Scroll to read it all: 1,500 lines").await;
    let diff = "[...document.querySelectorAll('.diff :is(del, ins)')].map(it => it.textContent)";
    assert_eq!(browser.eval(diff).await, json!(["-LIMIT = 10\n", "+LIMIT = 20\n"]));
    let is_short = "document.querySelector('.pause[id$=-review]').offsetHeight < 720";
    assert_eq!(browser.eval(is_short).await, true);
    browser.inspect("inbox-kinds").await;

    browser.click("[name='field.size'] option:nth-child(3)").await;
    browser.click("[name='field.extras']").await;
    let labels = "[...document.querySelectorAll('option:checked')].map(it => it.text)";
    assert_eq!(browser.eval(labels).await, json!(["Large", "Garden room", "No"]));
    browser.click("form.answer[id$=-form] button").await;
    let answer = r#"{"size":"l","room":"7","extras":[1],"seats":2,"smokes":false}"#;
    assert_eq!(asking.await.transcript("a")[2].text(), answer);

    browser.click("[id$=-review] details:has(.answer) summary").await;
    let text = browser.eval("document.querySelector('.answer[id$=-review] textarea').value").await;
    assert_eq!(text, "A line\n".repeat(1500));
    browser.click("#troubles > header button").await;
    browser.click("#confirm-yes").await;
    browser.comes_to("document.querySelectorAll('.trouble').length", 0).await;
    browser.click("[id$=-edit] .approve button").await;
    browser.shows("Raise the limit has failed").await;
    assert!(site.read("repo/f.py").contains("20"));
    browser.has_no_complaints().await;
}
