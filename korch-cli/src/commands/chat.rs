use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use korch::journal::Purpose;
use korch::{Busy, Content, File, Thread};

use crate::attach::Attachments;
use crate::chat::{self, Session};
use crate::editor::Editor;
use crate::exit::{CommandResult, Exit, Failure};
use crate::follow::Follow;
use crate::labels::Labelling;
use crate::report::ReportOptions;
use crate::store::StoreChoice;
use crate::work::Message;
use crate::{interrupt, output, prompt, swarm};

/// Talk with a swarm, in a thread that lasts
///
/// What you type while the agent works steers it. Ctrl-C stops the turn, Ctrl-D leaves, and /help
/// lists the rest. Piped input is sent line by line, up to the first turn that does not complete.
#[derive(clap::Args)]
pub struct Chat {
    /// The swarm file
    file: PathBuf,
    /// The thread to begin or to take up again [default: a new one]
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    thread: Option<String>,
    /// Use this in place of the file's `model`: a key of `models`, or provider/name
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    labelling: Labelling,
    #[command(flatten)]
    attachments: Attachments,
}

impl Chat {
    pub async fn execute(self, store: &StoreChoice) -> CommandResult {
        let file = swarm::load(&self.file, self.model.as_deref())?;
        let labels = self.labelling.with_own(&file, self.model.as_deref(), false)?;
        let files = self.attachments.read()?;
        let id = self.thread.clone().unwrap_or_else(chat::new_thread_id);
        let runs = store.open().await?;
        // A bad id is refused now, and not at the first message.
        runs.thread(&id).place(Purpose::Message)?;
        swarm::with_swarm(&file, Some(runs), async |swarm, connected| {
            swarm::announce(connected);
            let mut thread = labels.thread(swarm, &id);
            let has_person = prompt::is_possible() && io::stdout().is_terminal();
            let outcome = match has_person.then(Editor::new).and_then(Result::ok) {
                Some(editor) => {
                    Session::new(swarm, &labels, &mut thread, store, files).converse(editor).await
                }
                None => send_lines(&thread, store, files).await,
            };
            if thread.latest().await.is_ok_and(|turn| turn.is_some()) {
                output::note(format_args!("To come back:\n  {}", self.again(thread.id(), store)));
            }
            outcome
        })
        .await
    }

    fn again(&self, thread: &str, store: &StoreChoice) -> String {
        let option = |name: &str, value: &str| match value.starts_with('-') {
            true => vec![format!("{name}={value}")],
            false => vec![name.into(), value.into()],
        };
        let mut options = option("--thread", thread);
        options.extend(self.model.iter().flat_map(|model| option("--model", model)));
        store.command_with("chat", &options, &[&self.file.to_string_lossy()])
    }
}

/// Sends each line of standard input as `korch run --thread` would, the first with the files.
async fn send_lines(thread: &Thread, store: &StoreChoice, mut files: Vec<File>) -> CommandResult {
    let follow = Follow { report: ReportOptions { json: false, quiet: false }, no_prompt: true };
    for number in 1_u64.. {
        let read = tokio::task::spawn_blocking(|| io::stdin().lines().next().transpose());
        let line = interrupt::unless_stopped(read).await??.map_err(|error| {
            Failure::failed(format_args!("cannot read line {number} of standard input: {error}"))
        })?;
        let Some(line) = line else { break };
        let text = line.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            continue;
        }
        let content = files.drain(..).fold(Content::from(text), Content::file);
        let exit = follow.send(thread, Message::new(content, Busy::Queue), store).await?;
        if exit != Exit::Done {
            output::note(format_args!("\nNothing after line {number} was sent."));
            return Ok(exit);
        }
    }
    Ok(Exit::Done)
}
