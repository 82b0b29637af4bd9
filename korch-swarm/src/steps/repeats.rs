//! Notices a model that is stuck: the same call keeps giving the same result, and nothing new
//! happens in between.

use korch_core::{Message, ToolCall, ToolResult, json_equal};

/// After so many equal results the model is told, and a further side effect asks.
pub(super) const MAX_REPEATS: usize = 3;
/// How many of the latest calls are looked at: enough for a cycle of four.
pub(super) const WINDOW: usize = 12;

type Exchange<'a> = (&'a ToolCall, &'a ToolResult);

/// What the model is to be told, if its latest result is one too many of its kind.
pub(super) fn note(messages: &[Message]) -> Option<String> {
    if !matches!(messages.last()?, Message::Tool(_)) {
        return None;
    }
    let recent = recent_exchanges(messages)?;
    let (call, _) = recent.first().filter(|(call, _)| repeats_in(&recent, call))?;
    Some(format!(
        "You have called `{}` with the same arguments {MAX_REPEATS} times, and got the same result each time. Do something else, or give your answer.",
        call.name
    ))
}

/// Whether this call has given the same result as often as it may.
pub(super) fn is_stuck(messages: &[Message], call: &ToolCall) -> bool {
    recent_exchanges(messages).is_some_and(|recent| repeats_in(&recent, call))
}

fn repeats_in(recent: &[Exchange<'_>], call: &ToolCall) -> bool {
    let mut tries =
        recent.iter().enumerate().filter(|(_, (earlier, _))| is_same_call(earlier, call));
    let tries: Vec<_> = tries.by_ref().take(MAX_REPEATS).collect();
    let Some(&(oldest, first)) = tries.get(MAX_REPEATS - 1) else { return false };
    let recurs = |one: &Exchange<'_>| recent.iter().filter(|other| is_same(one, other)).count() > 1;
    tries.iter().all(|(_, later)| is_same(first, later)) && recent[..oldest].iter().all(recurs)
}

/// The latest calls with their results, newest first, back to the model's last answer. `None` if
/// the newest result is a new one, as it nearly always is.
fn recent_exchanges(messages: &[Message]) -> Option<Vec<Exchange<'_>>> {
    let is_answer =
        |message: &Message| matches!(message, Message::Assistant(it) if it.calls.is_empty());
    let since_answer = || messages.iter().enumerate().rev().take_while(|(_, it)| !is_answer(it));
    let results = || {
        let results = since_answer().filter_map(|(position, message)| match message {
            Message::Tool(result) => Some((position, &**result)),
            _ => None,
        });
        results.take(WINDOW)
    };
    let (_, newest) = results().next()?;
    results()
        .skip(1)
        .find(|(_, earlier)| earlier.tool == newest.tool && says_the_same(earlier, newest))?;

    let exchange =
        |(position, result): (usize, _)| Some((call_of(&messages[..position], result)?, result));
    results().map(exchange).collect()
}

fn call_of<'a>(before: &'a [Message], result: &ToolResult) -> Option<&'a ToolCall> {
    // Results follow their reply, in the order of its calls.
    before.iter().rev().enumerate().find_map(|(index, message)| match message {
        Message::Assistant(reply) => {
            Some(reply.calls.get(index).filter(|it| it.id == result.call_id))
        }
        _ => None,
    })?
}

fn is_same((call, result): &Exchange<'_>, (other, its_result): &Exchange<'_>) -> bool {
    says_the_same(result, its_result) && is_same_call(call, other)
}

/// The note in a result that was cut names its call. Its id has the digest of the whole text.
fn says_the_same(one: &ToolResult, other: &ToolResult) -> bool {
    match (&one.id, &other.id) {
        (Some(id), Some(its_id)) => {
            id.strip_prefix(&one.call_id) == its_id.strip_prefix(&other.call_id)
        }
        _ => one.content == other.content,
    }
}

fn is_same_call(one: &ToolCall, other: &ToolCall) -> bool {
    let are_equal = || match (one.arguments.clone().parse(), other.arguments.clone().parse()) {
        (Ok(one), Ok(other)) => json_equal(&one, &other),
        _ => false,
    };
    one.name == other.name && (one.arguments == other.arguments || are_equal())
}

#[cfg(test)]
mod tests {
    use korch_core::Reply;

    use super::*;

    /// Each word is a tool and its result, such as `a1`; `.` is an answer and the next question.
    fn conversation(story: &str) -> Vec<Message> {
        let turn = |(id, word): (usize, &str)| {
            let call = ToolCall::new(&word[..1], "{}").with_id(id.to_string());
            match word {
                "." => [Message::Assistant(Reply::say("done").into()), Message::user("again")],
                _ => [
                    Message::Assistant(Reply::calling([call.clone()]).into()),
                    Message::Tool(ToolResult::ok(&call, &word[1..]).into()),
                ],
            }
        };
        story.split(' ').enumerate().flat_map(turn).collect()
    }

    #[test]
    fn a_call_is_stuck_only_while_nothing_new_happens() {
        for (story, expected) in [
            ("a1 a1", false),
            ("a1 a1 a1", true),
            ("a2 a1 a1", false),
            ("a2 a1 a1 a1", true),
            ("a1 b1 a1 b1 a1 b1", true),
            ("a1 b1 a1 b2 a1 b3", false),
            ("a1 b1 a1 a1", false),
            ("a1 a1 a1 b1", false),
            ("a1 a1 . a1", false),
        ] {
            let stuck = is_stuck(&conversation(story), &ToolCall::new("a", " { } "));
            assert_eq!(stuck, expected, "{story}");
        }
    }
}
