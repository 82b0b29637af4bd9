//! Tells where and how a swarm departs from what was recorded.

use std::time::Duration;

use korch_core::{Content, ErrorCode};
use similar::TextDiff;

use super::Cx;
use super::step::Step;
use crate::Error;
use crate::journal::{Digest, Setup};

/// How much of a difference is shown, in bytes.
const LONGEST_DIFFERENCE: usize = 8000;

/// The lines that differ, with `-` before the recorded ones and `+` before the present ones.
pub(crate) fn difference(recorded: &str, now: &str) -> String {
    let mut config = TextDiff::configure();
    let lines = config.timeout(Duration::from_secs(1)).diff_lines(recorded, now);
    let mut shown =
        lines.unified_diff().missing_newline_hint(false).header("recorded", "now").to_string();
    shown.truncate(shown.floor_char_boundary(LONGEST_DIFFERENCE));
    shown
}

pub(super) fn show(content: &Content) -> String {
    let images = content
        .images
        .iter()
        .map(|image| format!("\n({} {})", image.media_type(), Digest::of(image)));
    std::iter::once(content.text.clone()).chain(images).collect()
}

impl Step {
    pub(super) fn diverged(&self, how: &str) -> Error {
        let code =
            if self.is_replayed() { ErrorCode::ReplayDiverged } else { ErrorCode::ResumeDiverged };
        let (agent, path) = (&self.site.member().id, &self.site.path);
        let within = if path.as_str() == &**agent { String::new() } else { format!(" of {path}") };
        self.site
            .frame
            .fail(Error::new(code, format!("agent `{agent}`, step {}{within}: {how}", self.number)))
    }

    pub(super) fn differs(&self, what: &str, recorded: &str, now: &str) -> Error {
        self.diverged(&format!(
            "the {what} differs from the recorded one:\n{}",
            difference(recorded, now)
        ))
    }
}

impl Cx {
    /// Checks that a request's instructions and tools are the recorded ones. The recorded list of
    /// tools stands in for the servers, as far as the mounts and the permissions are the same.
    pub(super) fn compare_setup(&mut self, step: &Step) -> Result<(), Error> {
        let header = self.header();
        let Some(recorded) = self.recorded_setup else { return Ok(()) };
        if self.compared_setups.replace((recorded, header.setup.digest))
            == Some((recorded, header.setup.digest))
        {
            return Ok(());
        }
        let found = self.site.run().journal.log().setup(recorded);
        let (setup, tools) = found
            .ok_or_else(|| step.diverged("the recording lacks this request's instructions"))?;
        let describe = |setup: &Setup| {
            format!(
                "agent: {}\ntools: {}\n{}",
                setup.agent,
                setup.mounts.join(", "),
                setup.instructions
            )
        };
        let (then, now) = (describe(&setup), describe(&header.setup));
        if then != now {
            return Err(step.differs("request", &then, &now));
        }
        for recorded in tools.iter() {
            if self.site.swarm().gate.hides(&recorded.name) {
                return Err(step.differs("list of tools", &recorded.name, ""));
            }
            let present = self.site.offer.tools.get(&recorded.name).map(|tool| &tool.spec);
            if let Some(present) = present.filter(|present| *present != recorded) {
                let [then, now] = [recorded, present]
                    .map(|spec| serde_json::to_string_pretty(spec).unwrap_or_default());
                return Err(step.differs("tool", &then, &now));
            }
        }
        Ok(())
    }

    /// Checks that a replayed agent that has its output has taken every recorded step.
    pub(super) fn check_all_replayed(&self, output_step: u32) -> Result<(), Error> {
        match self
            .past
            .front()
            .filter(|(_, record)| self.site.run().is_replay() && record.step != output_step)
        {
            Some((_, record)) => {
                let step = Step::new(self.site.clone(), record.step, Vec::new(), false);
                Err(step.diverged("the recording has this step, but the agent ends before it"))
            }
            None => Ok(()),
        }
    }
}
