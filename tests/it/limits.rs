//! Each limit at its value and far past it. `.ci/long/limits` runs these under caps.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use korch::file::SwarmFile;
use korch::mcp::{McpConfigFile, Variables};
use korch::models::{ModelConfig, Provider};
use korch::prelude::*;
use korch::{Content, Image, Message, ModelError, ModelErrorKind, ModelRequest, Reply, ToolList};
use tokio::time::{Instant, sleep};

use crate::support::{Calls, brain, calls, codes, failure, lone, results, run};

const MIB: usize = 1 << 20;

/// An image whose Base64 has so many bytes.
fn image(base64_bytes: usize) -> Image {
    let mut bytes = vec![0; base64_bytes / 4 * 3];
    bytes[..4].copy_from_slice(b"GIF8");
    Image::from_bytes(&bytes).unwrap()
}

#[tokio::test]
async fn an_activation_has_50_model_calls() {
    let seen = Calls::default();
    let run =
        run(lone(&brain(|_| Ok(calls([("t", json!({}))]))), [seen.tool("t").read_only()])).await;
    assert_eq!((failure(&run).0, seen.names().len()), (ErrorCode::LimitReached, 50));
}

/// A model that notes each request's agent.
fn noting(seen: &Calls, reply: fn(&ModelRequest<'_>) -> Reply) -> SwarmBuilder {
    let seen = seen.clone();
    Swarm::builder().gateway(brain(move |request| {
        seen.note(request.agent, Value::Null);
        Ok(reply(request))
    }))
}

#[tokio::test]
async fn an_agent_has_10_rounds() {
    let seen = Calls::default();
    let swarm = noting(&seen, |_| Reply::say(r#"{"again": true}"#))
        .add(WorkerAgent::new("a"))
        .add(WorkerAgent::new("b").output::<Value>());
    let run =
        run(swarm.answer("a").edge("a", "b").edge_when("b", "a", json!({"again": true}))).await;
    assert_eq!(failure(&run).0, ErrorCode::LimitReached);
    assert_eq!(seen.names(), ["a", "b"].repeat(10));
}

#[tokio::test]
async fn delegations_nest_5_deep() {
    let seen = Calls::default();
    let pass_on = |request: &ModelRequest<'_>| {
        calls([(request.tools.names().next().unwrap(), json!({"task": "you do it"}))])
    };
    let [a, b] = [("a", "b"), ("b", "a")].map(|(id, to)| WorkerAgent::new(id).delegates([to]));
    let run = run(noting(&seen, pass_on).add(a).add(b)).await;
    assert_eq!((failure(&run).0, seen.names().len()), (ErrorCode::LimitReached, 1 + 5));
}

#[tokio::test(start_paused = true)]
async fn model_calls_and_items_go_32_at_a_time() {
    for (width, waves) in [(32, 1), (33, 2)] {
        let model = Swarm::builder().gateway(brain(|_| Ok(Reply::say("ok"))).slow(|_| 1));
        let agents =
            (0..width).fold(model, |swarm, n| swarm.add(WorkerAgent::new(format!("a{n}"))));
        let list =
            FnAgent::new("list", move |_| async move { Ok(json!({"items": vec![0; width]})) });
        let each = FnAgent::new("each", |_| async {
            sleep(Duration::from_secs(1)).await;
            Ok(0)
        });
        let items =
            Swarm::builder().add(list).add(each.for_each("list.items")).edge("list", "each");
        for swarm in [agents, items] {
            let (began, run) = (Instant::now(), run(swarm).await);
            assert_eq!((run.status(), began.elapsed().as_secs()), (Status::Completed, waves));
        }
    }
}

#[tokio::test]
async fn room_is_made_16_times_for_one_request() {
    static SUMMARIES: AtomicUsize = AtomicUsize::new(0);
    static REQUESTS: AtomicUsize = AtomicUsize::new(0);
    let gateway = brain(|request| {
        if request.tools.is_empty() {
            // Each is a little shorter than the last, so there is always more room to be made.
            return Ok(Reply::say("s".repeat(9000 - 200 * SUMMARIES.fetch_add(1, Relaxed))));
        }
        let mut reply = calls([("t", json!({}))]);
        reply.text = match REQUESTS.fetch_add(1, Relaxed) {
            0 => "x".repeat(10_000),
            1 => String::new(),
            _ => return Err(ModelError::new(ModelErrorKind::ContextFull, "too long")),
        };
        Ok(reply)
    });
    let run = run(lone(&gateway, [Calls::default().tool("t")])).await;
    assert_eq!((failure(&run).0, SUMMARIES.load(Relaxed)), (ErrorCode::ModelFailed, 16));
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
        (
            swarm.run(Content::from("x").file(korch::File::from_text("x".repeat(16 * MIB)))),
            "16 MiB",
        ),
        (
            swarm.run(vec![image(8); 1001].into_iter().fold(Content::from("x"), Content::image)),
            "1000",
        ),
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
async fn an_output_nests_64_deep() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    let gateway = ScriptedGateway::new().say(nested(65)).say(nested(64));
    let agent = WorkerAgent::new("a").output::<Vec<Value>>();
    let run = run(Swarm::builder().gateway(gateway.clone()).add(agent)).await;
    assert_eq!(run.answer().unwrap().to_string(), nested(64));
    assert!(gateway.requests()[1].text().contains("over 64 levels"));
}

#[tokio::test]
async fn a_result_keeps_100_000_bytes() {
    let text = Connector::new("text", |args: Value| async move {
        Ok("x".repeat(args["bytes"].as_u64().unwrap().try_into()?))
    });
    let reply = calls([100_000, 100_001].map(|bytes| ("text", json!({"bytes": bytes}))));
    let run = run(lone(&ScriptedGateway::new().reply(reply).say("ok"), [text])).await;
    let (results, kept) = (results(&run, "a"), "x".repeat(100_000));
    assert!(results[0] == kept && results[1].contains("\n[cut short: 1 more"));
}

#[tokio::test(start_paused = true)]
async fn a_call_has_5_minutes() {
    let reply = calls([299, 301].map(|seconds| ("t", json!({"seconds": seconds}))));
    let gateway = ScriptedGateway::new().reply(reply).say("ok");
    let run = run(lone(&gateway, [Calls::default().tool("t")])).await;
    assert_eq!(codes(&run, "a"), ["t done", "TOOL_TIMEOUT"]);
}

#[tokio::test]
async fn a_result_keeps_20_images_of_up_to_5_mib() {
    let album = Connector::new("album", |_: Value| async {
        let images = [image(5 * MIB), image(5 * MIB + 4)].into_iter().chain(vec![image(8); 9998]);
        Ok(images.fold(Content::from("album"), Content::image))
    });
    let run = run(lone(&ScriptedGateway::new().call("album", json!({})).say("ok"), [album])).await;
    assert!(results(&run, "a")[0].contains("9980 of 10000 files are not shown"));
}

#[tokio::test]
async fn a_result_keeps_32_mib_of_other_files() {
    let shelf = Connector::new("shelf", |_: Value| async {
        let mut bytes = vec![0; 12 * MIB];
        bytes[..5].copy_from_slice(b"%PDF-");
        Ok(vec![korch::File::from_bytes(&bytes)?; 3]
            .into_iter()
            .fold(Content::default(), Content::file))
    });
    let run = run(lone(&ScriptedGateway::new().call("shelf", json!({})).say("ok"), [shelf])).await;
    assert!(results(&run, "a")[0].contains("1 of 3 files are not shown"));
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let refuses = |mib: u64, load: &dyn Fn() -> String| {
        for bytes in [(mib << 20) + 1, 64 << 30] {
            File::set_len(file.as_file(), bytes).unwrap();
            let refusal = load();
            assert!(refusal.contains(&format!("{mib} MiB")), "{refusal}");
        }
    };
    refuses(16, &|| SwarmFile::load(&file).unwrap_err().to_string());
    refuses(64, &|| McpConfigFile::new(file.path()).entries().unwrap_err().to_string());
    refuses(1024, &|| Recording::from_file(&file).unwrap_err().to_string());
}

/// Why a swarm file with this as an agent's `output` is refused.
fn refusal_of(output: &str) -> Option<String> {
    let file = format!("agents:\n- id: a\n  output: {output}\n").parse::<SwarmFile>();
    file.err().map(|error| error.message).filter(|why| why.starts_with("it is "))
}

#[test]
fn a_swarm_file_nests_64_deep() {
    // The file, its agents, the agent and its output are four levels.
    let nested =
        |depth: usize| format!("{{default: {}{}}}", "[".repeat(depth - 4), "]".repeat(depth - 4));
    assert_eq!(refusal_of(&nested(64)), None);
    assert!(refusal_of(&nested(65)).unwrap().contains("more than 64 deep"));
}

#[test]
fn a_swarm_files_aliases_stand_for_250_000_values_and_brackets() {
    let aliased = |more| {
        let (thousand, aliases) = ("0,".repeat(998), "*many,".repeat(250));
        format!("{{default: [&one 0, &many [{thousand}], {aliases} {more}]}}")
    };
    assert_eq!(refusal_of(&aliased("")), None);
    assert!(refusal_of(&aliased("*one")).unwrap().contains("too large"));
}

#[test]
#[ignore = "needs some seconds"]
fn a_swarm_file_has_a_million_keys_and_values() {
    // Ten of them lead up to the list's items.
    let listing = |nodes: usize| format!("\n    default:\n{}", "    - 0\n".repeat(nodes - 10));
    assert_eq!(refusal_of(&listing(1_000_000)), None);
    assert!(refusal_of(&listing(1_000_001)).unwrap().contains("too large"));
}

#[test]
fn deep_nesting_overflows_no_stack() {
    let (folder, deep) = (tempfile::tempdir().unwrap(), "[".repeat(MIB) + &"]".repeat(MIB));
    for name in ["servers.json", "servers.yaml"] {
        let path = folder.path().join(name);
        std::fs::write(&path, format!(r#"{{"mcp_servers": {deep}}}"#)).unwrap();
        assert!(McpConfigFile::new(path).entries().is_err());
    }
    let error = |depth: usize| {
        // The record and the two objects inside it are three levels.
        let output = "[".repeat(depth - 3) + &"]".repeat(depth - 3);
        let record = format!(r#"{{"at":1,"step":0,"entry":{{"ended":{{"output":{output}}}}}}}"#);
        format!("{{\"korch_recording\":1}}\n{record}").parse::<Recording>().unwrap_err().message
    };
    assert!(error(127).contains("lacks its beginning"), "{}", error(127));
    assert!(error(128).contains("recursion limit") && error(MIB).contains("line 2"));
    let expand = |depth| Variables::none().expand(&("${A:-".repeat(depth) + &"}".repeat(depth)));
    assert!(expand(17).is_ok() && expand(18).is_err() && expand(MIB).is_err());
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn a_server_that_has_not_started_in_30_seconds_is_skipped_unless_it_is_required() {
    for required in [false, true] {
        let server = format!("{{command: sh, args: [-c, 'cat >/dev/null'], required: {required}}}");
        let text = format!("model: ollama/m\nagents: [{{id: a}}]\nmcp_servers: {{mute: {server}}}");
        let why = match text.parse::<SwarmFile>().unwrap().connect().await {
            Ok(connected) if !required => connected.warnings()[0].clone(),
            Err(error) if required => error.message,
            _ => panic!("with required: {required}"),
        };
        assert!(why.contains("30s"), "{why}");
    }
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
