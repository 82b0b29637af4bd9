//! Headless Chromium, driven over WebDriver with real clicks and keys.

use std::io::{Read, Write};
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use super::site::{eventually, spawn};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --hide-scrollbars";

/// The elements that stick out of their box or the screen, and the sections and tabs that are cut off.
const SPILLS: &str = "[...document.querySelectorAll('#app *')].filter(it => {
    if (!it.checkVisibility() || it.closest('svg')) return false;
    let box = it.parentElement;
    const clips = it => getComputedStyle(it).overflowX != 'visible';
    while (!box.matches('#app, .card, .notice, .block, dialog') && !clips(box)) box = box.parentElement;
    if (clips(box) && !box.matches('.tabs, nav, dialog')) return false;
    const own = it.getBoundingClientRect();
    const right = clips(it) ? own.right : Math.max(own.right, own.left + it.scrollWidth);
    return !it.matches('dialog') && right > box.getBoundingClientRect().right + 1;
}).map(it => it.outerHTML.slice(0, 120))";

pub struct Tab(Value);

pub struct Browser {
    http: reqwest::Client,
    host: String,
    session: String,
    _driver: Child,
}

impl Browser {
    pub async fn at(address: &str) -> Self {
        let (_driver, mut lines) =
            spawn(Command::new("chromedriver").arg("--port=0").stderr(Stdio::null()));
        let host = loop {
            let line = lines.next_line().await.unwrap().unwrap();
            if let Some((_, port)) = line.split_once("successfully on port ") {
                break format!("127.0.0.1:{}", port.trim_end_matches('.'));
            }
        };
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut browser = Self { http, host, session: "/session".into(), _driver };
        let mut flags = Vec::from_iter(FLAGS.split_whitespace());
        #[cfg(unix)]
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted =
            json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "ALL"}});
        let session = browser.send("", json!({"capabilities": {"alwaysMatch": wanted}})).await;
        browser.session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        browser.screen(1280, 800, "light").await;
        browser.open(address).await;
        browser
    }

    async fn try_send(&self, path: &str, body: Value) -> Result<Value, Value> {
        let request = self.http.post(format!("http://{}{}{path}", self.host, self.session));
        let response = request.json(&body).send().await.unwrap();
        let is_ok = response.status().is_success();
        let value = response.json::<Value>().await.unwrap()["value"].take();
        if is_ok { Ok(value) } else { Err(value["message"].clone()) }
    }

    async fn send(&self, path: &str, body: Value) -> Value {
        self.try_send(path, body).await.unwrap()
    }

    async fn devtools(&self, command: &str, params: Value) -> Value {
        self.send("/goog/cdp/execute", json!({"cmd": command, "params": params})).await
    }

    pub async fn screen(&self, width: u32, height: u32, scheme: &str) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", media).await;
    }

    pub async fn open(&self, address: &str) {
        self.send("/url", json!({"url": address})).await;
    }

    pub async fn reload(&self) {
        self.send("/refresh", json!({})).await;
    }

    pub async fn back(&self) {
        self.send("/back", json!({})).await;
    }

    /// Opens another tab and goes on in it. Returns the tab that was left, for `switch_to`.
    pub async fn new_tab(&self, address: &str) -> Tab {
        let opened = self.send("/window/new", json!({"type": "tab"})).await;
        let left = self.switch_to(&Tab(opened["handle"].clone())).await;
        self.screen(1280, 800, "light").await;
        self.open(address).await;
        left
    }

    /// Returns the tab that was left.
    pub async fn switch_to(&self, tab: &Tab) -> Tab {
        let current = self.http.get(format!("http://{}{}/window", self.host, self.session));
        let mut left: Value = current.send().await.unwrap().json().await.unwrap();
        self.send("/window", json!({"handle": tab.0})).await;
        Tab(left["value"].take())
    }

    /// Waits until an expression has this value.
    pub async fn comes_to(&self, expression: &str, value: impl Into<Value>) {
        let value = value.into();
        let holds = async || self.eval(expression).await == value;
        eventually(&format!("{expression} == {value}"), holds).await;
    }

    /// Picks a file in an `input type="file"`.
    pub async fn upload(&self, selector: &str, file: &std::path::Path) {
        self.on(selector, "value", json!({"text": file})).await;
    }

    pub async fn eval(&self, expression: &str) -> Value {
        self.send("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// Waits until the page shows this text.
    pub async fn shows(&self, text: &str) {
        let check = format!("document.body.innerText.includes({})", json!(text));
        eventually(text, async || self.eval(&check).await == true).await;
    }

    /// Does something to an element, as soon as it is there and takes it.
    async fn on(&self, selector: &str, verb: &str, body: Value) {
        let attempt = async || {
            let found = self
                .try_send("/element", json!({"using": "css selector", "value": selector}))
                .await?;
            let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
            self.try_send(&format!("/element/{id}/{verb}"), body.clone()).await
        };
        eventually(selector, async || attempt().await.is_ok()).await;
    }

    pub async fn click(&self, selector: &str) {
        self.on(selector, "click", json!({})).await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.on(selector, "clear", json!({})).await;
        self.on(selector, "value", json!({"text": text})).await;
    }

    /// Presses keys wherever the focus is.
    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": Vec::from_iter(strokes)});
        self.send("/actions", json!({"actions": [keyboard]})).await;
    }

    /// Checks that no script has failed and that the page has tried to load nothing else.
    pub async fn has_no_complaints(&self) {
        let log = self.send("/se/log", json!({"type": "browser"})).await;
        let is_refusal =
            |entry: &&Value| entry["message"].as_str().unwrap().contains("status of 40");
        let complaints =
            Vec::from_iter(log.as_array().unwrap().iter().filter(|it| !is_refusal(it)));
        assert!(complaints.is_empty(), "{complaints:?}");
    }

    /// Checks that the page fits a phone and a desk. With `KORCH_TEST_SCREENSHOTS` set, it leaves
    /// pictures in that folder.
    pub async fn inspect(&self, name: &str) {
        for (width, scheme) in [(375, "dark"), (1280, "dark"), (1280, "light")] {
            self.screen(width, 720, scheme).await;
            let fits = self.eval("document.documentElement.scrollWidth <= innerWidth").await;
            let spills = self.eval(SPILLS).await;
            if let Ok(folder) = std::env::var("KORCH_TEST_SCREENSHOTS") {
                let height =
                    self.eval("Math.min(document.documentElement.scrollHeight, 2400)").await;
                self.screen(width, height.as_u64().unwrap() as u32, scheme).await;
                let shot = self.devtools("Page.captureScreenshot", json!({})).await;
                let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::write(format!("{folder}/{name}-{width}-{scheme}.png"), png).unwrap();
                self.screen(width, 720, scheme).await;
            }
            assert_eq!((fits, spills), (json!(true), json!([])), "{name} at {width}");
        }
        self.has_no_complaints().await;
    }
}

impl Drop for Browser {
    /// Chromium would outlive a driver that is only killed.
    fn drop(&mut self) {
        let Ok(mut driver) = std::net::TcpStream::connect(&self.host) else { return };
        let request = format!("DELETE {} HTTP/1.1\r\nHost: {}\r\n\r\n", self.session, self.host);
        _ = driver.write_all(request.as_bytes()).and_then(|()| driver.read(&mut [0; 512]));
    }
}
