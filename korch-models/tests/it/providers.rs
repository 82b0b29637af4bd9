//! What is particular to one provider.

use korch_core::{
    Finish, Message, ModelErrorKind, ModelRequest, Reply, Schema, ToolCall, ToolList, ToolSpec,
};
use korch_models::Provider::{
    Anthropic, Azure, Gemini, Groq, Mistral, Ollama, OpenAi, OpenAiResponses, OpenRouter, Together,
    XAi,
};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::{End, call, calling, end, item, part, stream, sunny, text, thought};
use crate::{KEY, answer, ask, greet, picture};

#[tokio::test]
async fn a_base_url_may_hold_any_leading_part_of_the_path() {
    for (provider, base, path) in [
        (OpenAi, "/v1/", "/v1/chat/completions"),
        (OpenAi, "/v1/chat/completions?v=2", "/v1/chat/completions?v=2"),
        (Anthropic, "/v1", "/v1/messages"),
        (Anthropic, "/anthropic", "/anthropic/v1/messages"),
        (Gemini, "/v1", "/v1/models/m:streamGenerateContent?alt=sse"),
        (Ollama, "/v1", "/api/chat"),
        (Ollama, "/api", "/api/chat"),
        (Azure, "/", "/openai/v1/chat/completions"),
        (Azure, "/openai/deployments/d?v=2", "/openai/deployments/d/chat/completions?v=2"),
    ] {
        let server = Server::start([sunny(provider)]).await;
        let config = server.config(provider).base_url(format!("{}{base}", server.url));
        greet(&*config.build().unwrap()).await.unwrap();
        assert_eq!(server.last().path, path);
    }
}

#[tokio::test]
async fn azure_has_its_own_header_and_limit() {
    let server = Server::start([sunny(Azure)]).await;
    greet(&*server.config(Azure).max_output_tokens(9).build().unwrap()).await.unwrap();
    let sent = server.last();
    assert_eq!(
        (sent.headers.get("authorization"), &sent.body["max_completion_tokens"]),
        (None, &json!(9))
    );
    assert_eq!(sent.headers["api-key"], KEY);
}

#[tokio::test]
async fn mistral_gets_its_ids_and_its_order_of_roles() {
    let server = Server::start([sunny(Mistral)]).await;
    let mut messages = vec![Message::user("Hi")];
    answer(&mut messages, Reply::calling([ToolCall::new("map", "")]), picture("here"));
    ask(&*server.model(Mistral), &messages).await.unwrap();
    let body = server.last().body;
    let sent = body["messages"].as_array().unwrap();
    let roles: Vec<_> = sent.iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    let id = sent[1]["tool_calls"][0]["id"].as_str().unwrap();
    assert!(id.len() == 9 && sent[2]["tool_call_id"] == id && body.get("stream_options").is_none());
}

#[tokio::test]
async fn anthropic_gets_its_blocks_in_their_order_and_all_results_in_one_message() {
    let hidden = json!({"type": "redacted_thinking", "data": "xyz"});
    let late = vec![json!({"type": "content_block_start", "index": 7, "content_block": hidden})];
    let parts = [thought(Anthropic), text(Anthropic), call(Anthropic, "a"), late];
    let parts = parts.into_iter().chain([call(Anthropic, "b"), end(Anthropic, End::Done)]);
    let server = Server::start([stream(Anthropic, parts), sunny(Anthropic)]).await;
    let (model, mut messages) = (server.model(Anthropic), vec![Message::user("Hi")]);
    answer(&mut messages, greet(&*model).await.unwrap(), "ok");
    messages.push(Message::user("Go on"));
    ask(&*model, &messages).await.unwrap();

    let sent = server.last();
    let kinds = |at: usize| {
        let blocks = sent.body["messages"][at]["content"].as_array().unwrap();
        blocks.iter().map(|block| &block["type"]).collect::<Vec<_>>()
    };
    assert_eq!(kinds(1), ["thinking", "text", "tool_use", "redacted_thinking", "tool_use"]);
    assert_eq!(kinds(2), ["tool_result", "tool_result", "text"]);
    assert_eq!(sent.text.matches("cache_control").count(), 2);
    assert_eq!(sent.headers["anthropic-version"], "2023-06-01");
}

#[tokio::test]
async fn anthropic_is_held_to_no_schema_that_would_shut_out_a_right_answer() {
    let with = |field: Value| json!({"type": "object", "properties": {"it": field}});
    let mut closed = with(json!({"type": "integer"}));
    closed["additionalProperties"] = false.into();
    for (output, expected) in [
        (with(json!({"type": "integer", "format": "uint8", "minimum": 0})), closed),
        (with(json!({"type": "object", "additionalProperties": {"type": "string"}})), Value::Null),
        (with(json!({})), Value::Null),
        (json!({"allOf": [with(json!({"type": "null"})), {"$ref": "#/allOf/0"}]}), Value::Null),
        (
            with(json!({"type": "array", "prefixItems": [{"const": 1}], "items": {"const": 2}})),
            Value::Null,
        ),
        (
            json!({"type": "object", "properties": {"a": {"const": 1}}, "required": ["b"]}),
            Value::Null,
        ),
    ] {
        let server = Server::start([sunny(Anthropic)]).await;
        let (messages, tools, output) =
            ([Message::user("Hi")], ToolList::default(), Schema::from(output));
        let mut request = ModelRequest::new(&messages, &tools);
        request.output = Some(&output);
        server.model(Anthropic).complete(request).await.unwrap();
        assert_eq!(server.last().body["output_config"]["format"]["schema"], expected);
    }
}

