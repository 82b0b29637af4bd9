//! What holds for every wire format.

use std::time::Duration;

use korch_core::{
    Delta, Finish, Message, ModelErrorKind, ModelRequest, Price, Reply, Schema, ToolCall, ToolList,
    Usage,
};
use korch_models::Provider::{self, Anthropic, Gemini, Ollama, OpenAi, OpenAiResponses};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::{End, WIRES, calling, end, overloaded, stream, sunny, text, thought};
use crate::{KEY, answer, ask, greet, picture, weather};

#[tokio::test]
async fn a_reply_streams_with_its_reasoning_usage_and_cost() {
    for wire in WIRES {
        let whole = stream(wire, [thought(wire), text(wire), end(wire, End::Done)]);
        let server = Server::start([whole]).await;
        let price = Price::new(10.0, 100.0).cached_input(1.0);
        let model = server.config(wire).price(price).build().unwrap();
        let (messages, tools, pieces) =
            ([Message::user("Hi")], ToolList::default(), Mutex::new(vec![]));
        let listen = |piece: Delta<'_>| pieces.lock().push(format!("{piece:?}"));
        let mut request = ModelRequest::new(&messages, &tools);
        request.deltas = Some(&listen);

        let reply = model.complete(request).await.unwrap();
        let expected = [r#"Reasoning("hmm")"#, r#"Text("Sunny")"#, r#"Text(" ☀")"#];
        assert_eq!(*pieces.lock(), expected, "{wire}");
        assert_eq!((&*reply.text, &*reply.reasoning.unwrap().text), ("Sunny ☀", "hmm"), "{wire}");
        let usage = reply.usage;
        let tokens = (usage.input_tokens, usage.cached_input_tokens, usage.output_tokens);
        let (written, cost) =
            if matches!(wire, Gemini | Ollama) { (0, 0.00146) } else { (25, 0.0015225) };
        assert_eq!((tokens, usage.cache_write_tokens), ((100, 60, 10), written), "{wire}");
        assert_eq!(usage.cost_usd, cost, "{wire}");
        assert_eq!(price.cache_write(10.0).cost(&usage), 0.00146, "{wire}");
        assert_eq!((reply.finish, reply.warnings), (Finish::Done, vec![]), "{wire}");
        assert_eq!(server.last().body.get("tools"), None, "{wire}");
    }
}

fn second_request(wire: Provider) -> (&'static str, (&'static str, String), Value) {
    let bearer = ("authorization", format!("Bearer {KEY}"));
    let (about, args) = ("Get the current weather in a city", json!({"city": "Austin"}));
    let schema = weather("")[0].schema.clone();
    let function = json!({"name": "weather", "description": about, "parameters": schema});
    let cached = json!({"type": "ephemeral"});
    match wire {
        OpenAiResponses => (
            "/responses",
            bearer,
            json!({
            "model": "m", "stream": true, "store": false,
            "include": ["reasoning.encrypted_content"], "temperature": 0.5, "max_output_tokens": 99,
            "tools": [{"type": "function", "name": "weather", "description": about,
                "parameters": schema, "strict": false}],
            "instructions": "Be brief.",
            "input": [
                {"role": "user", "content": "Hi"},
                {"type": "reasoning", "id": "rs_1", "encrypted_content": "SIGNED",
                    "summary": [{"type": "summary_text", "text": "hmm"}]},
                {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "weather",
                    "arguments": args.to_string()},
                {"type": "function_call_output", "call_id": "c1", "output": "31 °C"}]}),
        ),
        Anthropic => (
            "/v1/messages",
            ("x-api-key", KEY.into()),
            json!({
            "model": "m", "stream": true, "max_tokens": 99, "temperature": 0.5,
            "tools": [{"name": "weather", "description": about, "input_schema": schema}],
            "system": [{"type": "text", "text": "Be brief.", "cache_control": cached}],
            "messages": [
                {"role": "user",
                    "content": [{"type": "text", "text": "Hi", "cache_control": cached}]},
                {"role": "assistant", "content": [
                    {"type": "thinking", "thinking": "hmm", "signature": "SIGNED"},
                    {"type": "tool_use", "id": "c1", "name": "weather", "input": args}]},
                {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1",
                    "content": "31 °C", "cache_control": cached}]}]}),
        ),
        Gemini => (
            "/v1beta/models/m:streamGenerateContent?alt=sse",
            ("x-goog-api-key", KEY.into()),
            json!({
                "generationConfig": {"temperature": 0.5, "maxOutputTokens": 99},
                "tools": [{"functionDeclarations": [function]}],
                "systemInstruction": {"parts": [{"text": "Be brief."}]},
                "contents": [
                    {"role": "user", "parts": [{"text": "Hi"}]},
                    {"role": "model", "parts": [{"thoughtSignature": "SIGNEDAA",
                        "functionCall": {"id": "c1", "name": "weather", "args": args}}]},
                    {"role": "user", "parts": [{"functionResponse":
                        {"id": "c1", "name": "weather", "response": {"output": "31 °C"}}}]}]}),
        ),
        Ollama => (
            "/api/chat",
            bearer,
            json!({
            "model": "m", "stream": true, "truncate": false, "shift": false,
            "options": {"num_ctx": 32768, "temperature": 0.5, "num_predict": 99},
            "tools": [{"type": "function", "function": function}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": "", "thinking": "hmm", "tool_calls":
                    [{"id": "c1", "function": {"name": "weather", "arguments": args}}]},
                {"role": "tool", "content": "31 °C", "tool_name": "weather",
                    "tool_call_id": "c1"}]}),
        ),
        _ => (
            "/chat/completions",
            bearer,
            json!({
            "model": "m", "stream": true, "stream_options": {"include_usage": true},
            "temperature": 0.5, "max_tokens": 99,
            "tools": [{"type": "function", "function": function}],
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hi"},
                {"role": "assistant", "content": null, "reasoning_content": "hmm",
                    "tool_calls": [{"id": "c1", "type": "function",
                        "function": {"name": "weather", "arguments": args.to_string()}}]},
                {"role": "tool", "tool_call_id": "c1", "content": "31 °C"}]}),
        ),
    }
}

