//! All that the command writes. Text cannot steer a terminal, and a closed pipe is no error.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use korch::{Secrets, visible};
use parking_lot::{Mutex, RwLock};
use serde::Serialize;

use crate::exit::Failure;

static SECRETS: RwLock<Vec<Secrets>> = RwLock::new(Vec::new());
static STDERR: Mutex<Stderr> = Mutex::new(Stderr::Plain);

/// What else is going on where a note is about to be written.
enum Stderr {
    Plain,
    /// The last line is a status that keeps changing.
    Spinning(ProgressBar),
    /// A person is being asked, so these notes wait.
    Held(String),
}

/// Masks these secrets on standard error from now on.
pub fn mask(secrets: Secrets) {
    SECRETS.write().push(secrets);
}

/// The text with no known secret in it.
pub fn masked(text: impl Display) -> String {
    let mut text = text.to_string();
    for secrets in SECRETS.read().iter() {
        secrets.mask_string(&mut text);
    }
    text
}

/// Writes a line on standard error.
pub fn note(text: impl Display) {
    let line = masked(text) + "\n";
    match &mut *STDERR.lock() {
        Stderr::Plain => write_aside(&line),
        Stderr::Spinning(spinner) => spinner.suspend(|| write_aside(&line)),
        Stderr::Held(notes) => notes.push_str(&line),
    }
}

fn write_aside(text: &str) {
    crate::editor::print(&visible(text));
}

/// Shows what is going on in a terminal's last line, or with `None` clears that.
pub fn status(text: Option<&str>) {
    let mut stderr = STDERR.lock();
    match (&*stderr, text.map(|text| visible(&brief(text, 300)).into_owned())) {
        (Stderr::Spinning(spinner), Some(text)) => spinner.set_message(text),
        (Stderr::Spinning(spinner), None) => {
            spinner.finish_and_clear();
            *stderr = Stderr::Plain;
        }
        (Stderr::Plain, Some(text)) => {
            let style = ProgressStyle::with_template("{spinner} {wide_msg}");
            let spinner =
                style.into_iter().fold(ProgressBar::new_spinner(), ProgressBar::with_style);
            spinner.enable_steady_tick(Duration::from_millis(120));
            *stderr = Stderr::Spinning(spinner.with_message(text));
        }
        _ => {}
    }
}

/// While this lives, standard error belongs to a prompt, and nothing can scroll it out of sight.
pub struct Dialogue(());

impl Dialogue {
    pub fn begin() -> Self {
        let mut stderr = STDERR.lock();
        if let Stderr::Spinning(spinner) = &*stderr {
            spinner.finish_and_clear();
        }
        *stderr = Stderr::Held(String::new());
        Self(())
    }

    pub fn say(&self, text: impl Display) {
        write_aside(&masked(text));
    }

    /// Says what is to be typed next. An open editor has its own prompt, on its own line.
    pub fn ask(&self, question: &str) {
        match (crate::editor::is_open(), question.strip_suffix(crate::editor::PROMPT)) {
            (false, _) => self.say(question),
            (true, Some(lines)) => self.say(lines),
            (true, None) => self.say(format_args!("{question}\n")),
        }
    }
}

impl Drop for Dialogue {
    fn drop(&mut self) {
        let mut stderr = STDERR.lock();
        if let Stderr::Held(notes) = std::mem::replace(&mut *stderr, Stderr::Plain) {
            write_aside(&format!("\n{notes}"));
        }
    }
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Writes a line for a person on standard output.
pub fn line(text: impl Display) -> Result<(), Failure> {
    write(&visible(&format!("{text}\n")))
}

/// Writes a run's product on standard output: byte for byte, unless that is a terminal.
pub fn product(text: &str) -> Result<(), Failure> {
    let text = if text.ends_with('\n') { Cow::Borrowed(text) } else { format!("{text}\n").into() };
    if io::stdout().is_terminal() { write(&visible(&text)) } else { write(&text) }
}

/// Writes a value as JSON on standard output.
pub fn json(value: &impl Serialize) -> Result<(), Failure> {
    write(&visible_json(&(serde_json::to_string_pretty(value).map_err(Failure::failed)? + "\n")))
}

/// Writes a value as one line of JSON on standard output.
pub fn json_line(value: &impl Serialize) -> Result<(), Failure> {
    write(&visible_json(&(serde_json::to_string(value).map_err(Failure::failed)? + "\n")))
}

/// Passes JSON Lines on to standard output as each line is complete.
#[derive(Default)]
pub struct JsonLines {
    unwritten: Vec<u8>,
}

impl Write for JsonLines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let end = bytes.iter().rposition(|byte| *byte == b'\n').map(|at| at + 1);
        self.unwritten.extend(&bytes[..end.unwrap_or(bytes.len())]);
        if end.is_some() {
            write_stdout(&visible_json(
                str::from_utf8(&self.unwritten).map_err(io::Error::other)?,
            ))?;
            self.unwritten.clear();
        }
        Ok(end.unwrap_or(bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// JSON with the hidden characters that it allows in strings as escapes: the same value.
pub fn visible_json(json: &str) -> Cow<'_, str> {
    if let Cow::Borrowed(json) = visible(json) {
        return json.into();
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if let Cow::Borrowed(_) = visible(c.encode_utf8(&mut [0; 4])) {
            escaped.push(c);
        } else {
            c.encode_utf16(&mut [0; 2])
                .iter()
                .for_each(|unit| _ = write!(escaped, "\\u{unit:04x}"));
        }
    }
    escaped.into()
}

fn write(text: &str) -> Result<(), Failure> {
    write_stdout(text)
        .map_err(|error| Failure::failed(format_args!("cannot write to standard output: {error}")))
}

fn write_stdout(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// The beginning of a text, on one line of at most about so many characters.
pub fn brief(text: &str, width: usize) -> String {
    let mut chars = text.trim().chars().map(|c| if c.is_whitespace() { ' ' } else { c });
    let beginning: String = chars.by_ref().take(width).collect();
    beginning + chars.next().map_or("", |_| "…")
}

/// A name with its line breaks as escapes, so that it cannot pass for the command's own lines.
pub fn one_line(name: &str) -> String {
    name.replace('\n', "\\n")
}

/// The text with each line indented, so that none can pass for the command's own.
pub fn indented(text: &str) -> String {
    format!("    {}", text.replace('\n', "\n    "))
}

/// A word as a shell takes it.
pub fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or(word.into())
}

/// This program, as the person has called it.
pub fn program() -> String {
    let called = std::env::args_os().next().unwrap_or_else(|| "korch".into());
    quoted(&called.to_string_lossy()).into_owned()
}
