//! Tools that a provider runs itself, and replies that it stops halfway.

use korch_core::{Finish, Message, ModelErrorKind, Reply, ReplyPart};
use korch_models::Provider::{self, Anthropic, Bedrock, Gemini, OpenAiResponses, OpenRouter};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::{End, block, chunk, end, item, part, stream, sunny, thought};
use crate::{answer, ask, bedrock, greet};

const PAGE: &str = "https://example.com/austin";

fn anthropic_text(index: u8, text: &str, citation: Option<Value>) -> Vec<Value> {
    let cited = citation.map(|citation| json!({"type": "citations_delta", "citation": citation}));
    let deltas: Vec<_> =
        cited.into_iter().chain([json!({"type": "text_delta", "text": text})]).collect();
    block(index, json!({"type": "text", "text": ""}), &deltas)
}

fn anthropic_search() -> Vec<Value> {
    let start = json!({"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {}});
    block(
        2,
        start,
        &[json!({"type": "input_json_delta", "partial_json": "{\"query\": \"Austin\"}"})],
    )
}

fn anthropic_finding() -> Vec<Value> {
    let page = json!({"type": "web_search_result", "url": PAGE, "title": "Sky",
        "encrypted_content": "SEALED"});
    let result = json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]});
    let citation = json!({"type": "web_search_result_location", "url": PAGE, "title": "Sky",
        "cited_text": "Clear", "encrypted_index": "INDEX"});
    let searches =
        json!({"type": "message_delta", "usage": {"server_tool_use": {"web_search_requests": 1}}});
    let text = [anthropic_text(4, "Sunny ☀.", Some(citation)), anthropic_text(5, " Enjoy!", None)];
    [block(3, result, &[]), text.concat(), vec![searches], end(Anthropic, End::Done)].concat()
}

/// A search for Austin, and "Sunny ☀. Enjoy!", whose first sentence cites the page.
pub fn searching(wire: Provider) -> Canned {
    let text = "Sunny ☀. Enjoy!";
    let cited = json!({"type": "url_citation", "url": PAGE, "title": "Sky", "start_index": 0, "end_index": 8});
    let events = match wire {
        Anthropic => return stream(wire, [thought(wire), anthropic_search(), anthropic_finding()]),
        OpenAiResponses => vec![
            item(json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action":
                {"type": "search", "query": "Austin", "sources": [{"type": "url", "url": PAGE}]}})),
            item(
                json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": [cited]}]}),
            ),
        ],
        Gemini => {
            let search = json!({"id": "s1", "toolType": "GOOGLE_SEARCH_WEB", "args": {"queries": ["Austin"]}});
            let found = json!({"id": "s1", "toolType": "GOOGLE_SEARCH_WEB", "response": {}});
            let support = json!({"segment": {"endIndex": 10}, "groundingChunkIndices": [0, 9]});
            vec![
                part(json!({"toolCall": search, "thoughtSignature": "U0VBTEVE"})),
                part(json!({"toolResponse": found})),
                part(json!({"text": text})),
                json!({"candidates": [{"groundingMetadata": {"webSearchQueries": ["Austin"],
                    "groundingChunks": [{"web": {"uri": PAGE, "title": "Sky"}}],
                    "groundingSupports": [support]}}]}),
            ]
        }
        Bedrock => {
            let search =
                json!({"toolUseId": "s1", "name": "nova_grounding", "type": "server_tool_use"});
            let events = [
                bedrock::start(0, json!({"toolUse": search})),
                bedrock::delta(0, json!({"toolUse": {"input": "{\"query\": \"Austin\"}"}})),
                bedrock::start(1, json!({"toolResult": {"toolUseId": "s1", "status": "success"}})),
                bedrock::delta(1, json!({"toolResult": [{"text": "[HIDDEN]"}]})),
                bedrock::delta(2, json!({"text": "Sunny ☀."})),
                bedrock::delta(2, json!({"citation": {"location": {"web": {"url": PAGE}}}})),
                bedrock::delta(2, json!({"text": " Enjoy!"})),
            ];
            return bedrock::reply(events, "end_turn");
        }
        _ => vec![
            chunk(
                json!({"executed_tools": [{"type": "search", "arguments": "{\"query\": \"Austin\"}",
                "output": "Clear"}]}),
                None,
            ),
            chunk(json!({"content": text}), None),
            chunk(json!({"annotations": [{"type": "url_citation", "url_citation": cited}]}), None),
        ],
    };
    stream(wire, [events, end(wire, End::Done)])
}

fn outline(reply: &Reply) -> Vec<String> {
    let parts = reply.parts().filter_map(|part| match part {
        ReplyPart::Text { text, citations } => {
            Some(citations.iter().fold(text.to_owned(), |text, cited| text + &cited.url))
        }
        ReplyPart::ProviderTool(used) => {
            used.input.to_string().contains("Austin").then(|| "search".into())
        }
        _ => None,
    });
    parts.collect()
}

