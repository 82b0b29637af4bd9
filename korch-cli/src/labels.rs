//! `--label`, `--context` and `--thread`: whom a run is for, and which runs are meant.

use std::collections::BTreeMap;

use clap::builder::NonEmptyStringValueParser;
use korch::file::SwarmFile;
use korch::store::RunQuery;
use korch::{Launch, Swarm, Thread};
use serde_json::Value;

use crate::exit::Failure;
use crate::swarm::{self, FILE_LABEL, FILE_OBJECTIVE, MODEL_LABEL};

/// The labels that the command itself gives a run.
pub const RESERVED: [&str; 3] = [FILE_LABEL, MODEL_LABEL, FILE_OBJECTIVE.0];

pub type Label = (String, String);

/// The options of a command that begins runs.
#[derive(clap::Args)]
pub struct Labelling {
    /// Store a label, which later turns keep; an empty value takes it away; may be repeated
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = own_label)]
    labels: Vec<Label>,
    /// Store this as the context, which says whom the run is for; later turns keep it
    #[arg(long, value_name = "JSON", value_parser = korch::parse_json)]
    context: Option<Value>,
}

/// The labels and the context of a new run.
pub struct Labels {
    labels: BTreeMap<String, String>,
    context: Option<Value>,
}

impl Labelling {
    /// With the command's own labels. Those that do not apply are empty, so that none is inherited.
    pub fn with_own(
        &self,
        file: &SwarmFile,
        model: Option<&str>,
        has_objective_of_file: bool,
    ) -> Result<Labels, Failure> {
        let objective = has_objective_of_file.then(|| (FILE_OBJECTIVE.0, FILE_OBJECTIVE.1.into()));
        let cleared = RESERVED.into_iter().map(|name| (name, "".into()));
        let own = cleared.chain(swarm::labels(file, model)).chain(objective);
        let mut labels = by_name(&self.labels)?;
        labels.extend(own.map(|(name, value)| (name.to_owned(), value.into_owned())));
        Ok(Labels { labels, context: self.context.clone() })
    }
}

impl Labels {
    pub fn launch(&self, launch: Launch, after: Option<&str>) -> Launch {
        let labels = self.labels.iter().filter(|(_, value)| after.is_some() || !value.is_empty());
        let launch = labels.fold(launch, |launch, (name, value)| launch.label(name, value));
        after.into_iter().fold(self.context.iter().fold(launch, Launch::context), Launch::after)
    }

    pub fn thread(&self, swarm: &Swarm, id: &str) -> Thread {
        let thread = self.context.iter().fold(swarm.thread(id), Thread::context);
        self.labels.iter().fold(thread, |thread, (name, value)| thread.label(name, value))
    }
}

/// The options that pick runs. An empty value, as an unset shell variable gives, is refused.
#[derive(clap::Args)]
pub struct Filter {
    /// Only the runs of this thread
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    pub thread: Option<String>,
    /// Only the runs with this label; may be repeated, and all have to match
    #[arg(long = "label", value_name = "NAME=VALUE", value_parser = wanted_label)]
    labels: Vec<Label>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        self.thread.is_none() && self.labels.is_empty()
    }

    pub fn query(&self) -> Result<RunQuery, Failure> {
        let mut query = self.thread.iter().fold(RunQuery::default(), RunQuery::thread);
        query.labels = by_name(&self.labels)?;
        Ok(query)
    }
}

fn label(text: &str) -> Result<Label, String> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("a label is NAME=VALUE, such as user=ann")?;
    Ok((name.into(), value.into()))
}

fn own_label(text: &str) -> Result<Label, String> {
    match label(text)? {
        (name, _) if RESERVED.contains(&&*name) => {
            Err(format!("korch itself sets the label `{name}`: choose another name"))
        }
        label => Ok(label),
    }
}

pub fn wanted_label(text: &str) -> Result<Label, String> {
    Some(label(text)?).filter(|(_, value)| !value.is_empty()).ok_or("its value is empty".into())
}

pub fn by_name(labels: &[Label]) -> Result<BTreeMap<String, String>, Failure> {
    let mut by_name = BTreeMap::new();
    for (name, value) in labels {
        if by_name.insert(name.clone(), value.clone()).is_some_and(|other| other != *value) {
            return Err(Failure::refused(format_args!("the label `{name}` is given two values")));
        }
    }
    Ok(by_name)
}
