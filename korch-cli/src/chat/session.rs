//! Takes what the person enters and what the swarm does, in the order that they come.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::time::Instant;

use korch::journal::Digest;
use korch::{Busy, Content, Decision, Event, File, Pause, Run, RunId, Status, Swarm, Thread};
use tokio::sync::{mpsc, oneshot};

use super::view::View;
use crate::editor::{Editor, Input, Keyboard};
use crate::exit::{CommandResult, Exit, Failure};
use crate::labels::Labels;
use crate::rewind::{TakenBack, last_turn};
use crate::store::StoreChoice;
use crate::work::{self, Handle, Message, Work};
use crate::{attach, interrupt, output, prompt, report};

/// How many turns of a thread are shown when it is taken up again.
const RECALLED_TURNS: usize = 5;

const HELP: &str = "\
What you type while the agent works steers it.
  Ctrl-C   stop the turn; the thread keeps what was said and done
  Ctrl-D   leave (or /exit)
  /attach FILE  send a file with the next message
  /retry   take the last turn back, and send its messages again
  /undo    take the last turn back; what its tools did stays done
  /resume  go on with a paused or failed turn
  /usage   show the thread's tokens and dollars
  /new     begin another thread
  //TEXT   send a message that begins with a slash";

type Question = (Pause, oneshot::Sender<Decision>);

pub fn new_thread_id() -> String {
    Digest::random().to_string()
}

pub struct Session<'a> {
    swarm: &'a Swarm,
    labels: &'a Labels,
    thread: &'a mut Thread,
    store: &'a StoreChoice,
    view: View,
    /// The work that is shown, and behind it the messages that were sent to steer it.
    under_way: VecDeque<Handle>,
    /// The turns that have been shown to their rest, whose events a steering message has too.
    shown: HashMap<RunId, Status>,
    asker: mpsc::UnboundedSender<Question>,
    questions: mpsc::UnboundedReceiver<Question>,
    /// What was entered while a pause was asked, and is no answer to it.
    put_off: VecDeque<Input>,
    /// The replies that a stopped turn still waits for, until it has heard of its end.
    withheld: Vec<oneshot::Sender<Decision>>,
    /// What goes with the next message.
    files: Vec<File>,
}

impl<'a> Session<'a> {
    pub fn new(
        swarm: &'a Swarm,
        labels: &'a Labels,
        thread: &'a mut Thread,
        store: &'a StoreChoice,
        files: Vec<File>,
    ) -> Self {
        let (asker, questions) = mpsc::unbounded_channel();
        let (under_way, shown, put_off, withheld) = Default::default();
        let view = View::new();
        Self {
            swarm,
            labels,
            thread,
            store,
            view,
            under_way,
            shown,
            asker,
            questions,
            put_off,
            withheld,
            files,
        }
    }

    pub async fn converse(mut self, editor: Editor) -> CommandResult {
        let turns = self.thread.turns(None, RECALLED_TURNS).await?;
        self.greet();
        for turn in &turns {
            self.view.recall(turn);
            self.shown.insert(turn.report.run_id.clone(), turn.report.status);
        }
        let sent = turns.iter().filter_map(|turn| turn.messages.first());
        let mut keyboard = editor.open(sent.map(|it| korch::visible(it.text()).into_owned()))?;
        let exit = tokio::select! {
            biased;
            signal = interrupt::requested() => signal,
            () = self.attend(&mut keyboard) => Exit::Done,
        };
        drop(keyboard);
        // Last first, or a steering message would take up the turn that has just been stopped.
        while let Some(handle) = self.under_way.pop_back() {
            let turn = handle.shutdown().await.map_err(Failure::failed)?;
            if self.under_way.is_empty() {
                output::note(report::closing_lines(turn.report(), None));
            }
        }
        Ok(exit)
    }

    fn greet(&self) {
        output::note(format_args!("Thread {}. /help lists what you can do.", self.thread.id()));
    }

