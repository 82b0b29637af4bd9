//! What all pages stand on, and the list of runs with Start.

use korch::prelude::*;
use korch::store::RunQuery;

use super::browser::Browser;
use super::site::{BOOKING, Site, eventually};
use crate::model::{Model, call, say};

const ROWS: &str = "document.querySelectorAll('a.row').length";
const WORDS: &str = "document.querySelector('[name=q]')?.value";

async fn finish(site: &Site, id: &str, launch: impl FnOnce(&Swarm) -> korch::Launch) {
    let swarm = Swarm::builder().gateway(ScriptedGateway::new().say("Done."));
    let swarm = swarm.add(WorkerAgent::new("clerk")).store(site.runs.clone()).build().unwrap();
    assert_eq!(launch(&swarm).id(id).await.unwrap().status(), Status::Completed);
}

async fn count(site: &Site) -> usize {
    site.runs.list(&RunQuery::default()).await.unwrap().len()
}

/// Its server notes each start in starts.txt, and then waits for the file `go`.
#[cfg(unix)]
async fn slow_site() -> Site {
    let script = "echo $$ >>starts.txt; until [ -e go ]; do sleep 0.05; done; exec $1 demo-server";
    let swarm = BOOKING.replace("command: ${KORCH_BIN}", "command: sh");
    let site = Site::new(&swarm.replace("[demo-server]", "[slow.sh, '${KORCH_BIN}']")).await;
    site.write("slow.sh", script);
    site
}

#[tokio::test]
async fn a_page_is_pushed_only_when_it_differs_and_any_refusal_is_a_page() {
    let site = Site::new(BOOKING).await;
    let mut tab = site.pushes("/runs?q=wanted").await;
    tab.with("No run matches").await;
    finish(&site, "other", |swarm| swarm.run("Something else")).await;
    finish(&site, "r", |swarm| swarm.run("The wanted one")).await;
    assert!(tab.next().await.unwrap()["page"].as_str().unwrap().contains("The wanted one"));

    site.pushes("/run?id=r&steps=many").await.with("invalid digit").await;
    site.pushes("/run/export?id=r").await.with("no such page").await;
    let stranger = site.http.get(&site.origin).header("x-korch-live", "1").send().await.unwrap();
    assert_eq!(stranger.status(), 401);
}

