//! SFTP requests, with a time limit and with errors that name the file.

use std::io::SeekFrom;
use std::ops::Range;
use std::pin::{Pin, pin};

use bytes::{Bytes, BytesMut};
use futures::stream::{self, BoxStream, StreamExt};
use openssh_sftp_client::Error;
use openssh_sftp_client::error::SftpErrorKind;
use openssh_sftp_client::file::File;
use openssh_sftp_client::metadata::MetaData;
use tokio::io::AsyncSeek;
use tokio::time::Instant;

use super::Connection;
use crate::fault::{Kind, Result, refuse};
use crate::target::Target;

/// The most that OpenSSH's server takes in one request.
pub(crate) const CHUNK: usize = 255 << 10;
/// Enough requests to fill an SSH channel's window twice.
pub(crate) const IN_FLIGHT: usize = 16;

pub(crate) type Chunks<'a> = BoxStream<'a, Result<Bytes>>;

impl Connection {
    /// Awaits a request about this target. The server takes requests in turn, so on a slow link one
    /// may wait long behind others: it is given up only when the host has fallen silent.
    pub(crate) async fn about<T>(
        &self,
        target: &Target,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T> {
        let limit = self.settings.command_timeout;
        let (mut request, mut left) = (pin!(request), limit);
        let answer = loop {
            if let Ok(answer) = tokio::time::timeout(left, &mut request).await {
                break answer;
            }
            left = limit.saturating_sub(self.last_answer.lock().elapsed());
            if left.is_zero() {
                self.retire();
                return Err(Kind::TimedOut.because(format!("{target}: timed out after {limit:?}")));
            }
        };
        *self.last_answer.lock() = Instant::now();
        answer.map_err(|error| match error {
            Error::SftpError(SftpErrorKind::NoSuchFile, _) => {
                Kind::NotFound.because(format!("Path not found: {target}"))
            }
            Error::SftpError(SftpErrorKind::PermDenied, _) => {
                Kind::Failed.because(format!("Permission denied: {target}"))
            }
            Error::SftpError(_, said) => {
                Kind::Failed.because(format!("{target}: the host says: {}", said.get().0))
            }
            Error::UnsupportedExtension(_) => Kind::Failed.because(format!("{target}: {error}")),
            error => self.lost(error),
        })
    }

    /// What is at the target, behind any link.
    pub(crate) async fn stat(&self, target: &Target) -> Result<MetaData> {
        self.about(target, self.sftp.fs().metadata(&target.path)).await
    }

    /// A range of a file's bytes, in order, with many requests in flight. It ends at the real end,
    /// since a log grows and the files in `/proc` claim to be empty.
    pub(crate) async fn chunks<'a>(
        &'a self,
        target: &'a Target,
        stat: &MetaData,
        range: Range<u64>,
    ) -> Result<Chunks<'a>> {
        // Opening a pipe or a device could block the server for good.
        if !stat.file_type().is_some_and(|kind| kind.is_file()) {
            return refuse(format!("{target} is not a regular file"));
        }
        let file = self.about(target, self.sftp.open(&target.path)).await?;
        let size = stat.len().unwrap_or(0).min(range.end).max(range.start);
        let ranges = |from: u64, to: u64| {
            (from..to).step_by(CHUNK).map(move |at| (at, (to - at).min(CHUNK as u64) as usize))
        };
        let read = move |(offset, wanted)| {
            let range = read_range(file.clone(), offset, wanted);
            async move { self.about(target, range).await.map(|bytes| (bytes, wanted)) }
        };
        let mut beyond = ranges(size, range.end);
        let expected = stream::iter(ranges(range.start, size).chain(beyond.next()));
        let reads = expected.map(read.clone()).buffered(IN_FLIGHT);
        let reads = Box::pin(reads.chain(stream::iter(beyond).then(read)));
        let until_short = stream::try_unfold(Some(reads), |reads| async {
            let Some(mut reads) = reads else { return Ok(None) };
            let read = reads.next().await.transpose()?;
            Ok(read.map(|(bytes, wanted)| {
                let rest = (bytes.len() >= wanted).then_some(reads);
                (bytes, rest)
            }))
        });
        Ok(until_short.boxed())
    }
}

pub(crate) fn at_offset(file: &mut File, offset: u64) -> Result<&mut File, Error> {
    Pin::new(&mut *file).start_seek(SeekFrom::Start(offset))?;
    Ok(file)
}

/// Fewer bytes than wanted only at the end of the file.
async fn read_range(mut file: File, offset: u64, wanted: usize) -> Result<Bytes, Error> {
    let mut range = BytesMut::new();
    while range.len() < wanted {
        let file = at_offset(&mut file, offset.saturating_add(range.len() as u64))?;
        match file.read((wanted - range.len()) as u32, BytesMut::new()).await? {
            Some(more) if !more.is_empty() => range.unsplit(more),
            _ => break,
        }
    }
    Ok(range.freeze())
}
