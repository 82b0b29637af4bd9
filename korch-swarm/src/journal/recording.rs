use std::collections::BTreeMap;
use std::io::{self, BufRead, Read, Write};
use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashSet;
use korch_core::Message;
use serde::{Deserialize, Serialize};

use super::{Conversation, Entry, FORMAT, Log, Origin, Path, Record, Report, Shape};
use crate::Error;

const LARGEST_FILE: usize = 1 << 30;
/// So much of a line is enough to tell that it is no heading or record.
const GLANCE: u64 = 64 << 10;

/// A run's whole journal. It can be read, written as JSON Lines, and replayed.
#[derive(Clone, Debug, PartialEq)]
pub struct Recording {
    run_id: String,
    origin: Arc<Origin>,
    pub(crate) records: Vec<Record>,
}

/// The first line of an export.
#[derive(Serialize, Deserialize)]
struct Heading {
    korch_recording: u32,
    #[serde(default)]
    run_id: String,
}

impl Recording {
    /// A recording of these records.
    ///
    /// # Errors
    /// `INVALID` unless the first one is [`Entry::Created`].
    pub fn new(run_id: impl Into<String>, records: Vec<Record>) -> Result<Self, Error> {
        let run_id = run_id.into();
        match records.first().map(|record| &record.entry) {
            Some(Entry::Created(origin)) => Ok(Self::with_origin(run_id, origin.clone(), records)),
            _ => Err(Error::invalid(format!("the journal of run {run_id} lacks its beginning"))),
        }
    }

    pub(crate) fn with_origin(run_id: String, origin: Arc<Origin>, records: Vec<Record>) -> Self {
        Self { run_id, origin, records }
    }

    pub(crate) fn into_parts(self) -> (String, Arc<Origin>, Vec<Record>) {
        (self.run_id, self.origin, self.records)
    }

    /// Reads an export from a file.
    ///
    /// # Errors
    /// `INVALID`, naming the file, if it cannot be read, is damaged, is over 1 GiB, or is of a
    /// newer format.
    pub fn from_file(path: impl AsRef<std::path::Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        read_file(path)
            .map_err(|why| Error::invalid(format!("{}: {}", path.display(), why.message)))
    }

    /// Writes the run as JSON Lines: a heading with the format's version, then a record a line.
    ///
    /// # Errors
    /// Those of the writer.
    pub fn export(&self, writer: impl Write) -> io::Result<()> {
        let mut writer = io::BufWriter::new(writer);
        serde_json::to_writer(
            &mut writer,
            &Heading { korch_recording: FORMAT, run_id: self.run_id.clone() },
        )?;
        for record in &self.records {
            writer.write_all(b"\n")?;
            serde_json::to_writer(&mut writer, record)?;
        }
        writer.write_all(b"\n")?;
        writer.flush()
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run_id
    }

    /// The run's objective, and what it came from.
    pub fn origin(&self) -> &Arc<Origin> {
        &self.origin
    }

    /// Every record, in the order written.
    pub fn records(&self) -> &[Record] {
        &self.records
    }

    /// The report. A run that was still going counts as interrupted.
    pub fn report(&self) -> Report {
        Report::read(&self.run_id, &self.records, false)
    }

    /// The swarm's agents and edges when the run was last driven.
    pub fn shape(&self) -> Option<&Arc<Shape>> {
        self.records.iter().rev().find_map(|record| match &record.entry {
            Entry::Opened { shape, .. } => shape.as_ref(),
            _ => None,
        })
    }

    /// An agent's conversation over all its rounds, as its model last saw it. For an item or a
    /// delegation, give its [`Path`], such as `each[3]`.
    pub fn transcript(&self, agent: &str) -> Vec<Message> {
        let mut conversation = Conversation::default();
        Log::new(self.records.clone()).extend(&mut conversation, &Path::default(), agent, u32::MAX);
        conversation.messages().to_vec()
    }

    /// The agents that a schedule has started, and the nested swarms that were delegated to.
    pub(crate) fn started_agents(&self) -> HashSet<&str> {
        let agents = self.shape().into_iter().flat_map(|shape| &shape.agents);
        let swarms: HashSet<_> =
            agents.filter(|agent| agent.swarm.is_some()).map(|agent| &agent.id).collect();
        let called = self.records.iter().filter_map(|record| match &record.entry {
            Entry::Began(agent) if swarms.contains(agent) => Some(&**agent),
            _ => None,
        });
        let began = |record: &&Record| matches!(record.entry, Entry::Began(_) | Entry::Ended(_));
        self.records
            .iter()
            .filter(began)
            .map(|record| record.path.root_agent())
            .chain(called)
            .collect()
    }

