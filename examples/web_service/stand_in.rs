//! A few rules in place of a model, so that the example needs no key. Like a model, it knows only
//! what each request holds.

use std::time::Duration;

use korch::prelude::*;
use korch::{Delta, Message, ModelError, ModelGateway, ModelRequest, Reply, ToolCall, Usage};

pub struct StandIn {
    pub time_per_word: Duration,
}

#[async_trait]
impl ModelGateway for StandIn {
    async fn complete(&self, request: ModelRequest<'_>) -> Result<Reply, ModelError> {
        let mut reply = reply_to(&request);
        for word in reply.text.split_inclusive(' ') {
            request.emit(Delta::Text(word));
            tokio::time::sleep(self.time_per_word).await;
        }
        reply.usage = Usage::new(100, 10);
        Ok(reply)
    }
}

fn reply_to(request: &ModelRequest<'_>) -> Reply {
    let call = |tool: &str, args: Value| Reply::calling([ToolCall::new(tool, args)]);
    let asked = request.messages.iter().rfind(|it| matches!(it, Message::User(_)));
    let asked = asked.map_or("", Message::text).to_lowercase();
    let is_about = |words: [&str; 2]| words.iter().any(|word| asked.contains(word));
    let specialist = match request.agent {
        _ if is_about(["charge", "refund"]) => "billing",
        _ if is_about(["broke", "repair"]) => "repairs",
        "triage" => return Reply::say("Is it about a charge, or a repair?"),
        agent => return Reply::say(format!("This is {agent}. What else can I do for you?")),
    };
    if specialist != request.agent {
        return call(&format!("transfer_to_{specialist}"), json!({}));
    }
    if specialist == "repairs" {
        return Reply::say("Please send it in, and we will mend it.");
    }
    if !request.tools.iter().any(|tool| tool.name == "refund") {
        return Reply::say("This shop makes no refunds by chat.");
    }
    let mut numbers = asked.split(|c: char| !c.is_ascii_digit());
    let Some(order) = numbers.find_map(|it| it.parse::<u32>().ok()) else {
        return Reply::say("Please ask for the refund with your order's number.");
    };
    let done = format!("order {order} is refunded");
    let is_done = |it: &Message| matches!(it, Message::Tool(_)) && it.text() == done;
    match request.messages.last() {
        Some(last) if is_done(last) => {
            Reply::say("Done. The money will be with you in three days.")
        }
        Some(Message::Tool(result)) if result.error.is_some() => Reply::say("No refund was made."),
        _ if request.messages.iter().any(is_done) => Reply::say("That is refunded already."),
        _ => call("refund", json!({"order": order})),
    }
}
