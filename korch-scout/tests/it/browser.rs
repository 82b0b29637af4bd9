//! Headless Chromium, driven by the DevTools protocol over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

const LAUNCH: &str = r#"[ "$(id -u)" = 0 ] && set -- --no-sandbox "$@"
exec chromium --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
  --disable-background-networking --disable-component-update --remote-debugging-pipe "$@" \
  3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Value,
    events: Vec<Value>,
    _profile: TempDir,
}

impl Browser {
    /// Opens the page in a sandbox, as MCP-UI hosts do.
    pub fn showing(html: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut launch = Command::new("sh");
        launch.args(["-c", LAUNCH, "sh", &format!("--user-data-dir={}", profile.path().display())]);
        let mut process = launch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser =
            Self { process, replies, session: Value::Null, events: vec![], _profile: profile };
        let tab = browser.send("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = browser.send("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Page", "Runtime", "Log", "Network"] {
            browser.send(&format!("{domain}.enable"), json!({}));
        }
        browser.resize(960, "light");
        browser.events.clear();
        browser.send("Page.navigate", json!({"url": serve_once(html.to_owned())}));
        while !browser.events.iter().any(|event| event["method"] == "Page.loadEventFired") {
            let event = browser.next();
            browser.events.push(event);
        }
        browser
    }

    fn next(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        serde_json::from_slice(message.strip_suffix(b"\0").expect("Chromium has gone")).unwrap()
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        let mut command = json!({"id": 1, "method": method, "params": params});
        if !self.session.is_null() {
            command["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            match self.next() {
                event if event["id"].is_null() => self.events.push(event),
                reply => return reply.get("result").unwrap_or_else(|| panic!("{reply}")).clone(),
            }
        }
    }

    fn resize(&mut self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 480, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", screen);
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.send("Emulation.setEmulatedMedia", media);
    }

    pub fn eval(&mut self, script: &str) -> Value {
        let params = json!({"expression": script, "returnByValue": true, "awaitPromise": true, "userGesture": true});
        let mut reply = self.send("Runtime.evaluate", params);
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// The text of each matching element that is shown.
    pub fn texts(&mut self, selector: &str) -> Vec<String> {
        let shown = format!(
            "[...document.querySelectorAll('{selector}')].filter(e => e.checkVisibility())"
        );
        serde_json::from_value(self.eval(&format!("{shown}.map(e => e.textContent)"))).unwrap()
    }

    pub fn click(&mut self, selector: &str) {
        self.eval(&format!("document.querySelector('{selector}').click()"));
    }

    pub fn search(&mut self, text: &str) {
        self.eval(
            "document.querySelector('#search').focus(); document.querySelector('#search').select()",
        );
        self.send("Input.insertText", json!({"text": text}));
    }

    /// What a paste gives.
    pub fn clipboard(&mut self) -> Value {
        self.eval(
            "addEventListener('paste', e => window.pasted = e.clipboardData.getData('text'))",
        );
        self.send("Input.dispatchKeyEvent", json!({"type": "keyDown", "commands": ["paste"]}));
        self.eval("window.pasted")
    }

    /// Checks that the page has loaded nothing, raised no error and fits a phone. With
    /// `KORCH_TEST_SCREENSHOTS` set, it leaves pictures in that folder.
    pub fn inspect(&mut self, name: &str) {
        for (width, scheme) in [(400, "dark"), (960, "light")] {
            self.resize(width, scheme);
            assert_eq!(self.eval("document.documentElement.scrollWidth <= innerWidth"), true);
            if let Ok(folder) = std::env::var("KORCH_TEST_SCREENSHOTS") {
                let shot = self.send("Page.captureScreenshot", json!({}));
                let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::write(format!("{folder}/{name}-{scheme}.png"), png).unwrap();
            }
        }
        let events = self.events.iter().filter(|event| !event.to_string().contains("favicon"));
        let of =
            |method: &str| Vec::from_iter(events.clone().filter(|event| event["method"] == method));
        assert_eq!(of("Network.requestWillBeSent").len(), 1);
        let complaints = [of("Runtime.exceptionThrown"), of("Log.entryAdded")].concat();
        assert!(complaints.is_empty(), "{complaints:?}");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium ends when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}

fn serve_once(html: String) -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        // Chromium may open a connection ahead of time, and close it unused.
        let has_request = |socket: &std::net::TcpStream| {
            BufReader::new(socket).lines().map_while(Result::ok).any(|line| line.is_empty())
        };
        let mut socket = listener.incoming().flatten().find(has_request).unwrap();
        let head = "Content-Type: text/html\r\nContent-Security-Policy: sandbox allow-scripts";
        write!(socket, "HTTP/1.0 200 OK\r\n{head}\r\n\r\n{html}").unwrap();
    });
    url
}