#[tokio::test]
async fn anthropic_is_told_in_words_of_a_parameter_whose_name_it_refuses() {
    let schema = json!({"type": "object", "properties": {"$top": {"type": "integer"}, "q": {}},
        "required": ["$top", "q"], "additionalProperties": false});
    let (server, tools) =
        (Server::start([sunny(Anthropic)]).await, [ToolSpec::new("t", "Find.", schema)]);
    let (messages, tools) = ([Message::user("Hi")], tools.into_iter().collect());
    server.model(Anthropic).complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    let expected = json!({"name": "t",
        "description": "Find.\nIt also needs the parameter \"$top\": {\"type\":\"integer\"}",
        "input_schema": {"type": "object", "properties": {"q": {}}, "required": ["q"]}});
    assert_eq!(server.last().body["tools"][0], expected);
}

#[tokio::test]
async fn a_reply_that_is_not_to_be_used_is_an_error() {
    let stop = |reason| json!({"type": "message_delta", "delta": {"stop_reason": reason}});
    let malformed = json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]});
    let unsigned = json!({"candidates": [{"finishReason": "MISSING_THOUGHT_SIGNATURE"}]});
    let too_long = json!({"type": "error", "code": "context_length_exceeded", "message": "no"});
    for (wire, last, kind) in [
        (Anthropic, stop("model_context_window_exceeded"), ModelErrorKind::ContextFull),
        (Anthropic, stop("schema_enforcement_failed"), ModelErrorKind::Passing),
        (Gemini, malformed, ModelErrorKind::Passing),
        (Gemini, unsigned, ModelErrorKind::Lasting),
        (OpenAiResponses, too_long, ModelErrorKind::ContextFull),
        (OpenAi, json!({"choices": [{"finish_reason": "error"}]}), ModelErrorKind::Passing),
    ] {
        let server = Server::start([stream(wire, [call(wire, "t"), vec![last]])]).await;
        assert_eq!(greet(&*server.model(wire)).await.unwrap_err().kind, kind, "{wire}");
    }
}

#[tokio::test]
async fn commentary_goes_back_to_openai_but_is_no_part_of_the_answer() {
    let said = [("commentary", "Let me see."), ("final_answer", "Yes")].map(|(phase, text)| {
        json!({"type": "message", "role": "assistant", "phase": phase,
            "content": [{"type": "output_text", "text": text}]})
    });
    let wire = OpenAiResponses;
    let whole = stream(wire, [said.clone().map(item).into(), end(wire, End::Done)]);
    let server = Server::start([whole, sunny(wire)]).await;
    let model = server.model(wire);
    let reply = greet(&*model).await.unwrap();
    assert_eq!(reply.text, "Yes");
    ask(&*model, &[Message::Assistant(reply.into())]).await.unwrap();
    assert_eq!(server.last().body["input"].as_array().unwrap()[1..3], said);
}

#[tokio::test]
async fn gemini_gets_each_tool_in_a_form_that_it_takes() {
    let with = |field: Value| {
        json!({"$schema": "x", "type": "object", "properties": {"it": field},
            "additionalProperties": false})
    };
    let tools = [
        ToolSpec::new("3d", "", json!({"type": "object"})),
        ToolSpec::new("typed", "", with(json!({"type": ["string", "null"]}))),
        ToolSpec::new("free", "", with(json!({"type": "array"}))),
    ];
    let server = Server::start([sunny(Gemini)]).await;
    let (messages, tools) = ([Message::user("Hi")], tools.into_iter().collect());
    server.model(Gemini).complete(ModelRequest::new(&messages, &tools)).await.unwrap();
    let sent = &server.last().body["tools"][0]["functionDeclarations"];
    assert!(
        sent[0]["name"].as_str().unwrap().starts_with("_3d_")
            && sent[0]["parametersJsonSchema"]["type"] == "object"
    );
    let fields = json!({"it": {"type": "string", "nullable": true}});
    assert_eq!(
        sent[1]["parameters"],
        json!({"type": "object", "properties": fields, "required": []})
    );
    assert_eq!(
        sent[2]["parametersJsonSchema"]["properties"]["it"],
        json!({"type": "array", "items": {}})
    );
}

