//! The tool that copies a file: its arguments, and which way the file goes.

mod copy;
mod local;
mod parts;
mod place;

use korch_core::CallContext;
use korch_core::places::expand_home;
use place::Place;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Scout;
use crate::fault::{Kind, Result, refuse};
use crate::look::given;
use crate::target::{Target, check_path};

/// Copy one file over SFTP: between this machine and a host (`beam` and `target`), or from host to
/// host (`beam_source` and `beam_target`). A file that exists is replaced only with `overwrite`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Beam {
    /// The remote file, as "host:/path".
    target: Option<String>,
    /// The local file. It is uploaded if only it exists, and downloaded if only the target does.
    beam: Option<String>,
    /// Which way `beam` goes; needed when both files exist.
    direction: Option<Direction>,
    /// The file to copy from host to host, as "host:/path".
    beam_source: Option<String>,
    /// Where `beam_source` goes, as "host:/path".
    beam_target: Option<String>,
    /// Replace the file at the destination.
    overwrite: Option<bool>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Direction {
    Upload,
    Download,
}

impl Scout {
    pub(crate) async fn transfer(&self, beam: Beam, cx: CallContext) -> Result<String> {
        let (verb, source, destination) = self.route(&beam).await?;
        match source.stat {
            None => return Err(Kind::NotFound.because(format!("Path not found: {source}"))),
            Some(stat) if !stat.is_file => {
                return refuse(format!("{source} is not a regular file"));
            }
            Some(_) => {}
        }
        let destination = self.file_within(destination, &source).await?;
        match destination.stat {
            Some(stat) if !stat.is_file => {
                return refuse(format!("{destination} exists, and is not a regular file"));
            }
            Some(_) if beam.overwrite != Some(true) => {
                return refuse(format!("{destination} exists; give overwrite: true to replace it"));
            }
            _ => {}
        }
        // A task of its own can remove its unfinished file after the call has been dropped.
        let (pool, stop) = (self.pool.clone(), self.closing.child_token());
        let _stop_with_the_call = stop.clone().drop_guard();
        let task = self.transfers.spawn(async move {
            let bytes = copy::copy(&source, &destination, &pool, &cx, &stop).await?;
            Ok(format!("✓ {verb} {source} → {destination}\n  Size: {bytes} bytes"))
        });
        task.await?
    }

    async fn route(&self, beam: &Beam) -> Result<(&'static str, Place, Place)> {
        let ends = [&beam.beam, &beam.target, &beam.beam_source, &beam.beam_target];
        let (here, there) = match ends.map(given) {
            [Some(path), Some(target), None, None] => {
                check_path(path)?;
                (self.local(&expand_home(path)).await?, self.remote(target.parse()?).await?)
            }
            [None, None, Some(source), Some(target)] if beam.direction.is_none() => {
                let (source, target): (Target, Target) = (source.parse()?, target.parse()?);
                let (source, target) = tokio::try_join!(self.remote(source), self.remote(target))?;
                return Ok(("Transferred", source, target));
            }
            _ => {
                return refuse(
                    "give either `beam` and `target` (and perhaps `direction`), \
                     or `beam_source` and `beam_target`",
                );
            }
        };
        let direction = match (beam.direction, here.holds_a_file(), there.holds_a_file()) {
            (Some(direction), ..) => direction,
            (None, true, false) => Direction::Upload,
            (None, false, true) => Direction::Download,
            (None, true, true) => {
                return refuse(format!(
                    "both {here} and {there} exist; give direction (upload or download) and \
                     overwrite: true"
                ));
            }
            (None, false, false) => {
                return Err(Kind::NotFound.because(format!("neither {here} nor {there} is a file")));
            }
        };
        Ok(match direction {
            Direction::Upload => ("Uploaded", here, there),
            Direction::Download => ("Downloaded", there, here),
        })
    }
}
