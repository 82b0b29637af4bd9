//! Each limit at its value and far past it. `.ci/long/limits` runs these under caps.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;

use korch::file::SwarmFile;
use korch::mcp::{McpConfigFile, Variables};
use korch::models::{ModelConfig, Provider};
use korch::prelude::*;
use korch::{Content, Image, Message, ModelError, ModelRequest, Reply, ToolList};

use crate::support::{Calls, lone, results, run};

const MIB: usize = 1 << 20;

/// An image whose Base64 has so many bytes.
fn image(base64_bytes: usize) -> Image {
    let mut bytes = vec![0; base64_bytes / 4 * 3];
    bytes[..4].copy_from_slice(b"GIF8");
    Image::from_bytes(&bytes).unwrap()
}

#[tokio::test]
async fn an_objective_and_an_id_have_limits() {
    let swarm = lone(&ScriptedGateway::new().say("ok"), []).build().unwrap();
    let at_the_limit = swarm.run("x".repeat(16 * MIB)).id("x".repeat(200)).await.unwrap();
    assert_eq!(at_the_limit.status(), Status::Completed);
    let images = vec![image(MIB); 129].into_iter().fold(Content::from("x"), Content::image);
    for (launch, limit) in [
        (swarm.run("x".repeat(16 * MIB + 1)), "16 MiB"),
        (swarm.run("x".repeat(256 * MIB)), "16 MiB"),
        (swarm.run(images), "128 MiB"),
        (swarm.run("x").id("x".repeat(201)), "200 bytes"),
    ] {
        let error = launch.await.unwrap_err();
        assert!(error.code == ErrorCode::Invalid && error.message.contains(limit), "{error}");
    }
}

#[tokio::test]
async fn a_decision_past_its_limit_leaves_the_pause_open() {
    let gateway = ScriptedGateway::new().call("pay", json!({}));
    let run = run(lone(&gateway, [Calls::default().tool("pay").destructive()])).await;
    let (pause, text) = (&run.pauses()[0], |bytes| "x".repeat(bytes));
    for decision in [
        Decision::Reject(text(16 * MIB + 1)),
        Decision::Answer(text(256 * MIB)),
        Decision::ApproveWith(json!({"note": text(16 * MIB)})),
    ] {
        assert!(run.decide(pause, decision).await.unwrap_err().message.contains("16 MiB"));
    }
    run.decide(pause, Decision::Answer(text(16 * MIB))).await.unwrap();
}

#[tokio::test]
async fn arguments_nest_64_deep() {
    let nested = |depth| "{\"a\":".repeat(depth) + "1" + &"}".repeat(depth);
    let (seen, gateway) = (Calls::default(), ScriptedGateway::new());
    let gateway =
        [64, 65, 1_000_000].iter().fold(gateway, |it, depth| it.call("t", nested(*depth)));
    let run = run(lone(&gateway.say("ok"), [seen.tool("t")])).await;
    assert_eq!(seen.names().len(), 1);
    assert!(results(&run, "a")[1..].iter().all(|it| it.starts_with("TOOL_INVALID_ARGUMENTS")));
}

