//! A pause, asked in place at a terminal.

use std::io::{self, IsTerminal};
use std::sync::LazyLock;

use korch::{Decision, Pause};
use tokio::sync::{Mutex, mpsc};

use crate::editor::PROMPT;
use crate::interrupt;
use crate::output::Dialogue;
use crate::pause::{Effects, describe};

const NO_CHOICE: &str = "That is none of the choices: nothing was decided, and the agent was not told. \
    To say no and tell it why, choose n.\n";

/// The lines that the person types. Whoever holds the lock has the person's attention.
///
/// One thread reads them all, since a read cannot be called off when a pause is decided elsewhere.
static TYPED: LazyLock<Mutex<mpsc::UnboundedReceiver<String>>> = LazyLock::new(|| {
    let (sender, lines) = mpsc::unbounded_channel();
    let read = move || io::stdin().lines().map_while(Result::ok).try_for_each(|it| sender.send(it));
    std::thread::Builder::new().spawn(read).ok();
    Mutex::new(lines)
});

/// Whether there is a person to ask.
pub fn is_possible() -> bool {
    // A job in the background that reads the terminal would be stopped, and the run with it.
    #[cfg(unix)]
    if rustix::termios::tcgetpgrp(io::stdin()) != Ok(rustix::process::getpgrp()) {
        return false;
    }
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Shows the pause whole and asks for a decision. `None` leaves it for later.
pub async fn ask(pause: Pause) -> Option<Decision> {
    let mut typed = interrupt::unless_stopped(TYPED.lock()).await.ok()?;
    ask_on(&pause, &mut typed).await
}

/// As [`ask`], with these lines for what the person types.
pub async fn ask_on(
    pause: &Pause,
    typed: &mut mpsc::UnboundedReceiver<String>,
) -> Option<Decision> {
    let dialogue = Dialogue::begin();
    // What was typed before the pause was shown is no answer to it.
    #[cfg(unix)]
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush).ok();
    while typed.try_recv().is_ok() {}
    dialogue.say(format_args!("\n{}\n", describe(pause)));
    let mut prompt = Prompt { typed, dialogue, is_open: true };
    let decision = prompt.decide(pause).await;
    prompt.is_open = false;
    if decision.is_none() {
        prompt.dialogue.say("\n(left undecided)");
    }
    decision
}

struct Prompt<'a> {
    typed: &'a mut mpsc::UnboundedReceiver<String>,
    dialogue: Dialogue,
    is_open: bool,
}

impl Drop for Prompt<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.dialogue
                .say("\n(no longer asked: it was decided elsewhere, or its time or run is over)");
        }
    }
}

impl Prompt<'_> {
    /// `None` at the end of input, and at a signal.
    async fn read(&mut self, question: &str) -> Option<String> {
        self.dialogue.ask(question);
        Some(interrupt::unless_stopped(self.typed.recv()).await.ok()??.trim().to_owned())
    }

    /// The text that is typed; an empty line goes back to the choices.
    async fn read_text(&mut self, what: &str) -> Option<Option<String>> {
        let text = self.read(&format!("{what} (an empty line shows the choices): ")).await?;
        Some((!text.is_empty()).then_some(text))
    }

    async fn decide(&mut self, pause: &Pause) -> Option<Decision> {
        let Effects { approve, always, reuse, reject, answer } = Effects::of(pause);
        let edit = pause.takes_arguments().then_some("edit the arguments");
        // A call that is still running cannot wait for another process.
        let later = (!pause.live).then_some("decide later");
        let choices = [
            ("r", reuse),
            ("y", approve),
            ("always", always),
            ("n", Some(reject)),
            ("e", edit),
            ("a", Some(answer)),
            ("l", later),
        ];
        let offered = choices.iter().filter_map(|(key, it)| Some(format!("[{key}] {}", (*it)?)));
        let menu = format!("{}\n{PROMPT}", offered.collect::<Vec<_>>().join("  "));
        // A question goes straight to its answer.
        let mut chosen = approve.is_none().then(|| "a".to_owned());
        loop {
            let choice = match chosen.take() {
                Some(choice) => choice,
                None => self.read(&menu).await?.to_lowercase(),
            };
            let decision = match &*choice {
                "y" | "yes" => Some(Decision::Approve),
                "always" if always.is_some() => Some(Decision::ApproveAlways),
                "r" | "reuse" if reuse.is_some() => Some(Decision::Reuse),
                "n" | "no" => Some(Decision::Reject(self.read("Reason (optional): ").await?)),
                "a" | "answer" => self.read_text("Answer").await?.map(Decision::Answer),
                "e" | "edit" if edit.is_some() => self.read_arguments().await?,
                "l" | "later" if later.is_some() => return None,
                "" => None,
                _ => {
                    self.dialogue.say(NO_CHOICE);
                    None
                }
            };
            match decision.map(|decision| pause.check(decision)) {
                Some(Ok(decision)) => return Some(decision),
                Some(Err(error)) => self.dialogue.say(format_args!("{}\n", error.message)),
                None => {}
            }
        }
    }

    async fn read_arguments(&mut self) -> Option<Option<Decision>> {
        let parsed =
            self.read_text("All arguments, as JSON").await?.map(|text| korch::parse_json(&text));
        if let Some(Err(error)) = &parsed {
            self.dialogue.say(format_args!("that is not JSON: {error}\n"));
        }
        Some(parsed.and_then(Result::ok).map(Decision::ApproveWith))
    }
}