#[tokio::test]
async fn a_call_and_its_reasoning_go_back_after_a_resume() {
    for wire in WIRES {
        let server = Server::start([calling(wire, "weather"), sunny(wire)]).await;
        let (mut messages, tools) = (vec![Message::user("Hi")], weather("weather"));
        for _ in 0..2 {
            let model = server.config(wire).temperature(0.5).max_output_tokens(99).build().unwrap();
            let mut request = ModelRequest::new(&messages, &tools);
            request.instructions = "Be brief.";
            let stored = json!(model.complete(request).await.unwrap());
            answer(&mut messages, serde_json::from_value(stored).unwrap(), "31 °C");
        }
        let (sent, (path, (header, key), body)) = (server.last(), second_request(wire));
        assert_eq!(sent.body, body, "{wire}");
        assert_eq!((&*sent.path, sent.headers[header].to_str().unwrap()), (path, &*key));
    }
}

#[tokio::test]
async fn each_request_starts_with_the_last_and_reuses_its_connection() {
    for wire in WIRES {
        let server = Server::start(vec![calling(wire, "weather"); 3]).await;
        let model = server.config(wire).cache_marks(false).build().unwrap();
        let (mut messages, tools) = (vec![Message::user("Hi")], weather("weather"));
        for _ in 0..3 {
            let reply = model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();
            answer(&mut messages, reply, picture("a map"));
        }
        let requests = server.requests();
        for pair in requests.windows(2) {
            assert!(pair[1].text.starts_with(pair[0].text.strip_suffix("]}").unwrap()), "{wire}");
        }
        let reused = requests.windows(2).any(|pair| pair[0].from == pair[1].from);
        assert!(reused || requests[0].from == requests[2].from, "{wire}");
    }
}

