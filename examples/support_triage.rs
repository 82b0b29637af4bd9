//! A front desk hands a customer to the right specialist, and no refund is made unless a person
//! approves it. `support_triage.yaml` is the same swarm as a file.

mod model;
mod shop;

use korch::prelude::*;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let script = ScriptedGateway::new()
        .call("transfer_to_billing", json!({}))
        .call("lookup_order", json!({"order": 1042}))
        .call("refund", json!({"order": 1042, "cents": 4900}))
        .say("Your request about the second charge has been dealt with.");

    let desk = WorkerAgent::new("desk")
        .role("front desk")
        .instructions("Find out what the customer needs, and hand over. Solve nothing yourself.")
        .handoffs(["billing", "repairs"]);
    let billing = WorkerAgent::new("billing")
        .role("charges and refunds")
        .instructions("Look the order up first. Refund only what was charged in error.")
        .tools(["lookup_order", "refund"]);
    let repairs = WorkerAgent::new("repairs")
        .role("faulty products")
        .instructions(
            "Help the customer find the fault. Ask a colleague before you promise a replacement.",
        )
        .tools(["lookup_order", "ask_human"]);
    let swarm = Swarm::builder()
        .gateway(model::real_or(script)?)
        .connectors(shop::tools())
        .add(desk)
        .add(billing)
        .add(repairs)
        .build()?;

    let mut run = swarm.run("I was charged twice for order 1042.").await?;
    while let Some(pause) = run.pauses().first() {
        let (tool, args) =
            (pause.tool.clone().unwrap_or_default(), pause.args.clone().unwrap_or_default());
        println!(
            "{}",
            korch::visible(&format!("{} wants {tool} {args}; yes, or your reply?", pause.agent))
        );
        let typed = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        let decision = match pause.kind {
            PauseKind::Question => Decision::Answer(typed),
            _ if typed.trim() == "yes" => Decision::Approve,
            _ => Decision::Reject(typed),
        };
        run.decide(pause, decision).await?;
        run = run.resume().await?;
    }
    for message in run.transcript("desk") {
        println!("{}", korch::visible(message.text()));
    }
    Ok(run.answer_as::<String>().map(drop)?)
}
