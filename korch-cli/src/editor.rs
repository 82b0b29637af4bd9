//! The line that a person edits at the foot of a terminal, while text goes on appearing above it.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use rustyline::error::ReadlineError;
use rustyline::{
    Cmd, ConditionalEventHandler, DefaultEditor, Event, EventContext, EventHandler,
    ExternalPrinter, KeyCode, KeyEvent, Modifiers, RepeatCount,
};
use tokio::sync::mpsc;

pub const PROMPT: &str = "> ";
/// The lines that end the editor, as Ctrl-D does.
const FAREWELLS: [&str; 2] = ["/exit", "/quit"];
const ERASE_ROW_ABOVE: &str = "\x1b[A\x1b[2K";

/// Where text goes while an editor is open.
static PRINTER: Mutex<Option<Box<dyn ExternalPrinter + Send>>> = Mutex::new(None);
/// Whether the row above the line is one that [`print_draft`] may write again.
static HAS_DRAFT: Mutex<bool> = Mutex::new(false);

pub enum Input {
    /// `begun` is the time of its first key.
    Line {
        text: String,
        begun: Instant,
    },
    /// Ctrl-C.
    Stop,
    Leave,
}

/// Writes above the line, or with no editor open on standard error. The text has to be harmless.
pub fn print(text: &str) {
    *HAS_DRAFT.lock() = false;
    let is_printed = PRINTER.lock().as_mut().is_some_and(|it| it.print(text.into()).is_ok());
    if !is_printed {
        io::stderr().write_all(text.as_bytes()).ok();
    }
}

/// Whether the last row of the latest [`print_draft`] is still just above the line.
pub fn has_draft() -> bool {
    *HAS_DRAFT.lock()
}

/// As [`print`], for rows of which the last may yet grow. They can take the place of that one.
pub fn print_draft(rows: &str, replaces: bool) {
    print(&format!("{}{rows}", if replaces { ERASE_ROW_ABOVE } else { "" }));
    *HAS_DRAFT.lock() = true;
}

pub fn is_open() -> bool {
    PRINTER.lock().is_some()
}

pub struct Editor {
    lines: DefaultEditor,
    printer: Box<dyn ExternalPrinter + Send>,
}

impl Editor {
    /// Fails on a terminal that cannot be drawn on.
    pub fn new() -> Result<Self, ReadlineError> {
        let config = rustyline::Config::builder().auto_add_history(true).build();
        let mut lines = DefaultEditor::with_config(config)?;
        let printer = Box::new(lines.create_external_printer()?);
        Ok(Self { lines, printer })
    }

    /// Shows the line. `history` is what the Up key brings back.
    pub fn open(self, history: impl IntoIterator<Item = String>) -> io::Result<Keyboard> {
        let Self { mut lines, printer } = self;
        for line in history {
            lines.add_history_entry(line).ok();
        }
        let begun = Arc::new(Mutex::new(Instant::now()));
        lines.bind_sequence(Event::Any, EventHandler::Conditional(Box::new(Keys(begun.clone()))));
        let (sender, inputs) = mpsc::unbounded_channel();
        let keyboard = Keyboard {
            inputs,
            #[cfg(unix)]
            modes: rustix::termios::tcgetattr(io::stdin())?,
        };
        *PRINTER.lock() = Some(printer);
        std::thread::Builder::new().spawn(move || {
            loop {
                let input = match lines.readline(PROMPT) {
                    Ok(text) if FAREWELLS.contains(&text.trim()) => break,
                    Ok(text) => Input::Line { text, begun: *begun.lock() },
                    Err(ReadlineError::Interrupted) => Input::Stop,
                    Err(_) => break,
                };
                if sender.send(input).is_err() {
                    break;
                }
            }
        })?;
        Ok(keyboard)
    }
}

/// Notes when a line is begun, and which keys may move the rows above it.
struct Keys(Arc<Mutex<Instant>>);

impl ConditionalEventHandler for Keys {
    fn handle(&self, event: &Event, _: RepeatCount, _: bool, line: &EventContext) -> Option<Cmd> {
        if line.line().is_empty() {
            *self.0.lock() = Instant::now();
        }
        if let Some(KeyEvent(key, modifiers)) = event.get(0)
            && (*key == KeyCode::Enter || modifiers.contains(Modifiers::CTRL))
        {
            *HAS_DRAFT.lock() = false;
        }
        None
    }
}

/// What the person enters in an open [`Editor`]. Dropping it gives the terminal back.
pub struct Keyboard {
    inputs: mpsc::UnboundedReceiver<Input>,
    #[cfg(unix)]
    modes: rustix::termios::Termios,
}

impl Keyboard {
    /// It is safe to cancel in `select!`.
    pub async fn next(&mut self) -> Input {
        self.inputs.recv().await.unwrap_or(Input::Leave)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        PRINTER.lock().take();
        // A read cannot be called off, so after a signal the editor cannot tidy up by itself.
        #[cfg(unix)]
        if !self.inputs.is_closed() {
            const END_BRACKETED_PASTE: &str = "\x1b[?2004l";
            let now = rustix::termios::OptionalActions::Now;
            rustix::termios::tcsetattr(io::stdin(), now, &self.modes).ok();
            print(&format!("{END_BRACKETED_PASTE}\n"));
        }
    }
}