#[tokio::test]
async fn another_endpoint_gets_a_valid_conversation_and_no_reasoning() {
    for (first, second) in WIRES.into_iter().flat_map(|a| WIRES.map(|b| (a, b))) {
        let mut messages = vec![Message::user("Hi")];
        let origin = Server::start([calling(first, "weather")]).await;
        answer(&mut messages, greet(&*origin.model(first)).await.unwrap(), "31 °C");
        let odd = ToolCall::new("made.up", "{\"cut").with_id(format!("fc|{}", "9".repeat(50)));
        answer(&mut messages, Reply::calling([odd]), "");
        answer(&mut messages, Reply::say(" "), "");
        messages.push(Message::user("Go on"));

        let server = Server::start([sunny(second)]).await;
        ask(&*server.model(second), &messages).await.unwrap();
        let sent = server.last().text;
        for gone in ["SIGNED", "hmm", "rs_1", "fc_1", "made.up", "cut", "\" \""] {
            assert!(!sent.contains(gone), "{gone} went from {first} to {second}: {sent}");
        }
        match second {
            Gemini => assert_eq!(sent.matches("skip_thought_signature_validator").count(), 2),
            Ollama => {}
            _ => {
                let id = &sent[sent.rfind(":\"call_").unwrap()..][..24];
                assert_eq!((sent.matches(id).count(), sent.contains('|')), (2, false), "{sent}");
            }
        }
    }
}

#[tokio::test]
async fn an_illegal_name_has_an_alias_on_the_wire_alone() {
    for wire in WIRES {
        let server = Server::start([sunny(wire)]).await;
        let (messages, tools) = ([Message::user("Hi")], weather("sky.weather/now"));
        let (model, request) = (server.model(wire), ModelRequest::new(&messages, &tools));
        model.complete(request).await.unwrap();
        let sent = server.last().text;
        let alias = sent.split('"').find(|word| word.starts_with("sky")).unwrap();
        assert!(alias.starts_with("sky_weather_now_"), "{alias}");

        server.then(calling(wire, alias));
        let calls = model.complete(request).await.unwrap().calls;
        let expected = ToolCall::new("sky.weather/now", json!({"city": "Austin"})).with_id("c1");
        assert_eq!(calls, [expected], "{wire}");
    }
}

#[tokio::test]
async fn a_reply_that_was_cut_off_or_filtered_says_so() {
    for wire in WIRES {
        let ends =
            [End::Length, End::Refused].map(|how| stream(wire, [text(wire), end(wire, how)]));
        let model = Server::start(ends).await.model(wire);
        assert_eq!(greet(&*model).await.unwrap().finish, Finish::Length, "{wire}");
        let refused = matches!(greet(&*model).await.unwrap().finish, Finish::Refused(_));
        assert_eq!(refused, wire != Ollama, "{wire}");
    }
}

#[tokio::test]
async fn a_broken_stream_is_a_passing_fault() {
    for wire in WIRES {
        for (response, why) in [
            (stream(wire, [text(wire)]), "broke off"),
            (stream(wire, []), "broke off"),
            (stream(wire, [text(wire), overloaded(wire), end(wire, End::Done)]), "overloaded"),
            (Canned::new(200, "<html>Sign in</html>"), "Sign in"),
        ] {
            let error = greet(&*Server::start([response]).await.model(wire)).await.unwrap_err();
            assert_eq!(error.kind, ModelErrorKind::Passing, "{wire}: {error}");
            assert!(error.message.contains(why), "{wire}: {error}");
        }
        let server = Server::start([stream(wire, [text(wire)]).left_open()]).await;
        let model = server.config(wire).idle_timeout(Duration::from_millis(50)).build().unwrap();
        let error = greet(&*model).await.unwrap_err();
        assert!(error.kind == ModelErrorKind::Passing && error.message.contains("idle_timeout"));
    }
}

