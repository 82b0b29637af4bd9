use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::str::FromStr;
use std::sync::Arc;

use foldhash::HashSet;
use korch_core::Message;
use serde::{Deserialize, Serialize};

use super::{Conversation, Entry, FORMAT, Log, Origin, Path, Record, Report, Shape};
use crate::Error;

const LARGEST_FILE: usize = 1 << 30;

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
        let recording = read_text(path).and_then(|text| text.parse());
        recording.map_err(|why| Error::invalid(format!("{}: {}", path.display(), why.message)))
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

fn read_text(path: &std::path::Path) -> Result<String, Error> {
    let check = |bytes| Error::check_size("the recording", bytes, LARGEST_FILE);
    let file = std::fs::File::open(path).map_err(Error::invalid)?;
    let stated = file.metadata().map_err(Error::invalid)?.len().try_into().unwrap_or(usize::MAX);
    check(stated)?;
    // A pipe states no size.
    let mut text = String::with_capacity(stated);
    check(file.take(LARGEST_FILE as u64 + 1).read_to_string(&mut text).map_err(Error::invalid)?)?;
    Ok(text)
}

impl FromStr for Recording {
    type Err = Error;

    /// Reads an export.
    fn from_str(text: &str) -> Result<Self, Error> {
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.trim().is_empty());
        let heading = lines.next().and_then(|(line, _)| serde_json::from_str::<Heading>(line).ok());
        let heading = heading.ok_or_else(|| {
            Error::invalid("this is not a korch recording: its first line lacks `korch_recording`")
        })?;
        if heading.korch_recording > FORMAT {
            let found = heading.korch_recording;
            let why = format!(
                "the recording has format {found}, and this korch reads up to {FORMAT}: upgrade korch"
            );
            return Err(Error::invalid(why));
        }
        let read = |(line, number): (&str, usize)| {
            serde_json::from_str(line).map_err(|why| {
                Error::invalid(format!("line {number} of the recording is damaged: {why}"))
            })
        };
        Self::new(heading.run_id, lines.map(read).collect::<Result<_, _>>()?)
    }
}