#[tokio::test]
async fn gemini_signs_a_text_after_it_and_blocks_a_prompt_without_a_candidate() {
    let signature = vec![part(json!({"text": "", "thoughtSignature": "SIGNED"}))];
    let signed = stream(Gemini, [text(Gemini), signature, end(Gemini, End::Done)]);
    let blocked = Canned::events([json!({"promptFeedback": {"blockReason": "SAFETY"}})]);
    let server = Server::start([signed, blocked]).await;
    let model = server.model(Gemini);
    let first = [Message::Assistant(greet(&*model).await.unwrap().into())];
    assert_eq!(ask(&*model, &first).await.unwrap().finish, Finish::Refused("SAFETY".into()));
    let parts = json!([{"text": "Sunny ☀", "thoughtSignature": "SIGNED"}]);
    assert_eq!(server.last().body["contents"][1]["parts"], parts);
}

#[tokio::test]
async fn ollama_is_told_the_window_and_caught_dropping_the_prompt() {
    let server = Server::start([sunny(Ollama)]).await;
    assert_eq!(server.model(Ollama).info().context_window, Some(32_768));
    let model = server.config(Ollama).context_window(8192).build().unwrap();
    let reply = ask(&*model, &[Message::user("word ".repeat(2000))]).await.unwrap();
    assert!(reply.warnings[0].contains("may have dropped"));
    assert_eq!(server.last().body["options"], json!({"num_ctx": 8192}));
}

#[tokio::test]
async fn each_provider_gets_what_its_prompt_cache_needs() {
    let server = Server::start(vec![sunny(OpenAi); 9]).await;
    for (provider, name) in [(OpenRouter, "anthropic/claude-sonnet-5"), (Mistral, "m"), (XAi, "m")]
    {
        let mut keys = Vec::new();
        for said in [&["Hi"][..], &["Hi", "And?"], &["Bye"]] {
            let messages: Vec<_> = said.iter().map(|text| Message::user(*text)).collect();
            ask(&*server.named(provider, name).build().unwrap(), &messages).await.unwrap();
            let sent = server.last();
            let header = sent.headers.get("x-grok-conv-id").map(|it| json!(it.to_str().unwrap()));
            keys.push(header.or(sent.body.get("prompt_cache_key").cloned()));
            assert_eq!(sent.body["cache_control"].is_object(), provider == OpenRouter);
        }
        assert_eq!(keys[0], keys[1]);
        assert_eq!(keys[0] == keys[2], provider == OpenRouter, "{provider}");
    }
}

#[tokio::test]
async fn providers_that_cut_replies_short_are_given_a_limit() {
    let server = Server::start(vec![sunny(OpenAi); 3]).await;
    for (provider, limit) in
        [(Together, json!(32_000)), (Groq, json!(32_000)), (OpenAi, json!(null))]
    {
        greet(&*server.model(provider)).await.unwrap();
        assert_eq!(server.last().body["max_tokens"], limit);
    }
}

#[tokio::test]
async fn groq_is_not_sent_more_tools_than_it_takes() {
    let (server, messages) = (Server::start([sunny(Groq)]).await, [Message::user("Hi")]);
    let offer = async |count: u32| {
        let tools = (0..count).map(|n| ToolSpec::new(format!("t{n}"), "", json!({}))).collect();
        server.model(Groq).complete(ModelRequest::new(&messages, &tools)).await
    };
    assert!(offer(129).await.unwrap_err().message.contains("`tool_search`"));
    assert!(offer(128).await.is_ok() && server.requests().len() == 1);
}

#[tokio::test]
async fn the_effort_of_reasoning_may_be_set_as_for_chat_completions() {
    let server = Server::start([sunny(OpenAiResponses)]).await;
    let config = server.config(OpenAiResponses).extra("reasoning", json!({"summary": "auto"}));
    greet(&*config.extra("reasoning_effort", "low").build().unwrap()).await.unwrap();
    let body = server.last().body;
    assert_eq!(body["reasoning"], json!({"summary": "auto", "effort": "low"}));
    assert_eq!(body.get("reasoning_effort"), None);
}

#[tokio::test]
async fn thinking_that_the_first_release_stored_goes_back_in_its_place() {
    let server = Server::start([calling(Anthropic, "a"), sunny(Anthropic)]).await;
    let (model, mut messages) = (server.model(Anthropic), vec![Message::user("Hi")]);
    let origin = greet(&*model).await.unwrap().reasoning.unwrap().origin;
    let data =
        [0, 1, 2].map(|place| json!({"place": place, "block": {"type": format!("at {place}")}}));
    let calls = ["a", "b"].map(|name| json!({"id": name, "name": name, "arguments": "{}"}));
    let stored =
        json!({"text": "So", "calls": calls, "reasoning": {"origin": origin, "data": data}});
    answer(&mut messages, serde_json::from_value(stored).unwrap(), "ok");
    ask(&*model, &messages).await.unwrap();
    let blocks = server.last().body["messages"][1]["content"].take();
    let kinds: Vec<_> = blocks.as_array().unwrap().iter().map(|block| &block["type"]).collect();
    assert_eq!(kinds, ["at 0", "text", "at 1", "tool_use", "at 2", "tool_use"]);
}
