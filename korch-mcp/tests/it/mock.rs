//! A server that writes its JSON by hand, so that it can have any bad habit.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

const TOOLS: [&str; 13] = [
    "echo", "fail", "refuse", "hang", "report", "ask", "ping", "unlock", "raw", "big", "die",
    "look", "spawn",
];

/// What the server does next.
pub enum Act {
    Send(String),
    Die,
}

#[derive(Clone)]
pub struct Mock {
    pub habit: String,
    /// Gets a line for each message, also when the server is another process.
    pub log: PathBuf,
    answers: Arc<watch::Sender<Value>>,
}

impl Mock {
    pub fn new(habit: &str, log: PathBuf) -> Self {
        Self { habit: habit.into(), log, answers: Arc::default() }
    }

    /// The messages so far with this method.
    pub fn seen(&self, method: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(&self.log).unwrap_or_default();
        let all = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        all.filter(|message| message["method"] == method).collect()
    }

    pub fn called(&self) -> Vec<String> {
        let calls = self.seen("tools/call");
        calls.iter().map(|call| call["params"]["name"].as_str().unwrap().into()).collect()
    }

    pub fn take(&self, message: Value, out: mpsc::UnboundedSender<Act>) {
        let mut log = OpenOptions::new().create(true).append(true).open(&self.log).unwrap();
        log.write_all(format!("{message}\n").as_bytes()).unwrap();
        if message.get("method").is_none() {
            self.answers.send_replace(message);
        } else if message.get("id").is_some() {
            let mock = self.clone();
            tokio::spawn(async move { _ = out.send(mock.answer(&message, &out).await) });
        }
    }

