//! A run as JSON Lines: a heading with the format's version, then a record a line.

use std::io::{self, BufRead, Read, Write};
use std::str::FromStr;

use korch_core::{Error, RunId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::record::Record;
use crate::recording::Recording;
use crate::{FORMAT, format1};

const MAX_FILE_BYTES: usize = 1 << 30;
/// So much of a line is enough to tell that it is no heading or record.
const PEEK_BYTES: u64 = 64 << 10;

#[derive(Serialize, Deserialize)]
struct Heading {
    korch_recording: u32,
    #[serde(default)]
    run_id: RunId,
}

/// Writes an export piece by piece.
pub(crate) struct Exporter<W: Write>(io::BufWriter<W>);

impl<W: Write> Exporter<W> {
    pub fn new(writer: W, run_id: RunId) -> io::Result<Self> {
        let mut exporter = Self(io::BufWriter::new(writer));
        exporter.line(&Heading { korch_recording: FORMAT, run_id })?;
        Ok(exporter)
    }

    pub fn write(&mut self, records: &[Record]) -> io::Result<()> {
        records.iter().try_for_each(|record| self.line(record))?;
        self.0.flush()
    }

    fn line(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.0, value)?;
        self.0.write_all(b"\n")
    }
}

impl Recording {
    /// Reads an export from a file, in this format or an earlier one.
    ///
    /// # Errors
    /// `INVALID`, naming the file, if it cannot be read, is damaged, is over 1 GiB, or is of a
    /// newer format.
    pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        read_file(path).map_err(|mut error| {
            error.message = format!("{}: {}", path.display(), error.message);
            error
        })
    }

    /// Writes the run as JSON Lines: a heading with the format's version, then a record a line.
    ///
    /// # Errors
    /// Those of the writer.
    pub fn export(&self, writer: impl Write) -> io::Result<()> {
        Exporter::new(writer, self.run_id().clone())?.write(self.records())
    }

    /// Replaces a file with the export, whole or not at all.
    ///
    /// # Errors
    /// `INVALID`, naming the file.
    pub fn replace_file(&self, path: impl AsRef<std::path::Path>) -> Result<(), Error> {
        let replace = || {
            let path = std::fs::canonicalize(&path)?;
            let draft = path.with_added_extension(Digest::random().to_string());
            let file = std::fs::File::create_new(&draft)?;
            let permitted =
                std::fs::metadata(&path).and_then(|it| file.set_permissions(it.permissions()));
            let written =
                permitted.and_then(|()| self.export(&file)).and_then(|()| file.sync_all());
            written
                .and_then(|()| std::fs::rename(&draft, path))
                .inspect_err(|_| drop(std::fs::remove_file(&draft)))
        };
        replace().map_err(|why| Error::invalid(format!("{}: {why}", path.as_ref().display())))
    }
}

impl FromStr for Recording {
    type Err = Error;

    /// Reads an export.
    fn from_str(text: &str) -> Result<Self, Error> {
        read(text.as_bytes(), MAX_FILE_BYTES)
    }
}

fn unreadable(error: io::Error) -> Error {
    Error::invalid(&error).with_source(error)
}

fn read_file(path: &std::path::Path) -> Result<Recording, Error> {
    let file = std::fs::File::open(path).map_err(unreadable)?;
    let stated = file.metadata().map_err(unreadable)?.len().try_into().unwrap_or(usize::MAX);
    Error::check_size("the recording", stated, MAX_FILE_BYTES)?;
    read(io::BufReader::new(file), MAX_FILE_BYTES)
}

fn read(source: impl BufRead, max_bytes: usize) -> Result<Recording, Error> {
    let source = source.take(max_bytes as u64 + 1);
    let mut lines = Lines { source, max_bytes, line: Vec::new(), number: 0, bytes: 0 };
    let Heading { korch_recording: format, run_id } = lines.heading()?;
    let records = match format {
        FORMAT => lines.records()?,
        ..FORMAT => format1::upgrade(lines.records()?).into_iter().map(|it| it.record).collect(),
        _ => {
            return Err(Error::invalid(format!(
                "the recording has format {format}, and this korch reads up to {FORMAT}: upgrade korch"
            )));
        }
    };
    Recording::new(run_id, records)
}

/// A pipe states no size and may have no end, so each line is judged as it comes.
struct Lines<R> {
    source: R,
    max_bytes: usize,
    line: Vec<u8>,
    number: u64,
    bytes: usize,
}