#[tokio::test]
async fn the_usage_of_a_try_that_fails_is_reported_once_with_its_cost() {
    let counts = json!({"input_tokens": 100, "prompt_tokens": 100});
    for (wire, counted) in [
        (Anthropic, json!({"type": "message_start", "message": {"usage": counts}})),
        (OpenAi, json!({"choices": [], "usage": counts})),
        (OpenAiResponses, json!({"type": "response.failed", "response": {"usage": counts}})),
        (Gemini, json!({"usageMetadata": {"promptTokenCount": 100}})),
    ] {
        let server = Server::start([stream(wire, [vec![counted]]), sunny(wire)]).await;
        let model = server.config(wire).price(Price::new(1e4, 0.0)).build().unwrap();
        let (messages, tools) = ([Message::user("Hi")], ToolList::default());
        let spent = Mutex::new(Vec::new());
        let count = |usage: Usage| spent.lock().push((usage.input_tokens, usage.cost_usd));
        let mut request = ModelRequest::new(&messages, &tools);
        request.failed_tries = Some(&count);
        assert!(model.complete(request).await.is_err() && model.complete(request).await.is_ok());
        assert_eq!(*spent.lock(), [(100, 1.0)], "{wire}");
    }
}

#[tokio::test]
async fn images_are_sent_and_give_way_to_a_note_when_refused() {
    for wire in WIRES {
        let refusal = Canned::new(400, json!({"error": {"message": "content must be a string"}}));
        let server = Server::start([refusal, calling(wire, "weather"), sunny(wire)]).await;
        let (model, mut messages) = (server.model(wire), vec![Message::user(picture("Hi"))]);
        answer(&mut messages, Reply::calling([ToolCall::new("map", "")]), picture(""));
        let reply = ask(&*model, &messages).await.unwrap();
        assert!(reply.warnings[0].contains("refused images"), "{wire}");
        answer(&mut messages, reply, "31 °C");
        ask(&*model, &messages).await.unwrap();

        let (images, notes) = (server.counts("R0lGODlh"), server.counts("left out"));
        assert_eq!((images, notes), (vec![2, 0, 0], vec![0, 2, 2]), "{wire}");
    }
}

#[tokio::test]
async fn refused_reasoning_stays_out_and_later_reasoning_goes_back() {
    for wire in [OpenAi, OpenAiResponses, Anthropic, Gemini] {
        let stale = Canned::new(400, json!({"error": {"message": "Invalid `signature` in block"}}));
        let call = calling(wire, "weather");
        let server = Server::start([call.clone(), stale, call, sunny(wire)]).await;
        let (model, mut messages) = (server.model(wire), vec![Message::user("Hi")]);
        for _ in 0..3 {
            let reply = ask(&*model, &messages).await.unwrap();
            answer(&mut messages, reply, "31 °C");
        }
        let kept = if wire == OpenAi { "hmm" } else { "SIGNED" };
        let counts = server.requests().into_iter().map(|sent| sent.text.matches(kept).count());
        assert_eq!(counts.collect::<Vec<_>>(), [0, 1, 0, 1], "{wire}");
    }
}

#[tokio::test]
async fn structured_output_is_asked_for_without_tools_and_dropped_when_refused() {
    let fields = json!({"ok": {"type": "boolean"}});
    let schema = json!({"type": "object", "properties": fields, "required": ["ok"],
        "additionalProperties": false});
    for (wire, at) in WIRES.into_iter().zip([
        "/response_format/json_schema/schema",
        "/text/format/schema",
        "/output_config/format/schema",
        "/generationConfig/responseJsonSchema",
        "/format",
    ]) {
        let server = Server::start([sunny(wire), Canned::new(400, "no"), sunny(wire)]).await;
        let (messages, output) = ([Message::user("Hi")], Schema::from(schema.clone()));
        for tools in [weather("weather"), ToolList::default()] {
            let mut request = ModelRequest::new(&messages, &tools);
            request.output = Some(&output);
            server.model(wire).complete(request).await.unwrap();
        }
        let formats = server.requests().into_iter().map(|sent| sent.body.pointer(at).cloned());
        assert_eq!(formats.collect::<Vec<_>>(), [None, Some(schema.clone()), None], "{wire}");
    }
}