    /// Returns when the person leaves. An error is shown, and the conversation goes on.
    async fn attend(&mut self, keyboard: &mut Keyboard) {
        let mut outcome = self.take_up().await.map(drop);
        loop {
            if let Err(failure) = outcome {
                failure.report();
            }
            let input = match self.put_off.pop_front() {
                Some(input) => input,
                None => tokio::select! {
                    biased;
                    input = keyboard.next() => input,
                    event = next_event(&mut self.under_way) => {
                        outcome = self.observe(event).await;
                        continue;
                    }
                    Some(question) = self.questions.recv() => {
                        outcome = self.ask(question, keyboard).await;
                        continue;
                    }
                },
            };
            outcome = match input {
                Input::Line { text, .. } => self.enter(&text).await,
                Input::Stop => self.stop().await,
                Input::Leave => return,
            };
        }
    }

    /// Starts what the person has asked for, in which a turn that was shown may go on.
    async fn start(&mut self, work: Work) -> Result<(), Failure> {
        if self.under_way.is_empty() {
            self.shown.retain(|_, status| matches!(status, Status::Completed | Status::Cancelled));
        }
        self.add(work).await
    }

    async fn add(&mut self, work: Work) -> Result<(), Failure> {
        let asker = self.asker.clone();
        let work = work.on_pause(move |pause| {
            let (reply, decision) = oneshot::channel();
            asker.send((pause, reply)).ok();
            async move { decision.await.ok() }
        });
        self.under_way.push_back(work.start().await?);
        Ok(())
    }

    async fn send(&mut self, content: Content) -> Result<(), Failure> {
        // A turn that nobody here shows would be told again from its beginning.
        let waiting = self.thread.unfinished().await?.into_iter().next();
        let waiting = waiting.filter(|it| it.status == Status::Paused && self.under_way.is_empty());
        self.start(Work::Message(self.thread.clone(), Message::new(content, Busy::Steer))).await?;
        if let Some(turn) = waiting.filter(|turn| !turn.is_due(korch::journal::now())) {
            self.shown.insert(turn.run_id, turn.status);
            output::note("Your message is kept for the turn that waits: /resume asks again.");
        }
        Ok(())
    }

    /// Goes on with what the thread was left at. False if there is nothing.
    async fn take_up(&mut self) -> Result<bool, Failure> {
        let work = match self.thread.unfinished().await?.first() {
            None => return Ok(false),
            // Only a resume of the run itself asks its pauses again.
            Some(turn) if turn.status == Status::Paused => self.swarm.resume(&*turn.run_id).into(),
            Some(_) => Work::Queue(self.thread.clone()),
        };
        self.start(work).await.map(|()| true)
    }

    async fn observe(&mut self, event: Option<Event>) -> Result<(), Failure> {
        match event {
            Some(event) if self.shown.contains_key(&event.run) => {}
            Some(event) => self.view.show(&event),
            None => {
                if let Some(handle) = self.under_way.pop_front() {
                    self.close(handle.finish().await?).await?;
                }
            }
        }
        Ok(())
    }

    async fn close(&mut self, turn: Run) -> Result<(), Failure> {
        let report = turn.report();
        if self.shown.insert(report.run_id.clone(), report.status).is_none() {
            self.view.close(report, self.store);
        }
        if self.under_way.is_empty() && !work::left_behind(&turn, self.thread).await?.is_empty() {
            self.add(Work::Queue(self.thread.clone())).await?;
        }
        Ok(())
    }

    async fn ask(
        &mut self,
        (pause, mut reply): Question,
        keyboard: &mut Keyboard,
    ) -> Result<(), Failure> {
        if reply.is_closed() {
            return Ok(());
        }
        let (answers, mut typed) = mpsc::unbounded_channel();
        let asked = Instant::now();
        let mut asking = std::pin::pin!(prompt::ask_on(&pause, &mut typed));
        let ending = loop {
            tokio::select! {
                biased;
                decision = &mut asking => {
                    if let Some(decision) = decision {
                        reply.send(decision).ok();
                    }
                    return Ok(());
                }
                () = reply.closed() => return Ok(()),
                input = keyboard.next() => match input {
                    Input::Line { text, begun } if begun > asked => _ = answers.send(text),
                    // It was begun before the pause could be seen, so it decides nothing.
                    Input::Line { .. } => self.put_off.push_back(input),
                    Input::Stop | Input::Leave => break input,
                },
            }
        };
        drop(answers);
        asking.await;
        if let Input::Leave = ending {
            self.put_off.push_back(ending);
            return Ok(());
        }
        // With no reply to wait for, the turn would first say that it waits for the person.
        self.stop().await?;
        self.withheld.retain(|reply| !reply.is_closed());
        self.withheld.push(reply);
        Ok(())
    }

