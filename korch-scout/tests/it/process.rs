//! The binary, as an MCP client on stdio has it.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdout, Command};

pub struct Server {
    pub process: Child,
    output: BufReader<ChildStdout>,
}

pub fn command(variables: &[(&str, &str)]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_korch-scout"));
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", "/nonexistent");
    command.envs(variables.iter().copied()).kill_on_drop(true);
    command
}

pub fn hello() -> Value {
    let me = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": me})
}

impl Server {
    pub async fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(process.stdout.take().unwrap());
        let mut server = Self { process, output };
        server.request("initialize", hello()).await;
        server.send(json!({"method": "notifications/initialized"})).await;
        server
    }

    pub async fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    }

    /// The result, or else the error.
    pub async fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"id": 1, "method": method, "params": params})).await;
        let mut line = String::new();
        self.output.read_line(&mut line).await.unwrap();
        let mut reply: Value = serde_json::from_str(&line).unwrap();
        let part = if reply.get("error").is_some() { "error" } else { "result" };
        reply[part].take()
    }

    pub async fn call(&mut self, args: Value) -> Value {
        self.request("tools/call", json!({"name": "scout", "arguments": args})).await
    }
}