#[tokio::test]
async fn a_key_is_not_redirected_quoted_or_printed() {
    for wire in WIRES {
        let elsewhere = Server::start([sunny(wire)]).await;
        let redirect = Canned::new(307, "").header("location", &elsewhere.url);
        let quoted =
            Canned::new(401, json!({"error": {"message": format!("Bad key {KEY}\u{1b}")}}));
        let server = Server::start([redirect, quoted]).await;
        let model = server.model(wire);
        for why in ["redirects are not followed", r"Bad key [korch:masked]\u{1b}"] {
            let error = greet(&*model).await.unwrap_err();
            assert!(
                error.kind == ModelErrorKind::Lasting && error.message.contains(why),
                "{error}"
            );
        }
        assert!(elsewhere.requests().is_empty());
        assert!(model.info().secrets.contains(&KEY.into()));
        assert!(!format!("{:?} {:?}", server.config(wire), model.info()).contains(KEY));
    }
}

#[tokio::test]
async fn roles_alternate_from_the_user_to_the_user() {
    let said = |text| Message::Assistant(Reply::say(text).into());
    let messages =
        [said("a"), Message::user("b"), said(""), Message::user("c"), said("d"), said("e")];
    for wire in WIRES {
        let server = Server::start([sunny(wire)]).await;
        ask(&*server.model(wire), &messages).await.unwrap();
        let sent = server.last();
        let list =
            ["messages", "input", "contents"].iter().find_map(|key| sent.body[key].as_array());
        let by_user: Vec<_> =
            list.unwrap().iter().map(|message| message["role"] == "user").collect();
        assert_eq!(by_user, [true, false, true, false, true, false, true], "{wire}");
        assert!(sent.text.contains(r"b\n\nc"), "{wire}");
    }
}

#[tokio::test]
async fn text_and_images_keep_their_order() {
    let mut content = picture("Before");
    content.push_text("After");
    let mut in_result = vec![Message::user("Hi")];
    answer(&mut in_result, Reply::calling([ToolCall::new("map", "")]), content.clone());
    for wire in WIRES {
        for messages in [&[Message::user(content.clone())], &in_result[..]] {
            let server = Server::start([sunny(wire)]).await;
            ask(&*server.model(wire), messages).await.unwrap();
            let sent = server.last().text;
            let between = &sent[sent.find("Before").unwrap()..sent.find("After").unwrap()];
            assert!(between.contains("R0lGODlh") || between.contains("[image 1]"), "{sent}");
            assert_eq!(server.counts("R0lGODlh"), [1], "{wire}");
        }
    }
}

#[tokio::test]
async fn a_rewritten_text_goes_back_in_place_of_the_first() {
    for wire in WIRES {
        let whole = stream(wire, [thought(wire), text(wire), end(wire, End::Done)]);
        let server = Server::start([whole, sunny(wire)]).await;
        let (model, mut messages) = (server.model(wire), vec![Message::user("Hi")]);
        let mut reply = greet(&*model).await.unwrap();
        reply.text = "Rainy".into();
        answer(&mut messages, reply, "");
        ask(&*model, &messages).await.unwrap();
        assert_eq!((server.counts("Rainy"), server.counts("Sunny")), (vec![0, 1], vec![0, 0]));
    }
}

#[tokio::test]
async fn a_model_says_where_it_is_served() {
    let server = Server::start([]).await;
    let info = server.model(OpenAi).info();
    let (host, port) = (info.server_address.unwrap(), info.server_port.unwrap());
    assert_eq!(format!("http://{host}:{port}"), server.url);
}