impl<R: BufRead> Lines<R> {
    /// Reads the next line, and all of a long one only if its start `may_go_on`. False at the end.
    fn advance(&mut self, may_go_on: impl Fn(&[u8]) -> bool) -> Result<bool, Error> {
        self.line.clear();
        self.number += 1;
        let mut start = self.source.by_ref().take(PEEK_BYTES);
        start.read_until(b'\n', &mut self.line).map_err(unreadable)?;
        if !self.line.ends_with(b"\n") && may_go_on(&self.line) {
            self.source.read_until(b'\n', &mut self.line).map_err(unreadable)?;
        }
        self.bytes += self.line.len();
        Error::check_size("the recording", self.bytes, self.max_bytes)?;
        Ok(!self.line.is_empty())
    }

    fn heading(&mut self) -> Result<Heading, Error> {
        let line = loop {
            let has_more = self.advance(|_| false)?;
            let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line);
            if !line.trim_ascii().is_empty() || !has_more || self.bytes as u64 > PEEK_BYTES {
                break line.trim_ascii();
            }
        };
        serde_json::from_slice(line).map_err(|why| {
            // Windows PowerShell's `>` writes an export as UTF-16.
            let message = match str::from_utf8(line) {
                Err(why) if why.error_len().is_some() => "it is not UTF-8 text; save it as UTF-8".into(),
                _ => format!("this is not a korch recording: its first line is no heading with `korch_recording`: {why}"),
            };
            Error::invalid(message).with_source(why)
        })
    }

    fn records<T: DeserializeOwned>(&mut self) -> Result<Vec<T>, Error> {
        let may_go_on = |start: &[u8]| {
            serde_json::from_slice::<T>(start).map_or_else(|why| why.is_eof(), |_| true)
        };
        let mut records = Vec::new();
        while self.advance(may_go_on)? {
            let line = self.line.trim_ascii_end();
            if !line.is_empty() {
                records.push(serde_json::from_slice(line).map_err(|why| {
                    let message =
                        format!("line {} of the recording is damaged: {why}", self.number);
                    Error::invalid(message).with_source(why)
                })?);
            }
        }
        Ok(records)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADING: &str = "{\"korch_recording\":2}\n";

    /// Why a pipe that goes on with one byte for ever is refused, and how much of it was read.
    fn refusal(start: &str, byte: u8, largest: usize) -> (String, u64) {
        let mut pipe = start.as_bytes().chain(io::repeat(byte)).take(u64::MAX);
        let error = read(io::BufReader::new(&mut pipe), largest).unwrap_err();
        assert_eq!(error.code, korch_core::ErrorCode::Invalid);
        (error.message, u64::MAX - pipe.limit())
    }

    #[test]
    fn an_endless_pipe_is_refused_at_its_first_wrong_line_long_before_the_limit() {
        for (start, byte, expected) in [
            ("", 0, "not a korch recording"),
            ("", b'\n', "not a korch recording"),
            ("", b' ', "not a korch recording"),
            ("{\"run_id\":\"", b'x', "not a korch recording"),
            (HEADING, 0, "line 2"),
            (&format!("\u{feff}\n{HEADING}\r\ny\n"), b'\n', "line 4"),
        ] {
            let (why, read) = refusal(start, byte, MAX_FILE_BYTES);
            assert!(why.contains(expected) && read < 1 << 20, "{why}, after {read} bytes");
        }
    }

    #[test]
    fn a_heading_that_cannot_be_read_is_refused_with_the_cause() {
        let utf16 = format!("\u{feff}{HEADING}");
        let utf16: Vec<_> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for (bytes, cause) in [
            (&*utf16, "not UTF-8"),
            (b"{\"korch_recording\":\"1\"}\n", "invalid type: string"),
            (b"{\"run_id\":\"r\"}\n", "missing field `korch_recording`"),
        ] {
            let why = read(bytes, MAX_FILE_BYTES).unwrap_err().message;
            assert!(why.contains(cause), "{why}");
        }
    }

    #[test]
    fn a_long_record_is_read_whole_wherever_the_peek_ends() {
        let created = r#"{"at":1,"entry":{"run":{"created":{"objective":{"text":"é\n\ud83d\ude00"},"nonce":"fefaa5589169d604"}}}}"#;
        let ended = r#"{"at":2,"entry":{"agent":["a",{"ended":{"output":[-1.5e-7,true,null]}}]}}"#;
        let padded = |spaces| {
            let pad = " ".repeat(spaces);
            format!("{HEADING}{pad}{created}\r\n{pad}{ended}").parse::<Recording>().unwrap()
        };
        let peek = usize::try_from(PEEK_BYTES).unwrap();
        for seen in 0..=created.len() + 2 {
            assert_eq!(padded(peek - seen), padded(0), "{seen}");
        }
    }

    #[test]
    fn an_endless_pipe_that_could_be_a_recording_meets_the_limit() {
        for (start, byte) in
            [(HEADING, b'\n'), (&format!("{HEADING}{{\"entry\":{{\"agent\":[\""), b'x')]
        {
            assert!(refusal(start, byte, 1 << 20).0.contains("limit of 1 MiB"));
        }
    }
}
