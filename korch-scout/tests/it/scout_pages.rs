use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use crate::browser::Browser;
use crate::fleet::{Fleet, assert_has};
use crate::scout_server::serve;

const MARKUP: &str = "\"'><img src=x onerror=alert(1)>";

async fn open(fleet: &Fleet, name: &str) -> Browser {
    let uri = format!("scout://web1{}", fleet.path(name));
    let read = serve(fleet, "true").await.request("resources/read", json!({"uri": uri})).await;
    let page = &read["contents"][0];
    assert_eq!(page["mimeType"], "text/html");
    assert!(page["uri"].as_str().unwrap().starts_with("ui://scout/web1/"));
    let mut browser = Browser::showing(page["text"].as_str().unwrap());
    assert_eq!(browser.eval("[document.images.length, document.scripts.length]"), json!([0, 1]));
    browser
}

#[tokio::test]
#[ignore = "needs sshd and Chromium"]
async fn the_explorer_sorts_filters_and_opens() {
    let fleet = Fleet::new();
    for (name, size, day) in
        [("backup.tar", 1_572_864, 3), ("Config.toml", 900, 1), (MARKUP, 2048, 2)]
    {
        let file = std::fs::File::open(fleet.write(&format!("d/{name}"), vec![0; size])).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs((20_000 + day) * 86_400)).unwrap();
    }
    fleet.write("d/logs/a", "");
    let mut page = open(&fleet, "d").await;
    page.inspect("explorer");
    assert_eq!(page.texts("td button"), ["logs", MARKUP, "backup.tar", "Config.toml"]);
    assert_eq!(page.texts("td.size"), ["—", "2.0 KiB", "1.5 MiB", "900 B"]);
    let icons =
        "[...document.querySelectorAll('.icon')].map(i => i.getBBox().width && i.dataset.icon)";
    assert_eq!(page.eval(icons), json!(["folder", "file", "archive", "settings"]));
    page.click("[data-sort=size]");
    page.click("[data-sort=size]");
    assert_eq!(page.texts("td button"), ["logs", "backup.tar", MARKUP, "Config.toml"]);
    page.click("[data-sort=time]");
    assert_eq!(page.texts("td.date")[1], "2024-10-05 00:00");
    page.search("CONFIG.");
    assert_eq!(page.texts("td button, #count"), ["1 of 4 items", "Config.toml"]);
    page.eval("void (window.sent = new Promise(done => onmessage = e => done(e.data)))");
    page.click(".folder button");
    let call = json!({"toolName": "scout", "params": {"target": fleet.at("d/logs")}});
    assert_eq!(page.eval("window.sent"), json!({"type": "tool", "payload": call}));
}

#[tokio::test]
#[ignore = "needs sshd and Chromium"]
async fn the_log_viewer_counts_levels_and_searches() {
    let fleet = Fleet::new();
    let lines = [
        "10:00:00 INFO listening on port 8080",
        "10:00:01 DEBUG pool size 8",
        "10:00:07 \x1b[33mWARN\x1b[0m slow query (1.2 s)",
        "10:00:09 ERROR query failed: connection refused",
        "    at db.connect (db.js:41)",
        &format!("</script>{MARKUP}"),
    ];
    fleet.write("app.log.1", lines.join("\r\n"));
    let mut page = open(&fleet, "app.log.1").await;
    assert_eq!(
        page.texts("button[data-level]"),
        ["Error 2", "Warning 1", "Info 1", "Debug 1", "Other 1"]
    );
    assert_eq!(page.texts(".lines p")[5], lines[5]);
    page.search("o");
    page.click("button[data-level=info]");
    page.inspect("log");
    page.search("QUERY");
    assert_eq!(page.texts("#count"), ["2 of 6 lines"]);
    page.click("button[data-level=error]");
    assert_eq!(page.texts(".lines p"), ["10:00:07 WARN slow query (1.2 s)"]);
    page.search("(absent");
    assert_eq!(page.texts("main p"), ["No line matches."]);
}

