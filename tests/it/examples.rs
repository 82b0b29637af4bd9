//! Runs the examples as their readers would.

use std::io::Write;
use std::process::{Command, Stdio};

use korch::file::SwarmFile;
use korch::mcp::Variables;
use korch::prelude::*;

use crate::support::{decide_all, example};

fn output(name: &str, args: &[&str], typed: &str) -> String {
    let mut command = Command::new(example(name));
    command.args(args).env_remove("KORCH_MODEL").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(typed.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_forecaster_is_the_same_offline_and_on_a_server() {
    for name in ["mcp_offline", "mcp_server"] {
        assert_eq!(
            output(name, &[], ""),
            "[\"weather\"]\nthe tool said: sunny in Austin\nIt is sunny.\n"
        );
    }
}

#[test]
fn custom_tool() {
    let told = "customer: account 17\nstock: TOOL_INVALID_ARGUMENTS: `item` is not of type \"string\"\nstock: 3 in stock\n";
    assert_eq!(output("custom_tool", &[], ""), format!("{told}Yes, we have three kettles.\n"));
}

#[test]
fn human_in_the_loop() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("runs.db").display().to_string();
    assert!(
        output("human_in_the_loop", &[&store], "").contains("to review: Open from 9 to 5. AGENTS")
    );
    assert_eq!(
        output("human_in_the_loop", &[&store, "Open from 9 to 5"], ""),
        "The shop is open from 9 to 5.\n"
    );
}

#[test]
fn deploy() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("runs.db").display().to_string();
    assert_eq!(output("deploy", &[&store, "start"], ""), "waiting: signal\npaused\n");
    assert_eq!(
        output("deploy", &[&store, "ci", "green"], ""),
        "to the team: release-7 needs an approval within an hour\nwaiting: approval\npaused\n"
    );
    assert_eq!(
        output("deploy", &[&store, "approve", "carol"], ""),
        "deploying 7.0\napproved by carol\ncompleted\n"
    );
}

#[test]
fn code_review() {
    assert_eq!(
        output("code_review", &[], ""),
        "changes requested\n- Bind the name as a parameter.\n"
    );
}

#[test]
fn support_triage_refunds_only_when_approved() {
    assert!(output("support_triage", &[], "yes\n").contains("refunded 4900 cents"));
    assert!(
        output("support_triage", &[], "too much\n")
            .contains("TOOL_REJECTED: a person said no: too much")
    );
}

#[test]
fn readers_and_doers() {
    let asked = "one agent: paused\n  `to` is in the person's words\n  `body` is in neither the person's words nor untrusted text\n";
    assert_eq!(
        output("readers_and_doers", &[], ""),
        format!("{asked}mailed ann@example.org\ntwo agents: completed\n")
    );
}

#[test]
fn writer_critic() {
    assert_eq!(
        output("writer_critic", &[], ""),
        "Exports now finish in seconds, and keep your column order.\n"
    );
}

#[tokio::test]
async fn each_swarm_file_gives_what_its_program_does() {
    let cases = [
        ("code_review", json!({"must_fix": ["Bind the name as a parameter."], "approved": false})),
        ("support_triage", json!("Your request about the second charge has been dealt with.")),
        ("writer_critic", json!("Exports now finish in seconds, and keep your column order.")),
    ];
    for (name, answer) in cases {
        let shop =
            Variables::from_env().with("SHOP_SERVER", example("shop_server").to_str().unwrap());
        let file = SwarmFile::load(format!("examples/{name}.yaml")).unwrap().variables(shop);
        let swarm = file.connect().await.unwrap().build(|swarm| swarm).unwrap();
        let mut run = swarm.run(file.objective.as_ref().unwrap()).await.unwrap();
        if name == "support_triage" {
            assert_eq!(run.pauses()[0].tool.as_deref(), Some("refund"));
            run = decide_all(run, Decision::Approve).await;
        }
        assert_eq!((run.answer(), &run.report().warnings[..]), (Some(&answer), &[][..]));
        assert_eq!(file.replay(run.recording()).unwrap().await.unwrap().report(), run.report());
    }
}