    async fn stop(&mut self) -> Result<(), Failure> {
        let cancelled = self.thread.cancel().await?;
        if self.under_way.is_empty() {
            output::note(match cancelled[..] {
                [] => "Nothing is under way. Ctrl-D leaves.",
                _ => "Stopped. The thread keeps what was said and done.",
            });
        }
        // Only the turn itself has an end to tell of.
        self.shown.extend(cancelled.into_iter().skip(1).map(|run| (run, Status::Cancelled)));
        Ok(())
    }

    async fn enter(&mut self, line: &str) -> Result<(), Failure> {
        let is_command = |word: &str| word.chars().all(|c| c.is_ascii_alphabetic());
        match line.trim().strip_prefix('/') {
            Some(text) if text.split_whitespace().next() == Some("attach") => {
                self.attach(text.trim_start()["attach".len()..].trim())
            }
            Some(text) if text.starts_with('/') => self.say(text).await,
            Some(word) if is_command(word) => self.command(word).await,
            _ if line.trim().is_empty() => Ok(()),
            _ => self.say(line).await,
        }
    }

    fn attach(&mut self, typed: &str) -> Result<(), Failure> {
        // A terminal quotes the name of a file that is dropped on it.
        let path = match shlex::split(typed).as_deref() {
            Some([]) => return Err(Failure::refused("give the file's path: /attach FILE")),
            Some([word]) if !Path::new(typed).exists() => word.clone(),
            _ => typed.into(),
        };
        let file = attach::read(Path::new(&path))?;
        output::note(format_args!(
            "Goes with your next message: {}",
            output::one_line(&file.to_string())
        ));
        self.files.push(file);
        Ok(())
    }

    async fn say(&mut self, text: &str) -> Result<(), Failure> {
        let content = self.files.drain(..).fold(Content::from(text), Content::file);
        self.send(content).await
    }

    async fn command(&mut self, word: &str) -> Result<(), Failure> {
        match word {
            "help" => output::note(HELP),
            "usage" => {
                let query = korch::store::RunQuery::default().thread(self.thread.id());
                let usage = self.thread.runs().usage(&query).await?;
                output::note(report::spent(&usage).as_deref().unwrap_or("Nothing is spent yet."));
            }
            "retry" | "undo" | "resume" | "new" if !self.under_way.is_empty() => {
                return Err(Failure::refused("a turn is under way: Ctrl-C stops it"));
            }
            "retry" => {
                let taken = self.rewind().await?;
                taken.tell("Sent again");
                self.send(taken.into_message()).await?;
            }
            "undo" => self.rewind().await?.tell("Taken back"),
            "resume" => self.resume().await?,
            "new" => {
                *self.thread = self.labels.thread(self.swarm, &new_thread_id());
                self.greet();
            }
            _ => return Err(Failure::refused(format_args!("there is no /{word}: see /help"))),
        }
        Ok(())
    }

    async fn resume(&mut self) -> Result<(), Failure> {
        if self.take_up().await? {
            return Ok(());
        }
        let failed = self.thread.latest().await?.filter(|turn| turn.status == Status::Failed);
        let failed = failed.ok_or_else(|| Failure::refused("no turn is paused or has failed"))?;
        self.start(self.swarm.resume(&*failed.run_id).into()).await
    }

    async fn rewind(&mut self) -> Result<TakenBack, Failure> {
        TakenBack::from(self.thread, &last_turn(self.thread).await?).await
    }
}

/// The next event of the work that is shown, or `None` at its end. With no work it never comes.
async fn next_event(under_way: &mut VecDeque<Handle>) -> Option<Event> {
    match under_way.front_mut() {
        Some(handle) => handle.next_event().await,
        None => std::future::pending().await,
    }
}
