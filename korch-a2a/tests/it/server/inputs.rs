use axum::Router;
use axum::extract::Request;
use korch_a2a::A2aServer;
use korch_core::{Message, ScriptedGateway};
use korch_swarm::{Swarm, WorkerAgent};
use serde_json::{Value, json};

use super::desk::*;

const UNSUPPORTED_CONTENT: i64 = -32005;
const INVALID_REQUEST: i64 = -32600;

#[tokio::test]
async fn the_card_names_the_endpoint_where_it_is_reached() {
    let mut desk = Desk::new();
    let server = A2aServer::new(desk.host.clone(), "Pays bills.");
    let public = server.clone().bearer().url("https://desk.example/a2a");
    desk.router = Router::new().nest("/bills", server.router()).merge(public.router());
    let nobody = desk.user("");
    let get = |path| Request::get(path).header("host", "localhost:7");
    for path in ["/bills/.well-known/agent-card.json", "/bills/a2a/.well-known/agent-card.json"] {
        let response = nobody.http(get(path), "").await;
        let tag = response.headers()["etag"].clone();
        let card = json_of(response).await;
        let interface = json!({
            "url": "http://localhost:7/bills/a2a", "protocolBinding": "JSONRPC", "protocolVersion": "1.0",
        });
        assert_eq!(card["supportedInterfaces"], json!([interface]));
        assert_eq!(
            (&card["name"], &card["capabilities"]["streaming"]),
            (&json!("desk"), &json!(true))
        );
        assert_eq!(nobody.http(get(path).header("if-none-match", tag), "").await.status(), 304);
    }
    let card = json_of(nobody.http(get("/.well-known/agent-card.json"), "").await).await;
    assert_eq!(card["supportedInterfaces"][0]["url"], "https://desk.example/a2a");
    assert_eq!(card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"]["scheme"], "Bearer");
    assert!(card["securityRequirements"][0]["schemes"].get("bearer").is_some(), "{card}");
    assert_eq!(nobody.http(nobody.post(), "").await.headers()["www-authenticate"], "Bearer");
}

#[tokio::test]
async fn text_data_and_files_reach_the_model_in_order() {
    let gateway = ScriptedGateway::new().say("Seen.");
    let swarm = Swarm::builder().gateway(gateway.clone()).add(WorkerAgent::new("clerk"));
    let image = json!({"raw": "R0lGODlh", "filename": "a.gif", "mediaType": "image/gif"});
    let list =
        json!({"url": "data:,a,b", "filename": "list.csv", "mediaType": "Text/CSV; header=absent"});
    let parts = json!([{"text": "Order:"}, {"data": {"item": 7}}, image, list]);
    let task = Desk::of(swarm.build().unwrap()).user("ann").send(message(parts)).await;

    let request = gateway.requests().remove(0);
    let [Message::User(sent)] = &request.messages[..] else { panic!("{request:?}") };
    assert!(sent.text.starts_with("Order:\n{\"item\":7}"), "{sent:?}");
    assert_eq!((sent.files[0].name(), sent.files[0].data()), (Some("a.gif"), "R0lGODlh"));
    assert!(format!("{sent:?}").contains("a,b"), "{sent:?}");
    let list = json!({"raw": "YSxi", "filename": "list.csv", "mediaType": "text/plain"});
    assert_eq!(task["history"][0]["parts"], json!([{"text": "Order:\n{\"item\":7}"}, image, list]));
}

#[tokio::test]
async fn a_message_that_cannot_be_taken_gets_its_error_and_makes_no_task() {
    let ann = Desk::new().user("ann");
    let configured = |configuration: Value| json!({"message": text("hello")["message"], "configuration": configuration});
    for (params, code) in [
        (json!({}), INVALID),
        (message(json!([])), INVALID),
        (message(json!([{}])), INVALID),
        (message(json!([{"raw": "!"}])), INVALID),
        (text(" "), INVALID),
        (with(text("hello"), "role", "ROLE_AGENT"), INVALID),
        (with(text("hello"), "messageId", ""), INVALID),
        (with(text("hello"), "contextId", "a\nb"), INVALID),
        (with(text("hello"), "contextId", "x".repeat(199)), INVALID),
        (with(text("hello"), "taskId", "unknown"), NOT_FOUND),
        (with(text("hello"), "taskId", "\0"), NOT_FOUND),
        (message(json!([{"raw": "YSxi", "mediaType": "application/x-odd"}])), UNSUPPORTED_CONTENT),
        (message(json!([{"raw": "AAEC"}])), UNSUPPORTED_CONTENT),
        (message(json!([{"url": "https://files.example/a.png"}])), UNSUPPORTED_CONTENT),
        (configured(json!({"acceptedOutputModes": ["image/png"]})), UNSUPPORTED_CONTENT),
        (configured(json!({"historyLength": -1})), INVALID),
        (
            configured(json!({"taskPushNotificationConfig": {"url": "https://hook.example"}})),
            -32003,
        ),
    ] {
        for method in ["SendMessage", "SendStreamingMessage"] {
            assert_eq!(ann.error(method, params.clone()).await["code"], code, "{params}");
        }
    }
    assert_eq!(ann.call("ListTasks", json!({})).await["totalSize"], 0);
}

#[tokio::test]
async fn what_the_card_does_not_offer_is_refused() {
    let ann = Desk::new().user("ann");
    for (method, code) in [
        ("CreateTaskPushNotificationConfig", -32003),
        ("GetTaskPushNotificationConfig", -32003),
        ("ListTaskPushNotificationConfigs", -32003),
        ("DeleteTaskPushNotificationConfig", -32003),
        ("GetExtendedAgentCard", UNSUPPORTED),
        ("message/send", -32601),
    ] {
        assert_eq!(ann.error(method, json!({"taskId": "a", "id": "b"})).await["code"], code);
    }
}

#[tokio::test]
async fn a_request_that_cannot_be_read_gets_a_json_rpc_error() {
    let desk = Desk::new();
    let ann = desk.user("ann");
    let list = |padding: Value| {
        json!({"jsonrpc": "2.0", "id": 1, "method": "ListTasks", "params": {"x": padding}})
            .to_string()
    };
    let plain = || list(Value::Null);
    let bare =
        |path, kind| Request::post(path).header("x-user", "ann").header("content-type", kind);
    let json = || bare("/a2a", "application/json");
    for (request, body, status, code) in [
        (desk.user("").post(), plain(), 401, Some(INVALID_REQUEST)),
        (bare("/a2a", "text/plain"), plain(), 415, Some(UNSUPPORTED_CONTENT)),
        (json(), plain(), 200, Some(-32009)),
        (json().header("a2a-version", "2.0"), plain(), 200, Some(-32009)),
        (bare("/a2a/?A2A-Version=1.0", "application/json; charset=utf-8"), plain(), 200, None),
        (ann.post(), "{".into(), 200, Some(-32700)),
        (ann.post(), r#"{"jsonrpc": "2.0", "id": 1}"#.into(), 200, Some(INVALID_REQUEST)),
        (ann.post(), plain().replace("null", &"[".repeat(9_000)), 200, Some(-32700)),
        (ann.post(), list("x".repeat(10 << 20).into()), 413, Some(INVALID_REQUEST)),
        (ann.post(), list(vec![0; 100_000].into()), 413, Some(INVALID_REQUEST)),
        (ann.post(), list("\",".repeat(200_000).into()), 200, None),
    ] {
        let case = format!("{request:?} {body:.100}");
        let response = ann.http(request, body).await;
        assert_eq!(response.status(), status, "{case}");
        let response = json_of(response).await;
        assert_eq!(
            (&response["jsonrpc"], response["error"]["code"].as_i64()),
            (&json!("2.0"), code),
            "{case}"
        );
    }
}