    async fn answer(&self, request: &Value, out: &mpsc::UnboundedSender<Act>) -> Act {
        let (id, params) = (&request["id"], &request["params"]);
        let send = |mut message: Value| {
            message["jsonrpc"] = "2.0".into();
            Act::Send(message.to_string())
        };
        let notify =
            |method: &str, params| _ = out.send(send(json!({"method": method, "params": params})));
        let refuse = |why: &str| send(json!({"id": id, "error": {"code": -32601, "message": why}}));
        let text = |text: String| json!({"content": [{"type": "text", "text": text}]});
        // Under the call's own id, which must not be taken for its answer.
        let ask = async |method: &str, params: Value| {
            let mut answers = self.answers.subscribe();
            _ = out.send(send(json!({"id": id, "method": method, "params": params})));
            text(
                answers.wait_for(|answer| answer["id"] == *id).await.unwrap()["result"].to_string(),
            )
        };
        let (args, modern) = (&params["arguments"], self.habit == "modern only");
        let offers = json!({"tools": {"listChanged": true}, "resources": {}, "prompts": {}});
        let result = match (request["method"].as_str().unwrap(), params["name"].as_str()) {
            _ if self.habit == "silent" => std::future::pending().await,
            ("initialize", _) if !modern => json!({"protocolVersion": "2025-06-18",
                "capabilities": offers, "serverInfo": {"name": "mock", "version": "1"}}),
            ("server/discover", _) if modern => json!({"resultType": "complete", "ttlMs": 0,
                "cacheScope": "private", "supportedVersions": ["2026-07-28"], "capabilities": offers}),
            ("server/discover", _) => return Act::Die,
            ("subscriptions/listen", _) => {
                let meta = json!({"io.modelcontextprotocol/subscriptionId": id});
                let taken = json!({"_meta": meta, "notifications": params["notifications"]});
                notify("notifications/subscriptions/acknowledged", taken);
                std::future::pending().await
            }
            ("tools/list", _) => self.list(params["cursor"].as_str()),
            ("resources/list", _) if self.habit == "too many resources" => {
                json!({"resources": (0..100_001).map(|n| json!({"uri": n})).collect::<Value>()})
            }
            ("resources/list", _) => json!({"resources": [{"uri": "note://a", "name": "a"}]}),
            ("resources/templates/list", _) => {
                json!({"resourceTemplates": [{"uriTemplate": "note://{id}", "name": "any"}]})
            }
            ("resources/read", _) => json!({"contents": [{"uri": params["uri"], "text": "héron"}]}),
            ("prompts/list", _) => {
                json!({"prompts": [{"name": "greet", "arguments": [{"name": "who"}]}]})
            }
            ("prompts/get", _) => {
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": args["who"]}}]})
            }
            (_, Some("build")) if params["task"].is_object() => {
                json!({"task": {"taskId": args["fate"], "status": "working", "pollInterval": 1}})
            }
            ("tasks/get", _) => {
                let status =
                    match (params["taskId"].as_str().unwrap(), self.seen("tasks/get").len()) {
                        ("flaky", 1) => return Act::Die,
                        ("lost", _) => return refuse("no such task"),
                        (_, 1) => "working",
                        ("flaky", _) => "completed",
                        (status, _) => status,
                    };
                json!({"taskId": params["taskId"], "status": status, "pollInterval": 1})
            }
            ("tasks/result", _) => match params["taskId"].as_str().unwrap() {
                "failed" => return refuse("the disk is full"),
                "input_required" => {
                    let form =
                        json!({"type": "object", "properties": {"name": {"type": "string"}}});
                    ask("elicitation/create", json!({"message": "who?", "requestedSchema": form}))
                        .await
                }
                _ => text("built".into()),
            },
            (_, Some("echo" | "fresh")) => text(args["text"].as_str().unwrap_or("fine").into()),
            (_, Some("fail")) => {
                json!({"isError": true, "content": [{"type": "text", "text": "disk is full"}]})
            }
            (_, Some("refuse")) if args["code"].is_number() => {
                let error = json!({"code": args["code"], "message": args["why"]});
                return send(json!({"id": id, "error": error}));
            }
            (_, Some("hang")) => std::future::pending().await,
            (_, Some("die")) => return Act::Die,
            (_, Some("report")) => {
                for done in 1..=20 {
                    let token = &params["_meta"]["progressToken"];
                    notify(
                        "notifications/progress",
                        json!({"progressToken": token, "progress": done}),
                    );
                }
                notify("notifications/message", json!({"level": "warning", "data": "low on ink"}));
                text("done".into())
            }
            (_, Some("ask")) => {
                let fields =
                    json!({"name": {"type": "string"}, "age": {"type": "integer", "default": 7}});
                let form = json!({"type": "object", "properties": fields});
                ask("elicitation/create", json!({"message": args["text"], "requestedSchema": form}))
                    .await
            }
            (_, Some("ping")) => ask("ping", json!({})).await,
            (_, Some("unlock")) => {
                notify("notifications/tools/list_changed", json!({}));
                text("unlocked".into())
            }
            (_, Some("raw")) => {
                let result = args["result"].as_str().unwrap();
                return Act::Send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#));
            }
            (_, Some("big")) => {
                // The id comes last, as the TypeScript SDK writes it.
                let result = format!(r#"{{"id":0,"text":"{}"}}"#, "x".repeat(33 << 20));
                return Act::Send(format!(r#"{{"result":{result},"jsonrpc":"2.0","id":{id}}}"#));
            }
            (_, Some("look")) => {
                let env: Value = std::env::vars().collect();
                text(json!({"env": env, "cwd": std::env::current_dir().unwrap()}).to_string())
            }
            (_, Some("spawn")) => {
                let mut stubborn = tokio::process::Command::new("sh");
                let child = stubborn.args(["-c", "trap '' TERM; exec sleep 600"]).spawn().unwrap();
                text(format!("{} {}", std::process::id(), child.id().unwrap()))
            }
            _ => return refuse("no such row"),
        };
        send(json!({"id": id, "result": result}))
    }

    fn list(&self, cursor: Option<&str>) -> Value {
        let tool = |name: &str| json!({"name": name, "inputSchema": {"type": "object"}});
        match (self.habit.as_str(), cursor) {
            ("odd cursors", None) => json!({"tools": [tool("one")], "nextCursor": ""}),
            ("odd cursors", Some("")) => json!({"tools": [tool("two")], "nextCursor": "x"}),
            ("odd cursors", _) => json!({"tools": [tool("one"), tool("three")], "nextCursor": ""}),
            ("endless pages", _) => {
                let page: u32 = cursor.map_or(0, |page| page.parse().unwrap());
                json!({"tools": [], "nextCursor": (page + 1).to_string()})
            }
            ("heavy pages", _) => {
                let (mut tool, next) = (tool("heavy"), format!("{}+", cursor.unwrap_or_default()));
                tool["description"] = "x".repeat(1 << 20).into();
                json!({"tools": [tool], "nextCursor": next})
            }
            ("too many tools", _) => {
                json!({"tools": (0..10_001).map(|n| json!({"name": n.to_string()})).collect::<Value>()})
            }
            ("hints", _) => json!({"tools": [
                {"name": "silent"},
                {"name": "idempotent", "annotations": {"idempotentHint": true}},
                {"name": "quoted", "annotations": {"readOnlyHint": "true", "openWorldHint": null}},
                {"name": "reads", "annotations": {"readOnlyHint": true}},
                {"name": "adds", "annotations": {"destructiveHint": false, "openWorldHint": false}},
            ]}),
            ("tasks", _) => {
                let mut build = tool("build");
                build["execution"] = json!({"taskSupport": "required"});
                json!({"tools": [build]})
            }
            ("special", _) => json!({"tools": [
                {"name": "is_a_task", "execution": {"taskSupport": "required"}},
                {"name": "may_be_a_task", "execution": {"taskSupport": "optional"}},
                {"name": "for_the_app", "_meta": {"ui": {"visibility": ["app"]}}},
                {"name": "for_both", "_meta": {"ui": {"visibility": ["model", "app"]}}},
                {"name": "raw", "outputSchema": {"properties": {"celsius": {"type": "number"}}}},
            ]}),
            ("bad schemas", _) => {
                let deep = (0..150).fold(json!({}), |inner, _| json!({"not": inner}));
                json!({"tools": [
                    {"name": "deep", "inputSchema": deep},
                    {"name": "none", "description": 7, "annotations": {"readOnlyHint": true, "title": 1}},
                    {"inputSchema": {}},
                    {"name": "echo", "inputSchema": {"$ref": "#/nowhere"}},
                ]})
            }
            _ => {
                let fresh = self.called().iter().any(|name| name == "unlock").then_some("fresh");
                json!({"tools": TOOLS.into_iter().chain(fresh).map(tool).collect::<Value>()})
            }
        }
    }
}