#[cfg(unix)]
#[tokio::test]
async fn open_tabs_do_not_hold_up_ctrl_c() {
    use rustix::process::{Pid, Signal, kill_process};
    let mut site = Site::new(BOOKING).await;
    let (mut tab, _unread) = (site.pushes("/").await, site.pushes("/runs").await);
    tab.next().await.unwrap();
    kill_process(Pid::from_raw(site.console.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(tab.next().await, None);
    eventually("the end", async || site.console.try_wait().unwrap().is_some()).await;
}

#[tokio::test]
async fn the_list_has_what_a_running_run_has_used() {
    let (model, prompter) = Model::on_command();
    let site = Site::new(&format!("{}\nagents: [{{id: clerk}}]", model.yaml())).await;
    assert_eq!(site.post("/runs", &[("objective", " ")]).await.0, 400);
    assert_eq!(site.post("/runs", &[("objective", "Count")]).await.0, 200);
    let mut tab = site.pushes("/runs?status=running").await;
    prompter.stream(call("missing", &json!({})));
    prompter.end();
    tab.with(">110<").await;
    prompter.stream(say("Counted."));
    prompter.end();
    tab.with("No run matches").await;
}

#[tokio::test]
async fn a_delta_is_pushed_without_its_page_and_a_later_tab_gets_the_text_so_far() {
    let (model, prompter) = Model::on_command();
    let site = Site::new(&format!("{}\nagents: [{{id: clerk}}]", model.yaml())).await;
    assert_eq!(site.post("/runs", &[("objective", "Count")]).await.0, 200);
    let address = format!("/run?id={}", site.newest_is(Status::Running).await);
    let mut first = site.pushes(&address).await;
    // The page has a running time, so it may go along with a delta by chance, but not with each.
    let mut alone = 0;
    for number in ["<ONE> ", "TWO ", "THREE ", "FOUR ", "FIVE "] {
        prompter.stream(say(number));
        let push = first.with(number.trim_matches(['<', '>', ' '])).await;
        alone += usize::from(push["page"].is_null());
    }
    assert!(alone > 0);
    let so_far = site.pushes(&address).await.with("FIVE").await;
    assert!(so_far["fragments"].to_string().contains("&lt;ONE&gt; TWO THREE"), "{so_far}");
    prompter.end();
    assert!(!first.with("badge completed").await["fragments"].to_string().contains("FIVE"));
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn a_card_that_has_just_moved_takes_no_click() {
    let site = Site::new(BOOKING).await;
    for run in ["first", "second"] {
        site.pause(run).await;
    }
    let browser = Browser::at(&site.address).await;
    browser.comes_to("location.search", "").await;
    let takes_clicks = "getComputedStyle(document.querySelector('.pause[id$=-second] .primary'))
        .pointerEvents != 'none'";
    browser.comes_to(takes_clicks, true).await;
    let observe = format!(
        "document.addEventListener('korch:drawn', () => {{
            if (!document.querySelector('.pause[id$=-first]')) window.afterMove ??= {takes_clicks};
        }})"
    );
    browser.eval(&observe).await;
    site.runs.cancel("first").await.unwrap();
    browser.comes_to("window.afterMove", false).await;
    browser.comes_to(takes_clicks, true).await;
}