#[tokio::test]
#[ignore = "needs sshd and Chromium"]
async fn markdown_is_rendered_and_its_source_shown() {
    let fleet = Fleet::new();
    let text = format!(
        "# Runbook\n\nRestart with `systemctl`, then **wait**. See [the wiki](https://wiki.example), \
         [this](javascript:alert(1)) and ![a chart](/chart.png).\n\n| Host | Role |\n| - | - |\n\
         | web1 | front |\n\n- [x] drain\n- [ ] upgrade\n\n<script>alert(1)</script>\n\n{MARKUP}\n"
    );
    fleet.write("README.md", &text);
    let mut page = open(&fleet, "README.md").await;
    page.inspect("markdown");
    assert_eq!(
        page.texts("article h1, strong, td, a[href]"),
        ["Runbook", "wait", "the wiki", "web1", "front"]
    );
    assert_has(&page.texts("article")[0], MARKUP);
    page.click("#toggle");
    assert!(page.texts("article").is_empty());
    assert_eq!(page.texts(".lines p"), Vec::from_iter(text.lines()));
}

#[tokio::test]
#[ignore = "needs sshd and Chromium"]
async fn code_is_coloured_numbered_and_copied_exactly() {
    let fleet = Fleet::new();
    let text = "\"\"\"Retries a call.\"\"\"\r\nimport time\r\n\r\ndef retry(call, tries=3):  # </script><img>\r\n\
                \tfor n in range(tries):\r\n\t\ttime.sleep(0.5)\r\n\treturn 'é\u{202e}'\r\n";
    let name = format!("{MARKUP}.py");
    fleet.write(&name, text);
    let mut page = open(&fleet, &name).await;
    page.inspect("code");
    assert_has(&page.texts("h1")[0], &name);
    assert_eq!(page.texts(".keyword"), ["import", "def", "for", "in", "return"]);
    assert_eq!(page.texts(".comment, p:last-child .string"), ["# </script><img>", r"'é\u{202e}'"]);
    let last_number =
        "getComputedStyle(document.querySelector('.block p:last-child'), '::before').content";
    assert_eq!(page.eval(last_number), "\"7\"");
    page.click("#copy");
    assert_eq!(page.clipboard(), text);
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_page_goes_with_a_plain_read_and_with_a_service() {
    let fleet = Fleet::new();
    fleet.write("a.txt", "for the model");
    let mut server = serve(&fleet, "true").await;
    let read = server.call(json!({"target": fleet.at("a.txt")})).await["content"].take();
    assert_eq!(read[0]["text"], "for the model");
    assert_eq!(read[1]["resource"]["mimeType"], "text/html");
    assert_eq!(read[1]["annotations"]["audience"], json!(["user"]));
    let queried = server.call(json!({"target": fleet.at(""), "query": "ls"})).await;
    assert!(queried["content"][1].is_null());
    let logs = server.request("resources/read", json!({"uri": "web1://docker/plex/logs"})).await;
    assert_has(logs["contents"][0]["text"].as_str().unwrap(), "Error <b>1</b>");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_address_of_a_page_can_be_read() {
    let fleet = Fleet::new();
    fleet.write("a ?%.log", "INFO x\n".repeat(200_000) + "ERROR last\n");
    let mut server = serve(&fleet, "true").await;
    for args in [
        json!({"target": fleet.at("a ?%.log")}),
        json!({"target": fleet.at("a ?%.log"), "offset": -5}),
        json!({"target": "web1://docker/plex/logs"}),
    ] {
        let given = server.call(args).await["content"][1]["resource"].take();
        assert_has(given["text"].as_str().unwrap(), "Error <b>1</b>");
        let read = server.request("resources/read", json!({"uri": given["uri"]})).await;
        assert!(read["contents"][0] == given, "{}", given["uri"]);
    }
}