    /// The conversations that a chain of runs, oldest first, leaves to a follow-up.
    pub(crate) fn bequest(chain: impl IntoIterator<Item = Vec<Record>>) -> Vec<Record> {
        let mut conversations: BTreeMap<String, Conversation> = BTreeMap::new();
        for records in chain {
            let rounds = records.iter().filter(|record| record.path.is_round());
            let agents: HashSet<String> =
                rounds.map(|record| record.path.root_agent().into()).collect();
            let mut log = Log::new(records);
            for agent in agents {
                let conversation = conversations.entry(agent.clone()).or_default();
                log.extend(conversation, &Path::default(), &agent, u32::MAX);
                conversation.close();
            }
        }
        conversations.retain(|_, conversation| !conversation.messages().is_empty());
        let inherit = |(agent, conversation): (String, Conversation)| Record {
            at: 0,
            ..Record::new(agent.into(), 0, Entry::Inherited(conversation.messages().clone()))
        };
        conversations.into_iter().map(inherit).collect()
    }
}

fn read_file(path: &std::path::Path) -> Result<Recording, Error> {
    let file = std::fs::File::open(path).map_err(Error::invalid)?;
    let stated = file.metadata().map_err(Error::invalid)?.len().try_into().unwrap_or(usize::MAX);
    Error::check_size("the recording", stated, LARGEST_FILE)?;
    read(io::BufReader::new(file), LARGEST_FILE)
}

/// A pipe states no size and may have no end, so each line is judged as it comes.
fn read(source: impl BufRead, largest: usize) -> Result<Recording, Error> {
    let (mut source, mut line) = (source.take(largest as u64 + 1), Vec::new());
    let (mut run_id, mut records, mut bytes) = (None, Vec::new(), 0);
    for number in 1_u64.. {
        line.clear();
        source.by_ref().take(GLANCE).read_until(b'\n', &mut line).map_err(Error::invalid)?;
        let may_go_on = || match serde_json::from_slice::<Record>(&line) {
            Ok(_) => true,
            Err(why) => why.is_eof(),
        };
        if run_id.is_some() && !line.ends_with(b"\n") && may_go_on() {
            source.read_until(b'\n', &mut line).map_err(Error::invalid)?;
        }
        bytes += line.len();
        Error::check_size("the recording", bytes, largest)?;
        let is_blank = line.trim_ascii().is_empty();
        if run_id.is_none() {
            let heading = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if !heading.is_empty() || line.is_empty() || bytes as u64 > GLANCE {
                run_id = Some(read_heading(heading)?);
            }
        } else if line.is_empty() {
            break;
        } else if !is_blank {
            records.push(serde_json::from_slice(line.trim_ascii_end()).map_err(|why| {
                Error::invalid(format!("line {number} of the recording is damaged: {why}"))
            })?);
        }
    }
    Recording::new(run_id.unwrap_or_default(), records)
}

/// The run's id.
fn read_heading(line: &[u8]) -> Result<String, Error> {
    let Heading { korch_recording: found, run_id } =
        serde_json::from_slice(line).map_err(|why| {
            // Windows PowerShell's `>` writes an export as UTF-16.
            Error::invalid(match str::from_utf8(line) {
                Err(why) if why.error_len().is_some() => "it is not UTF-8 text; save it as UTF-8".into(),
                _ => format!("this is not a korch recording: its first line is no heading with `korch_recording`: {why}"),
            })
        })?;
    if found > FORMAT {
        return Err(Error::invalid(format!(
            "the recording has format {found}, and this korch reads up to {FORMAT}: upgrade korch"
        )));
    }
    Ok(run_id)
}

impl FromStr for Recording {
    type Err = Error;

    /// Reads an export.
    fn from_str(text: &str) -> Result<Self, Error> {
        read(text.as_bytes(), LARGEST_FILE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADING: &str = "{\"korch_recording\":1}\n";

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
            let (why, read) = refusal(start, byte, LARGEST_FILE);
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
            let why = read(bytes, LARGEST_FILE).unwrap_err().message;
            assert!(why.contains(cause), "{why}");
        }
    }

    #[test]
    fn a_long_record_is_read_whole_wherever_the_glance_ends() {
        let created = r#"{"at":1,"step":0,"entry":{"created":{"objective":{"text":"é\n\ud83d\ude00"},"nonce":"fefaa5589169d604"}}}"#;
        let ended =
            r#"{"at":2,"path":"a","step":1,"entry":{"ended":{"output":[-1.5e-7,true,null]}}}"#;
        let padded = |spaces| {
            let pad = " ".repeat(spaces);
            format!("{HEADING}{pad}{created}\r\n{pad}{ended}").parse::<Recording>().unwrap()
        };
        let glance = usize::try_from(GLANCE).unwrap();
        for seen in 0..=created.len() + 2 {
            assert_eq!(padded(glance - seen), padded(0), "{seen}");
        }
    }

    #[test]
    fn an_endless_pipe_that_could_be_a_recording_meets_the_limit() {
        for (start, byte) in [(HEADING, b'\n'), (&format!("{HEADING}{{\"path\":\""), b'x')] {
            assert!(refusal(start, byte, 1 << 20).0.contains("limit of 1 MiB"));
        }
    }
}
