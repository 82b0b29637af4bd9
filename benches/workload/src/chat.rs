//! Stored chats: each turn names its chat by an id, and the framework has to find the history.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::JOB;
use crate::timing::{cpu_seconds, report};

/// The instructions of the agent that chats. It has no tools.
pub const CHAT_INSTRUCTIONS: &str = "Answer the customer.";
/// The size of each message and of each reply.
const TEXT_BYTES: usize = 200;
/// How many text deltas a streamed reply has.
pub const DELTAS: usize = 300;
const WORDS: &str = "the parcel left lisbon on monday and should be with you soon ";

fn padded(head: &str) -> String {
    head.chars().chain(WORDS.chars().cycle()).take(TEXT_BYTES).collect()
}

/// What the user says in this turn, which counts from 1.
pub fn chat_message(turn: usize) -> String {
    padded(&format!("{turn} asks: "))
}

/// What the model answers in this turn.
pub fn chat_reply(turn: usize) -> String {
    padded(&format!("{turn} answers: "))
}

/// What the endpoint streams in this turn, a word to a delta. Only the first differs between turns.
pub fn chat_deltas(turn: usize) -> impl Iterator<Item = String> {
    let words = WORDS.split_whitespace().cycle().map(|word| format!(" {word}"));
    std::iter::once(turn.to_string()).chain(words).take(DELTAS)
}

/// One turn of the model. It fails unless the request has the whole chat, and no other.
pub fn chat_model(last: &str, messages: usize) -> Result<String> {
    let turn = crate::calls_left(last).with_context(|| format!("no turn in {last:.80?}"))?;
    // Some frameworks send the instructions as a message.
    ensure!(messages.div_ceil(2) == turn, "turn {turn} was sent {messages} messages");
    Ok(chat_reply(turn))
}

/// Times `send(chat, message)`, one turn that returns its reply, in all of the job's chats at once.
pub async fn measure_chats<F>(
    send: impl Fn(&str, String) -> F + Clone + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Result<String>> + Send,
{
    let talk = async |name: &str, chats: usize, turns: std::ops::RangeInclusive<usize>| {
        let spawn = |chat| {
            let (send, chat, turns) = (send.clone(), format!("{name}-{chat}"), turns.clone());
            tokio::spawn(async move {
                for turn in turns {
                    let reply = send(&chat, chat_message(turn)).await?;
                    ensure!(reply == chat_reply(turn), "wrong reply in turn {turn}: {reply:.80?}");
                }
                Ok(())
            })
        };
        for task in (0..chats).map(spawn).collect::<Vec<_>>() {
            task.await??;
        }
        anyhow::Ok(())
    };
    talk("warm-up", 1, 1..=1).await?;
    talk("chat", JOB.agents, 1..=JOB.untimed_turns).await?;
    let (start, cpu_start) = (Instant::now(), cpu_seconds()?);
    talk("chat", JOB.agents, JOB.untimed_turns + 1..=JOB.untimed_turns + JOB.calls).await?;
    report(1, start, cpu_start)
}
