//! Child processes. The server is this test program, started again with a variable set.

use std::io::Write;
use std::time::Duration;

use korch_mcp::{McpClient, McpErrorKind, McpServerConfig};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::call;
use crate::mock::{Act, Mock};
use crate::transports::{Bench, Way};

fn this_test(name: &str) -> (String, [String; 4]) {
    let program = std::env::current_exe().unwrap().to_str().unwrap().to_owned();
    (program, ["--exact", &format!("stdio::{name}"), "--nocapture", "--quiet"].map(Into::into))
}

pub fn child(mock: &Mock) -> McpServerConfig {
    let (program, args) = this_test("a_child_gets_its_own_variables_and_none_of_ours");
    let config = McpServerConfig::stdio("s", program).args(args);
    config.env("MOCK_HABIT", &mock.habit).env("MOCK_LOG", mock.log.to_str().unwrap())
}

async fn be_the_server(mock: Mock) -> ! {
    println!("\nServer v1 ready\n");
    eprint!("{}", "noise\n".repeat(50_000));
    while mock.habit == "endless line" && std::io::stdout().write_all(&[b'x'; 1 << 16]).is_ok() {}
    let (out, mut acts) = mpsc::unbounded_channel();
    tokio::task::spawn_blocking(move || {
        for line in std::io::stdin().lines() {
            mock.take(serde_json::from_str(&line.unwrap()).unwrap(), out.clone());
        }
        out.send(Act::Die)
    });
    while let Some(Act::Send(line)) = acts.recv().await {
        println!("{line}\r");
    }
    std::process::exit(0)
}

#[tokio::test]
async fn a_child_gets_its_own_variables_and_none_of_ours() {
    if let (Ok(habit), Ok(log)) = (std::env::var("MOCK_HABIT"), std::env::var("MOCK_LOG")) {
        be_the_server(Mock::new(&habit, log.into())).await;
    }
    let mut bench = Bench::new(Way::Stdio, "").await;
    let folder = bench.folder.path().join("mes données");
    std::fs::create_dir(&folder).unwrap();
    bench.config = bench.config.relative_to(bench.folder.path()).cwd("mes données").env("A", "b c");
    let seen = call(&bench.connect().await, "look", json!({})).await.unwrap();
    let seen: Value = serde_json::from_str(&seen).unwrap();
    let cwd = std::fs::canonicalize(seen["cwd"].as_str().unwrap()).unwrap();
    assert_eq!(cwd, folder.canonicalize().unwrap());
    assert_eq!(seen["env"]["A"], "b c");
    let variables: Vec<_> = seen["env"].as_object().unwrap().keys().collect();
    assert!(variables.iter().any(|name| name.eq_ignore_ascii_case("PATH")));
    assert!(!variables.iter().any(|name| name.starts_with("CARGO")), "{variables:?}");
}

#[tokio::test]
async fn errors_say_what_to_fix() {
    let fails = async |config| McpClient::new().try_discover(&config).await.unwrap_err();
    let error = fails(McpServerConfig::stdio("s", "korch-no-such-program")).await;
    assert_eq!((error.kind, error.server.as_deref()), (McpErrorKind::CommandNotFound, Some("s")));
    assert!(fails(McpServerConfig::stdio("s", "npx -y pkg")).await.message.contains("`args`"));
    let error = fails(McpServerConfig::stdio("s", "sh").cwd("no such folder")).await;
    assert!(error.message.contains("no such folder does not exist"), "{error}");

    let silent = Bench::new(Way::Stdio, "silent").await;
    let error = fails(silent.config.startup_timeout(Duration::from_millis(300))).await;
    assert_eq!(error.kind, McpErrorKind::Timeout);
    assert!(error.message.contains("`startup_timeout`"), "{error}");
}

#[cfg(unix)]
mod unix {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::until;

    /// An ended process may linger until the system collects it.
    fn any_alive(pids: &str) -> bool {
        let listed =
            Command::new("ps").args(["-o", "stat=", "-p", &pids.replace(' ', ",")]).output();
        String::from_utf8(listed.unwrap().stdout).unwrap().lines().any(|state| !state.contains('Z'))
    }

    #[tokio::test]
    async fn last_words_are_told_without_secrets_or_escapes() {
        let script = r#"sh -c 'printf "\033[2J key $API_KEY has expired" >&2; exit 3'"#;
        let config = McpServerConfig::from_command_line("s", script).unwrap();
        let config = config.env("API_KEY", "sk-0123456789");
        let error = McpClient::new().try_discover(&config).await.unwrap_err().to_string();
        assert!(error.contains("exit status: 3"), "{error}");
        assert!(error.ends_with(r"\u{1b}[2J key [korch:masked] has expired"), "{error}");
        assert!(McpClient::new().discover(&config).await.is_empty());
    }

    #[tokio::test]
    async fn no_process_outlives_its_connection() {
        let bench = Bench::new(Way::Stdio, "").await;
        for orderly in [true, false] {
            let server = bench.connect().await;
            let pids = call(&server, "spawn", json!({})).await.unwrap();
            assert!(any_alive(&pids));
            if orderly {
                server.close().await;
            } else {
                drop(server);
            }
            until(|| !any_alive(&pids)).await;
        }
    }

    #[tokio::test]
    async fn no_process_outlives_a_client_that_is_killed() {
        if let Ok(log) = std::env::var("BE_THE_CLIENT") {
            let server =
                McpClient::new().connect(&child(&Mock::new("", log.into()))).await.unwrap();
            println!("\npids {}", call(&server, "spawn", json!({})).await.unwrap());
            tokio::time::sleep(Duration::from_secs(600)).await;
        }
        let folder = tempfile::tempdir().unwrap();
        let (program, args) = this_test("unix::no_process_outlives_a_client_that_is_killed");
        let mut client = Command::new(program);
        client.args(args).env("BE_THE_CLIENT", folder.path().join("log")).stdout(Stdio::piped());
        let mut client = client.spawn().unwrap();
        let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
        let pids = lines.find_map(|line| line.strip_prefix("pids ").map(str::to_owned)).unwrap();
        assert!(any_alive(&pids));
        client.kill().unwrap();
        client.wait().unwrap();
        until(|| !any_alive(&pids)).await;
    }
}
