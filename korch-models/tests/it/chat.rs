//! What the copies of Chat Completions really send.

use korch_core::{Finish, Message, ModelErrorKind, Price, Reply};
use korch_models::Provider::{DeepSeek, OpenAi};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::whole_calls::whole_calls;
use crate::wires::{chunk, sunny};
use crate::{answer, ask, greet, picture};

fn done(deltas: impl IntoIterator<Item = Value>) -> Canned {
    let chunks = deltas.into_iter().map(|delta| chunk(delta, None).to_string());
    Canned::events(chunks.chain(["[DONE]".into()]))
}

/// The reply, and the message that it goes back as.
async fn round_trip(response: Canned) -> (Reply, Value) {
    let server = Server::start([response, sunny(OpenAi)]).await;
    let (model, mut messages) = (server.model(OpenAi), vec![Message::user("Hi")]);
    let reply = greet(&*model).await.unwrap();
    answer(&mut messages, reply.clone(), "ok");
    ask(&*model, &messages).await.unwrap();
    (reply, server.last().body["messages"][1].take())
}

#[tokio::test]
async fn streamed_calls_are_put_together() {
    let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
    // Each piece is an index, an id, a name and arguments.
    for (form, pieces) in [
        (
            "no index",
            json!([[null, "x", "t", "{\"n\":"], [null, null, null, "1}"], [null, "y", "t", two]]),
        ),
        ("one index", json!([[0, "x", "t", one], [0, "y", "t", two]])),
        ("no ids", json!([[0, null, "t", one], [1, null, "t", two]])),
        ("one id", json!([[0, "x", "t", one], [1, "x", "t", two]])),
        (
            "nothing",
            json!([[null, null, "t", one], [null, null, "t", ""], [null, null, null, two]]),
        ),
        ("one index, no ids", json!([[0, "", "t", one], [0, "", "t", two]])),
        (
            "interleaved",
            json!([
                [0, "x", "t", "{\"n\""],
                [1, "y", "t", "{\"n\""],
                [0, null, null, ":1}"],
                [1, null, null, ":2}"]
            ]),
        ),
        (
            "name repeated",
            json!([
                [0, "x", "t", "{\"n\""],
                [0, "x", "t", ":1}"],
                [0, "x", "t", ""],
                [1, "y", "t", two]
            ]),
        ),
        (
            "id for each piece",
            json!([[0, "a", "t", "{\"n\""], [0, "b", "", ":1}"], [1, "c", "t", two]]),
        ),
        ("sent again whole", json!([[0, "x", "t", one], [0, "x", "t", one], [1, "y", "t", two]])),
        (
            "opened with braces",
            json!([[0, "x", "t", {}], [0, null, null, one], [1, "y", "t", two]]),
        ),
        (
            "head repeated",
            json!([
                [0, "x", "t", "{}"],
                [0, "x", "t", "{\"n\":"],
                [0, null, null, "1}"],
                [1, "y", "t", two]
            ]),
        ),
        (
            "closed with braces",
            json!([
                [0, "x", "t", one],
                [0, "x", "t", "{}"],
                [1, "y", "t", two],
                [1, null, null, "{}"]
            ]),
        ),
        ("respaced", json!([[0, "x", "t", one], [0, "x", "t", "{\"n\": 1}"], [1, "y", "t", two]])),
        (
            "all so far",
            json!([
                [0, "x", "t", "{"],
                [0, "x", "t", "{\"n\""],
                [0, "x", "t", one],
                [1, "y", "t", two]
            ]),
        ),
        (
            "pieces counted",
            json!([[0, "x", "t", "{\"n\""], [1, null, null, ":1}"], [2, "y", "t", two]]),
        ),
        ("an empty piece", json!([[0, "x", "t", one], [1, "y", "t", two], [2, "", "", ""]])),
        ("objects", json!([[0, "x", "t", {"n": 1}], [1, "y", "t", {"n": 2}]])),
    ] {
        let deltas = pieces.as_array().unwrap().iter().map(|piece| {
            let function = json!({"name": piece[2], "arguments": piece[3]});
            json!({"tool_calls": [{"index": piece[0], "id": piece[1], "function": function}]})
        });
        let heard = whole_calls(OpenAi, done(deltas.clone()), "t").await;
        // Such a server's calls are only put right at the end.
        let expected = if form == "all so far" { &[][..] } else { &[one, two] };
        let expected = expected.iter().enumerate().map(|(index, args)| format!("{index} t {args}"));
        assert_eq!(heard, Vec::from_iter(expected), "{form}");
        let calls = round_trip(done(deltas)).await.0.calls;
        let calls: Vec<_> =
            calls.iter().map(|call| (&*call.name, call.arguments.as_str())).collect();
        assert_eq!(calls, [("t", one), ("t", two)], "{form}");
    }
}