#[tokio::test]
async fn a_result_keeps_20_images_of_up_to_5_mib() {
    let album = Connector::new("album", |_: Value| async {
        let images = [image(5 * MIB), image(5 * MIB + 4)].into_iter().chain(vec![image(8); 9998]);
        Ok(images.fold(Content::from("album"), Content::image))
    });
    let run = run(lone(&ScriptedGateway::new().call("album", json!({})).say("ok"), [album])).await;
    assert!(results(&run, "a")[0].contains("9980 of 10000 images are not shown"));
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    File::set_len(file.as_file(), 64 << 30).unwrap();
    for (refusal, limit) in [
        (SwarmFile::load(&file).unwrap_err().to_string(), "16 MiB"),
        (McpConfigFile::new(file.path()).entries().unwrap_err().to_string(), "64 MiB"),
        (Recording::from_file(&file).unwrap_err().to_string(), "1024 MiB"),
    ] {
        assert!(refusal.contains(limit), "{refusal}");
    }
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let (folder, deep) = (tempfile::tempdir().unwrap(), "[".repeat(MIB) + &"]".repeat(MIB));
    for name in ["servers.json", "servers.yaml"] {
        let path = folder.path().join(name);
        std::fs::write(&path, format!(r#"{{"mcp_servers": {deep}}}"#)).unwrap();
        assert!(McpConfigFile::new(path).entries().is_err());
    }
    let record = format!(r#"{{"at":1,"step":0,"entry":{{"ended":{{"output":{deep}}}}}}}"#);
    let error = format!("{{\"korch_recording\":1}}\n{record}").parse::<Recording>().unwrap_err();
    assert!(error.message.contains("line 2"), "{error}");
    let expand = |depth| Variables::none().expand(&("${A:-".repeat(depth) + &"}".repeat(depth)));
    assert!(expand(17).is_ok() && expand(18).is_err() && expand(MIB).is_err());
}

#[test]
fn a_chain_of_fallbacks_has_16_models() {
    let chain = |length: usize| {
        let model = |n| {
            let config = ModelConfig::new(Provider::Ollama, "m");
            (
                format!("m{n}"),
                if n < length { config.fallback(format!("m{}", n + 1)) } else { config },
            )
        };
        let models: Vec<_> = (1..=length).map(model).collect();
        korch::models::from_configs(models.iter().map(|(key, config)| (key, config))).map(drop)
    };
    chain(16).unwrap();
    for length in [17, 2000] {
        assert!(chain(length).unwrap_err().to_string().contains("more than 16"));
    }
}

/// Asks a server on loopback that sends `piece(0)`, `piece(1)` and so on, until there is none.
async fn ask(status: u16, piece: fn(usize) -> Option<String>) -> Result<Reply, ModelError> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || -> io::Result<u64> {
        let mut socket = listener.accept()?.0;
        socket.read_exact(&mut [0])?;
        write!(socket, "HTTP/1.1 {status} X\r\nconnection: close\r\n\r\n")?;
        (0..).map_while(piece).try_for_each(|piece| socket.write_all(piece.as_bytes()))?;
        socket.shutdown(std::net::Shutdown::Write)?;
        io::copy(&mut socket, &mut io::sink())
    });
    let model = ModelConfig::new(Provider::OpenAi, "m").base_url(url).retries(0).build().unwrap();
    model.complete(ModelRequest::new(&[Message::user("Hi")], &ToolList::default())).await
}

#[tokio::test]
async fn a_reply_has_4096_calls() {
    fn call(index: usize) -> String {
        let call = json!({"index": index, "id": index.to_string(), "function": {"name": "t"}});
        format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
    }
    const END: &str = "data: {\"choices\":[{\"finish_reason\":\"stop\"}]}\n\n";
    let reply =
        ask(200, |n| (n <= 4096).then(|| if n < 4096 { call(n) } else { END.into() })).await;
    assert_eq!(reply.unwrap().calls.len(), 4096);
    assert!(ask(200, |n| Some(call(n))).await.unwrap_err().message.contains("4096 tool calls"));
}

#[tokio::test]
async fn an_event_or_an_error_without_end_meets_a_limit() {
    let error = ask(200, |_| Some(format!("data: {}\n", "x".repeat(MIB)))).await.unwrap_err();
    assert!(error.message.contains("32 MiB"), "{error}");
    assert!(ask(400, |_| Some("x".repeat(MIB))).await.unwrap_err().message.len() <= 2000);
}

#[tokio::test]
#[ignore = "needs some seconds"]
async fn a_stream_without_end_meets_a_limit() {
    let error = ask(200, |_| Some(format!("data: {{\"id\":\"{}\"}}\n\n", "x".repeat(MIB)))).await;
    assert!(error.unwrap_err().message.contains("256 MiB"));
}
