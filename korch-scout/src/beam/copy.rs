//! The copy itself: under a hidden name beside the destination, which it takes only when whole.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::path::Path;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use korch_core::{CallContext, Progress};
use openssh_sftp_client::metadata::MetaDataBuilder;
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use super::local::failure;
use super::parts;
use super::place::{Location, Place, Stat};
use crate::fault::{Kind, Result};
use crate::ssh::{CHUNK, Chunks, Connection, IN_FLIGHT, Lease, Pool, at_offset};
use crate::target::Target;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

/// What the new file is to be like.
#[derive(Clone, Copy)]
struct NewFile {
    replaces: bool,
    /// The old file's mode; for a new file the source's, which the umask then narrows.
    mode: u32,
    owner: Option<(u32, u32)>,
}

/// Returns the number of bytes.
pub(super) async fn copy(
    source: &Place,
    destination: &Place,
    pool: &Pool,
    cx: &CallContext,
    stop: &CancellationToken,
) -> Result<u64> {
    let (size, mode) = source.stat.map_or((0, 0o600), |stat| (stat.size, stat.mode));
    let new = NewFile {
        replaces: destination.stat.is_some(),
        mode: destination.stat.map_or(mode, |old| old.mode),
        owner: destination.stat.and_then(|old| old.owner),
    };
    let chunks = watched(read(source).await?, size, cx, stop);
    match &destination.location {
        Location::Local(path) => write_local(chunks, path, new).await,
        Location::Remote(host, target) => write_remote(chunks, host, target, new, pool).await,
    }
}

async fn read(source: &Place) -> Result<Chunks<'_>> {
    match &source.location {
        Location::Remote(host, target) => {
            host.chunks(target, &host.stat(target).await?, 0..u64::MAX).await
        }
        Location::Local(path) => {
            let file = tokio::fs::File::open(path).await.map_err(|error| failure(path, error))?;
            Ok(ReaderStream::with_capacity(file, CHUNK)
                .map_err(|error| failure(path, error))
                .boxed())
        }
    }
}

/// Reports progress, and ends in an error if the transfer is stopped or the file falls short.
fn watched<'a>(
    chunks: Chunks<'a>,
    size: u64,
    cx: &'a CallContext,
    stop: &'a CancellationToken,
) -> Chunks<'a> {
    let step = move |(mut chunks, mut done, mut told): (Chunks<'a>, u64, Instant)| async move {
        let stopped = || Kind::Failed.because("the transfer was stopped");
        let Some(chunk) =
            stop.run_until_cancelled(chunks.try_next()).await.ok_or_else(stopped)??
        else {
            let short = format!("the source shrank from {size} to {done} bytes while it was read");
            return if done < size { Err(Kind::Failed.because(short)) } else { Ok(None) };
        };
        done += chunk.len() as u64;
        if told.elapsed() >= PROGRESS_EVERY {
            told = Instant::now();
            let total = Some(size.max(done) as f64);
            cx.progress(Progress { done: done as f64, total, message: None });
        }
        Ok(Some((chunk, (chunks, done, told))))
    };
    stream::try_unfold((chunks, 0, Instant::now()), step).boxed()
}

async fn write_local(mut chunks: Chunks<'_>, path: &Path, new: NewFile) -> Result<u64> {
    let failed = |error| failure(path, error);
    let (folder, name) = (path.parent().unwrap_or(path), parts::unique_name(path));
    let (mut part, mode) = (tempfile::Builder::new(), Permissions::from_mode(new.mode));
    let part = part.prefix(&name).rand_bytes(0).permissions(mode.clone()).tempfile_in(folder);
    let (file, part) = part.map_err(|error| failure(folder, error.kind().into()))?.into_parts();
    if let Some((user, group)) = new.owner {
        // Not every user may give a file away, and not every file system has modes.
        let _ = fchown(&file, Some(user), Some(group));
        let _ = file.set_permissions(mode);
    }
    let (mut file, mut written) = (tokio::fs::File::from_std(file), 0);
    while let Some(chunk) = chunks.try_next().await? {
        file.write_all(&chunk).await.map_err(failed)?;
        written += chunk.len() as u64;
    }
    file.flush().await.map_err(failed)?;
    let name = path.to_owned();
    let publish = move || match new.replaces {
        true => part.persist(name),
        false => part.persist_noclobber(name),
    };
    tokio::task::spawn_blocking(publish).await?.map_err(|refusal| failed(refusal.error))?;
    parts::sweep_local(path).await;
    Ok(written)
}

