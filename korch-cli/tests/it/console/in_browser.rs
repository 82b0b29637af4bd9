//! What a person does in the console.

use korch::prelude::*;

use super::browser::Browser;
use super::site::{BOOKING, Site, eventually};

const ENTER: &str = "\u{e007}";

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_server_is_added_tested_and_removed() {
    let site = Site::new(BOOKING).await;
    let browser = Browser::at(&site.address).await;
    browser.press("s").await;
    browser.shows("1 tool in use").await;
    browser.press("n").await;
    browser.fill("#new-server [name=name]", "demo").await;
    browser.fill("#new-server [name=command]", "${KORCH_BIN} demo-server").await;
    browser.fill("#new-server [name=env]", "PLACE=plum-tree").await;
    browser.click("#new-server .primary").await;
    browser.shows("already has a server").await;
    browser.fill("#new-server [name=name]", &format!("second{ENTER}")).await;
    browser.click("#server-second .test").await;
    browser.shows("second__weather").await;
    assert!(site.read("swarm.yaml").contains("plum-tree"));
    assert_eq!(browser.eval("document.querySelector('#new-server [name=env]').value").await, "");

    browser.click("#server-second .danger").await;
    browser.click("#confirm-yes").await;
    browser.shows("Removed second").await;
    assert_eq!(site.read("swarm.yaml"), BOOKING);
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_call_is_approved_with_other_arguments_and_its_markup_stays_text() {
    const MARKUP: &str = "<img src=x onerror=alert(1)><script>alert(2)</script><b>bold</b>";
    let site = Site::new(BOOKING).await;
    let browser = Browser::at(&site.address).await;
    browser.click("[href='/runs']").await;
    browser.click("[data-opens=new-run]").await;
    browser.click("#new-run .primary").await;
    browser.click("details:has(.edit) summary").await;
    browser.fill(".edit textarea", r#"{"what": 7}"#).await;
    browser.click(".edit button").await;
    browser.shows("string").await;
    browser.fill(".edit textarea", &json!({"what": MARKUP}).to_string()).await;
    browser.click(".edit button").await;

    browser.shows("All booked.").await;
    browser.shows("Completed").await;
    browser.shows(&format!("booked: {MARKUP}")).await;
    assert_eq!(
        browser.eval("document.querySelectorAll('main :is(img, script, b)').length").await,
        0
    );
    assert_eq!(site.read("bookings.txt"), format!("{MARKUP}\n"));
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn updates_keep_what_is_being_typed() {
    let site = Site::new(BOOKING).await;
    for run in ["first", "second"] {
        site.pause(run).await;
    }
    let browser = Browser::at(&site.address).await;
    browser.click("[id$=-second] details:has(.reject) summary").await;
    browser.fill("[id$=-second] .reject textarea", "Too ").await;
    site.runs.cancel("first").await.unwrap();
    site.pause("third").await;
    let cards = "[...document.querySelectorAll('.pause')].map(it => it.id.split('-').pop())";
    eventually("the update", async || browser.eval(cards).await == json!(["second", "third"]))
        .await;
    browser.press(&format!("dear\u{e004}{ENTER}")).await;
    eventually("the rejection", async || {
        site.get("/run?id=second").await.contains("said no: Too dear")
    })
    .await;

    browser.press("r").await;
    browser.shows("third").await;
    browser.press("/seco").await;
    eventually("the search", async || {
        browser.eval("document.querySelectorAll('a.row').length").await == 1
    })
    .await;
    browser.press(&format!("\u{e00c}j{ENTER}")).await;
    browser.shows("Transcript").await;
    assert_eq!(browser.eval("location.search").await, "?id=second");
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_token_leaves_the_address_and_outlives_a_reload() {
    let site = Site::new(BOOKING).await;
    let browser = Browser::at(&site.origin).await;
    browser.shows("needs its token").await;
    browser.open(&site.address).await;
    assert_eq!(browser.eval("location.href").await, format!("{}/", site.origin));
    browser.open(&format!("{}/runs?token=stale", site.origin)).await;
    browser.shows("No runs yet").await;
    assert_eq!(browser.eval("document.cookie").await, json!(""));
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_fork_reuses_the_earlier_result_with_one_click() {
    let site = Site::new(BOOKING).await;
    site.pause("r").await;
    let browser = Browser::at(&site.address).await;
    browser.shows("allow").await;
    site.write("swarm.yaml", &BOOKING.replace("agents:", "agnets:"));
    browser.click(".approve button").await;
    let problem = "document.querySelector('.approve .problem').innerText.includes('agnets')";
    eventually("the cause, on the card", async || browser.eval(problem).await == true).await;
    browser.inspect("inbox-refused").await;
    site.write("swarm.yaml", BOOKING);
    browser.click(".approve button").await;
    site.newest_is(Status::Completed).await;

    browser.open(&format!("{}/run?id=r", site.origin)).await;
    browser.click("#step-2 .quiet").await;
    browser.click("#confirm-yes").await;
    browser.shows("has already made this call").await;
    assert_eq!(
        browser.eval("document.querySelector('.earlier pre').innerText").await,
        "booked: museum"
    );
    browser.inspect("run-fork").await;
    browser.click(".reuse button").await;
    browser.shows("All booked.").await;
    browser.shows("Earlier result reused").await;
    assert_eq!(site.read("bookings.txt"), "museum\n");
    browser.has_no_complaints().await;
}