#[tokio::test]
async fn reasoning_stays_out_of_the_answer_and_goes_back_as_it_came() {
    let parts = json!([{"type": "thinking", "thinking": [{"type": "text", "text": "hmm"}]},
        {"type": "text", "text": "Yes"}]);
    for sent in [
        json!({"role": "assistant", "reasoning": "hmm", "content": "Yes"}),
        json!({"role": "assistant", "reasoning_content": "hmm", "content": "Yes"}),
        json!({"role": "assistant", "content": "<think>hmm</think>\n\nYes"}),
        json!({"role": "assistant", "content": parts}),
        json!({"role": "assistant", "content": [
            {"type": "thinking", "thinking": "hmm", "signature": "s"}, parts[1]]}),
    ] {
        let (reply, back) = round_trip(done([sent.clone()])).await;
        assert_eq!((&*reply.text, &*reply.reasoning.unwrap().text, back), ("Yes", "hmm", sent));
    }
}

#[tokio::test]
async fn signatures_of_routed_models_go_back() {
    let detail = |detail: Value| json!({"reasoning_details": [detail]});
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "xyz"});
    let signed = json!({"google": {"thought_signature": "abc"}});
    let (_, back) = round_trip(done([
        detail(json!({"type": "reasoning.text", "index": 0, "text": "h", "signature": ""})),
        detail(json!({"type": "reasoning.text", "index": 0, "text": "mm"})),
        detail(json!({"type": "reasoning.text", "index": 0, "signature": "s"})),
        detail(sealed.clone()),
        json!({"tool_calls": [{"id": "functions.t:0", "function": {"name": "t"},
            "extra_content": signed}]}),
    ]))
    .await;
    let whole = json!({"type": "reasoning.text", "index": 0, "text": "hmm", "signature": "s"});
    assert_eq!(back["reasoning_details"], json!([whole, sealed]));
    let call = json!({"id": "functions.t:0", "type": "function",
        "function": {"name": "t", "arguments": "{}"}, "extra_content": signed});
    assert_eq!(back["tool_calls"], json!([call]));
}

#[tokio::test]
async fn a_refusal_stands_even_after_text() {
    let deltas =
        [json!({"content": "Well"}), json!({"refusal": "I can"}), json!({"refusal": "not"})];
    assert_eq!(round_trip(done(deltas)).await.0.finish, Finish::Refused("I cannot".into()));
}