async fn write_remote(
    chunks: Chunks<'_>,
    host: &Connection,
    target: &Target,
    new: NewFile,
    pool: &Pool,
) -> Result<u64> {
    let mut fs = host.sftp.fs();
    // A link stays a link, and the file behind it is replaced.
    let path = match new.replaces {
        true => host.about(target, fs.canonicalize(&target.path)).await?,
        false => target.path.clone().into(),
    };
    let is_mended = |path: &str| path.contains(char::REPLACEMENT_CHARACTER);
    if is_mended(&path.to_string_lossy()) && !is_mended(&target.path) {
        return Err(Kind::Failed.because(format!("{target} leads to a name that is not UTF-8")));
    }
    // A file cannot be made private as it is created, but a folder can.
    let make = async |folder: &Path| {
        let mut fs = host.sftp.fs();
        host.about(target, fs.dir_builder().permissions(0o700.into()).create(folder)).await
    };
    let mut folder = path.with_file_name(parts::usual_name(&path));
    // The usual name is taken only after a broken transfer, which spares the others a listing.
    let has_leftovers = make(&folder).await.is_err();
    let mut made = Ok(());
    if has_leftovers {
        folder = path.with_file_name(parts::unique_name(&path));
        made = make(&folder).await;
    }
    made.map_err(|fault| match fault.kind {
        Kind::NotFound => fault.kind.because(format!("the folder of {target} does not exist")),
        _ => fault,
    })?;
    let part = folder.join(parts::unique_name(&path));
    let written = async {
        let written = fill(chunks, host, target, &part, new).await?;
        // A new link, unlike a rename, fails if the name has been taken meanwhile.
        if new.replaces || host.about(target, fs.hard_link(&part, &path)).await.is_err() {
            if !new.replaces && host.about(target, fs.symlink_metadata(&path)).await.is_ok() {
                return Err(
                    Kind::Failed.because(format!("{target} exists now, and was left alone"))
                );
            }
            host.about(target, fs.rename(&part, &path)).await?;
        }
        Ok(written)
    };
    let written = written.await;
    if has_leftovers && written.is_ok() {
        parts::sweep_remote(host, target, &path).await;
    }
    let (part, folder) = (&part, &folder);
    let tidy = |host: Lease| async move {
        let _ = host.about(target, host.sftp.fs().remove_file(part)).await;
        host.about(target, host.sftp.fs().remove_dir(folder)).await
    };
    // The pool has a new connection if the transfer's own is what failed.
    match (written, pool.reading(&target.host, tidy).await) {
        (Err(fault), Err(_)) => {
            Err(fault.kind.because(format!("{fault}; {} may be left there", folder.display())))
        }
        (written, _) => written,
    }
}

async fn fill(
    chunks: Chunks<'_>,
    host: &Connection,
    target: &Target,
    part: &Path,
    new: NewFile,
) -> Result<u64> {
    let mut options = host.sftp.options();
    let mut file = host.about(target, options.write(true).create_new(true).open(part)).await?;
    let mut mode = new.mode;
    if !new.replaces {
        // The mode that the host gave the file shows its umask.
        let allowed = Stat::from(host.about(target, host.sftp.fs().metadata(part)).await?).mode;
        mode &= allowed | (allowed & 0o444) >> 2;
    }
    // Not every user may give a file away, and not every file system has modes.
    let _ = host.about(target, file.set_permissions((mode as u16).into())).await;
    if let Some(owner) = new.owner {
        let owner = MetaDataBuilder::new().id(owner).create();
        let _ = host.about(target, file.set_metadata(owner)).await;
    }
    let mut written = 0;
    let writes = chunks.map_ok(|chunk| {
        let (mut file, offset) = (file.clone(), written);
        written += chunk.len() as u64;
        host.about(target, async move {
            at_offset(&mut file, offset)?.write_all_zero_copy(&mut [chunk]).await
        })
    });
    writes.try_buffer_unordered(IN_FLIGHT).try_collect::<()>().await?;
    host.about(target, file.close()).await?;
    Ok(written)
}