#[tokio::test]
async fn the_list_is_filtered_by_label_and_thread_and_an_eval_takes_one_row() {
    let site = Site::new(BOOKING).await;
    finish(&site, "ann", |swarm| swarm.run("Hers").label("user", "ann")).await;
    for case in 0..60 {
        finish(&site, &format!("case{case}"), |swarm| swarm.run("Case").label("eval", "e1")).await;
    }
    let mut turn = site.korch(&["run", "swarm.yaml", "--thread", "t1"]);
    assert_eq!(turn.output().await.unwrap().status.code(), Some(3));
    for (query, rows, text) in [
        ("", 3, "60 runs"),
        ("label=user%3Dann", 1, "Hers"),
        ("thread=t1", 1, "thread t1"),
        ("label=eval%3De1", 50, "before=case10"),
        ("label=eval%3De1&before=case10", 10, "case0"),
        ("label=user", 0, "such as user=ann"),
    ] {
        let page = site.get(&format!("/runs?{query}")).await;
        assert_eq!(page.matches(r#"<a class="row""#).count(), rows, "{query}: {page}");
        assert!(page.contains(text) && page.contains("Search objectives"), "{query}: {page}");
    }
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs chromedriver"]
async fn start_can_be_stopped_and_makes_one_run_over_a_reload_and_a_second_tab() {
    const TYPED: &str = "document.querySelector('[name=objective]')?.value";
    let site = slow_site().await;
    let browser = Browser::at(&site.address).await;
    browser.press("r").await;
    browser.shows("No runs yet").await;
    browser.press("nBook the zoo").await;
    browser.click("#start-run").await;
    browser.shows("Waiting for the server demo").await;
    browser.inspect("runs-starting").await;
    eventually("the server", async || site.read("starts.txt").ends_with('\n')).await;
    browser.click("#stop-starting").await;
    browser.shows("No run was started").await;
    let server = rustix::process::Pid::from_raw(site.read("starts.txt").trim().parse().unwrap());
    let has_ended = async || rustix::process::test_kill_process(server.unwrap()).is_err();
    eventually("the server's end", has_ended).await;

    browser.click("#start-run").await;
    browser.shows("Waiting for the server demo").await;
    browser.reload().await;
    browser.shows("Starting: Book the zoo").await;
    browser.comes_to(TYPED, "Book the zoo").await;
    let first = browser.new_tab(&format!("{}/runs", site.origin)).await;
    browser.shows("Starting: Book the zoo").await;
    assert_eq!(site.post("/runs", &[("objective", "Book the zoo")]).await.0, 409);
    assert_eq!(count(&site).await, 0);
    site.write("go", "");
    browser.comes_to(ROWS, 1).await;

    browser.switch_to(&first).await;
    browser.comes_to(ROWS, 1).await;
    browser.press("n").await;
    browser.click("#start-run").await;
    browser.shows("had been started already").await;
    browser.comes_to("location.pathname", "/run").await;
    assert_eq!(count(&site).await, 1);
    browser.back().await;
    browser.comes_to(TYPED, "Book the museum").await;
    browser.has_no_complaints().await;
}

#[tokio::test]
#[ignore = "needs chromedriver"]
async fn the_list_is_found_again_as_it_was_left() {
    let mut site = Site::new(BOOKING).await;
    let long = "long".repeat(40);
    for n in 0..110 {
        finish(&site, &format!("r{n}"), |swarm| swarm.run(format!("Job {n}"))).await;
    }
    finish(&site, &long, |swarm| swarm.run(long.clone()).label(&long, &long)).await;
    let browser = Browser::at(&site.address).await;
    browser.press("r").await;
    browser.comes_to(ROWS, 50).await;
    browser.inspect("runs-full").await;
    browser.press("/job").await;
    browser.comes_to("document.querySelector('a.row').id", "run-r109").await;
    browser.click(".tabs [href*=completed]").await;
    browser.click("#pager [href*=completed][href*=before]").await;
    browser.comes_to("document.querySelector('a.row').id + ' ' + scrollY", "run-r59 0").await;

    browser.eval("document.getElementById('run-r20').scrollIntoView()").await;
    let place = format!("[location.search, scrollY, {WORDS}]");
    let left = browser.eval(&place).await;
    assert!(left[1].as_f64().unwrap() > 1000.0 && left[2] == "job", "{left}");
    for is_by_crumb in [false, true] {
        browser.click("#run-r20").await;
        browser.shows("Transcript").await;
        if is_by_crumb {
            browser.click(".crumbs a").await
        } else {
            browser.back().await
        }
        browser.comes_to(&place, left.clone()).await;
    }
    browser.reload().await;
    browser.comes_to(&place, left).await;

    // The box and the list agree, also where Back stays on this page.
    browser.fill("[name=q]", "109").await;
    browser.comes_to(ROWS, 1).await;
    browser.click("nav [href='/runs']").await;
    browser.comes_to(&format!("[{ROWS}, {WORDS}]"), json!([50, ""])).await;
    browser.back().await;
    browser.comes_to(&format!("[{ROWS}, {WORDS}]"), json!([1, "109"])).await;

    // More tabs than a browser has connections for one host.
    let mut tabs = Vec::new();
    for _ in 0..6 {
        tabs.push(browser.new_tab(&format!("{}/run?id={long}", site.origin)).await);
        browser.shows("Transcript").await;
    }
    browser.inspect("run-long-names").await;
    finish(&site, "late", |swarm| swarm.run("Also 109")).await;
    browser.switch_to(&tabs[0]).await;
    browser.comes_to(ROWS, 2).await;

    let elsewhere = "(() => {
        const link = Object.assign(document.createElement('a'), {href: 'http://localhost:' + location.port});
        let isTaken;
        addEventListener('click', it => { isTaken = it.defaultPrevented; it.preventDefault(); });
        document.body.appendChild(link).click();
        return isTaken;
    })()";
    assert_eq!(browser.eval(elsewhere).await, false);
    browser.has_no_complaints().await;
    site.console.kill().await.unwrap();
    browser.shows("korch ui does not answer").await;
}