#[tokio::test]
async fn a_reply_is_whole_unstreamed_or_with_the_stream_left_open() {
    let whole = json!({"choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}]});
    for response in
        [Canned::new(200, format!("{whole:#}")), done([json!({"content": "Yes"})]).left_open()]
    {
        assert_eq!(round_trip(response).await.0.text, "Yes");
    }
}

#[tokio::test]
async fn a_priced_model_that_counts_nothing_is_named() {
    let server = Server::start([done([json!({"content": "Yes"})])]).await;
    let price = Price::new(1.0, 1.0);
    let reply = greet(&*server.config(OpenAi).price(price).build().unwrap()).await.unwrap();
    assert_eq!(reply.warnings, ["model `m` reports no usage, so no cost is known"]);
}

#[tokio::test]
async fn the_text_of_a_thinking_part_is_no_part_of_the_answer() {
    let parts = json!([{"type": "thinking", "text": "hmm"}, {"type": "text", "text": "Yes"}]);
    assert_eq!(round_trip(done([json!({"content": parts})])).await.0.text, "Yes");
}

#[tokio::test]
async fn a_finish_reason_is_read_in_the_words_of_the_provider_behind_a_gateway() {
    let refused = |reason: &'static str| (reason, Ok(Finish::Refused(reason.into())));
    for (reason, expected) in [
        ("MAX_TOKENS", Ok(Finish::Length)),
        ("end_turn", Ok(Finish::Done)),
        refused("refusal"),
        refused("content_filter: RECITATION"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", Err(ModelErrorKind::Passing)),
        ("model_context_window_exceeded", Err(ModelErrorKind::ContextFull)),
    ] {
        let last = chunk(json!({"content": "Well"}), Some(reason));
        let reply = greet(&*Server::start([Canned::events([last])]).await.model(OpenAi)).await;
        assert_eq!(reply.map(|reply| reply.finish).map_err(|error| error.kind), expected);
    }
}

#[tokio::test]
async fn groqs_usage_is_read_and_an_empty_one_does_not_replace_it() {
    let counted = json!({"x_groq": {"usage": {"prompt_tokens": 7, "completion_tokens": 2}}});
    let events = [chunk(json!({"content": "Yes"}), Some("stop")), counted, json!({"usage": {}})];
    assert_eq!(round_trip(Canned::events(events)).await.0.usage.total_tokens(), 9);
}

#[tokio::test]
async fn deepseek_gets_reasoning_content_with_another_models_reply() {
    let server = Server::start([sunny(DeepSeek)]).await;
    let messages = [Message::Assistant(Reply::say("Yes").into()), Message::user("Why?")];
    ask(&*server.model(DeepSeek), &messages).await.unwrap();
    assert_eq!(server.last().body["messages"][1]["reasoning_content"], " ");
}

#[tokio::test]
async fn ollama_is_caught_dropping_the_prompt_here_too() {
    let mut last = chunk(json!({"content": "Yes"}), Some("stop"));
    last["usage"] = json!({"prompt_tokens": 100});
    for (server, warnings) in [("fp_ollama", 1), ("fp_other", 0)] {
        last["system_fingerprint"] = server.into();
        let model = Server::start([Canned::events([&last])]).await.model(OpenAi);
        let reply = ask(&*model, &[Message::user("word ".repeat(2000))]).await.unwrap();
        assert_eq!(reply.warnings.len(), warnings);
    }
}

#[tokio::test]
async fn an_image_may_be_refused_inside_the_stream() {
    let refusal = Canned::events([json!({"error": {"message": "Model does not support images"}})]);
    let server = Server::start([refusal, sunny(OpenAi)]).await;
    ask(&*server.model(OpenAi), &[Message::user(picture("Hi"))]).await.unwrap();
    assert!(server.last().text.contains("left out"));
}

#[tokio::test]
async fn a_nested_object_is_not_taken_for_a_repeat_and_the_older_form_is_read() {
    let pieces = [json!({"name": "t", "arguments": "{\"n\":"})].into_iter();
    let pieces = pieces.chain(["{\"n\":{}}", "}"].map(|more| json!({"arguments": more})));
    let calls = round_trip(done(pieces.map(|it| json!({"function_call": it})))).await.0.calls;
    assert_eq!(calls, [korch_core::ToolCall::new("t", json!({"n": {"n": {}}}))]);
}

#[tokio::test]
async fn a_reply_is_named_and_not_doubled_by_a_last_whole_message() {
    let mut first = chunk(json!({"content": "Yes"}), None);
    (first["id"], first["model"]) = ("r1".into(), "m-2027".into());
    let last =
        json!({"id": 7, "choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}]});
    let reply = round_trip(Canned::events([first, last])).await.0;
    let names = (reply.response_id.as_deref(), reply.response_model.as_deref());
    assert_eq!((&*reply.text, names), ("Yes", (Some("r1"), Some("m-2027"))));
}