fn expected_outline() -> [String; 3] {
    ["search".into(), format!("Sunny ☀.{PAGE}"), " Enjoy!".into()]
}

#[tokio::test]
async fn a_search_and_its_citations_are_kept_in_order_and_go_back() {
    for (wire, offered, goes_back) in [
        (
            Anthropic,
            "web_search_20250305",
            &["SIGNED", "server_tool_use", "SEALED", "Sunny", "INDEX", "Enjoy"][..],
        ),
        (OpenAiResponses, "\"web_search\"", &["ws_1", "Sunny", "url_citation"]),
        (Gemini, "googleSearch", &["toolCall", "U0VBTEVE", "toolResponse", "Sunny"]),
        (Bedrock, "systemTool", &["server_tool_use", "HIDDEN", "Sunny"]),
        (OpenRouter, "openrouter:web_search", &["Sunny"]),
    ] {
        let server = Server::start([searching(wire), searching(wire)]).await;
        let model = server.named(wire, "amazon.nova").provider_tool("web_search").build().unwrap();
        let stored: Reply = serde_json::from_value(json!(greet(&*model).await.unwrap())).unwrap();
        assert_eq!(outline(&stored), expected_outline(), "{wire}");
        assert_eq!((&*stored.text, stored.calls.len()), ("Sunny ☀. Enjoy!", 0), "{wire}");

        let mut messages = vec![Message::user("Hi")];
        answer(&mut messages, stored, "");
        ask(&*model, &messages).await.unwrap();
        assert_eq!(server.counts(offered), [1, 1], "{wire}");
        let sent = server.last().text;
        let places: Vec<_> = goes_back.iter().map(|word| sent.find(word).expect(word)).collect();
        assert!(places.is_sorted(), "{sent}");
    }
}

#[tokio::test]
async fn a_search_is_paid_for() {
    let server = Server::start([searching(Anthropic), sunny(Anthropic)]).await;
    let model = server.named(Anthropic, "claude-sonnet-5").build().unwrap();
    let (with, without) = (greet(&*model).await.unwrap(), greet(&*model).await.unwrap());
    assert_eq!(((with.usage.cost_usd - without.usage.cost_usd) * 1e6).round(), 10_000.0);
    assert_eq!(with.provider_tools().next().unwrap().sources[0].title, "Sky");
    assert_eq!(with.citations().next().unwrap().quote, "Clear");
}

#[tokio::test]
async fn grounding_alone_is_told_as_a_search_before_the_text() {
    let grounding =
        json!({"candidates": [{"groundingMetadata": {"webSearchQueries": ["Austin"]}}]});
    let events = vec![part(json!({"text": "Sunny"})), grounding];
    let server = Server::start([stream(Gemini, [events, end(Gemini, End::Done)])]).await;
    assert_eq!(outline(&greet(&*server.model(Gemini)).await.unwrap()), ["search", "Sunny"]);
}

#[tokio::test]
async fn a_turn_that_anthropic_pauses_goes_on_as_one_reply() {
    let stop = json!({"stop_reason": "pause_turn", "container": {"id": "box"}});
    let pause = json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}});
    let paused = stream(Anthropic, [anthropic_search(), vec![pause]]);
    let server = Server::start([paused.clone(), stream(Anthropic, [anthropic_finding()])]).await;
    let reply = greet(&*server.model(Anthropic)).await.unwrap();
    assert_eq!(outline(&reply), expected_outline());
    assert_eq!((reply.finish, reply.usage.output_tokens), (Finish::Done, 15));
    let body = server.last().body;
    assert_eq!(body["messages"][1]["content"][0]["input"], json!({"query": "Austin"}));
    assert_eq!(body["container"], "box");

    let server = Server::start(vec![paused; 20]).await;
    let error = greet(&*server.model(Anthropic)).await.unwrap_err();
    assert_eq!((error.kind, server.requests().len()), (ModelErrorKind::Unavailable, 17));
}

#[tokio::test]
async fn gemini_is_asked_for_the_continuation_of_a_long_reply() {
    let more =
        json!({"candidates": [{"finishReason": "CONTINUATION", "continuationToken": "dG9r"}]});
    let first = stream(Gemini, [vec![part(json!({"text": "It is: "})), more]]);
    let server = Server::start([first, sunny(Gemini)]).await;
    let reply = greet(&*server.model(Gemini)).await.unwrap();
    assert_eq!((&*reply.text, reply.finish), ("It is: Sunny ☀", Finish::Done));
    let [first, second] = &server.requests()[..] else { panic!("two requests") };
    assert_eq!(first.body["contents"], second.body["contents"]);
    assert_eq!(second.body["continuationToken"], "dG9r");
}
