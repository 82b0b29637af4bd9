//! Reading a file: whole, both its ends, or a page of its lines.

use encoding_rs::{Encoding, UTF_8};
use futures::TryStreamExt;
use openssh_sftp_client::metadata::MetaData;

use crate::Scout;
use crate::fault::{Result, refuse};
use crate::folders::{Folder, list};
use crate::ssh::{Connection, Lease, MAX_READ_THROUGH, Script, quote};
use crate::target::Target;
use crate::text::{Ends, Excerpt, MAX_MARGIN, Masker, Page, SAMPLE_BYTES, Source};

/// The lines on each side of a page's start that are searched for a key which it cuts in two.
const CONTEXT_LINES: u64 = 200;
/// More lines than a log has, and few enough for any `head`, which may count in 32 bits.
const MAX_LINES: u64 = 2_000_000_000;
const WITHOUT_NULS: &str = r"LC_ALL=C command tr -d '\000'";

pub(crate) enum Contents {
    Text(Excerpt),
    Binary(Ends),
    Folder(Folder),
}

enum Found {
    File(Ends),
    Folder(Folder),
}

impl Scout {
    /// Of a file over the limit, no more is fetched than can be shown in `room` bytes.
    pub(crate) async fn read(
        &self,
        target: &Target,
        page: Option<Page>,
        room: usize,
    ) -> Result<Contents> {
        let each_end = if page.is_some() { SAMPLE_BYTES } else { room.saturating_add(MAX_MARGIN) };
        let file = match self.find_out(target, each_end).await? {
            Found::Folder(folder) => return Ok(Contents::Folder(folder)),
            Found::File(file) if file.is_binary() => return Ok(Contents::Binary(file)),
            Found::File(file) => file,
        };
        let ends = || file.excerpt(Source::File { size: file.size }, &self.masker(""));
        Ok(Contents::Text(match page {
            None => ends(),
            Some(page) if file.is_whole() => ends().page(page)?,
            Some(page) => self.page_on_host(target, &file, page).await?,
        }))
    }

    /// A whole file: a comparison of two beginnings could call different files the same.
    pub(crate) async fn read_whole(&self, target: &Target) -> Result<Vec<u8>> {
        match self.find_out(target, SAMPLE_BYTES).await? {
            Found::File(file) if file.is_whole() => Ok(file.start),
            Found::File(_) => refuse(format!(
                "{target} has more than {} bytes (SCOUT_MAX_FILE_SIZE); compare it with a query \
                 such as `sha256sum` or `diff`",
                self.settings.max_file_size
            )),
            Found::Folder(_) => refuse(format!("{target} is a folder, not a file")),
        }
    }

    pub(crate) fn masker(&self, context: &str) -> Masker {
        Masker::new(&self.settings, context)
    }

    async fn find_out(&self, target: &Target, each_end: usize) -> Result<Found> {
        let find_out = |host: Lease| async move {
            let stat = host.stat(target).await?;
            match stat.file_type().is_some_and(|kind| kind.is_dir()) {
                true => list(&host, target).await.map(Found::Folder),
                false => read_ends(&host, target, &stat, each_end).await.map(Found::File),
            }
        };
        self.pool.reading(&target.host, find_out).await
    }

    /// The host counts the lines, so that those before the page need not be sent.
    async fn page_on_host(&self, target: &Target, file: &Ends, page: Page) -> Result<Excerpt> {
        let path = quote(&target.path);
        let is_utf16 = Encoding::for_bom(&file.start).is_some_and(|(found, _)| found != UTF_8);
        let tail = |lines: String| match is_utf16 {
            true => format!("command iconv -c -f UTF-16 -t UTF-8 {path} | command tail -n {lines}"),
            false => format!("command tail -n {lines} {path}"),
        };
        let distance = page.offset.unsigned_abs().min(MAX_LINES);
        let limit = page.limit.unwrap_or(MAX_LINES).min(MAX_LINES);
        let (before, lines) = if page.offset > 0 {
            let before = tail(format!("+{}", distance.saturating_sub(CONTEXT_LINES).max(1)));
            // One more line, or one more byte, tells whether the file goes on.
            let (lines, bytes) = (limit + 1, self.settings.max_file_size.saturating_add(1));
            let from = tail(format!("+{distance}"));
            let picked = format!("{from} | command head -n {lines} | {WITHOUT_NULS}");
            (before, format!("{picked} | command head -c {bytes}"))
        } else {
            let (last, unwanted) = (tail(distance.to_string()), distance.saturating_sub(limit));
            let wanted = format!("n=$(($({last} | command grep -ac '') - {unwanted}))");
            let picked = format!("{last} | command head -n $n | {WITHOUT_NULS}");
            let before = tail((distance + CONTEXT_LINES).to_string());
            let bytes = self.settings.max_file_size.saturating_add(1);
            (before, format!("{wanted}; [ $n -le 0 ] || {picked} | command tail -c {bytes}"))
        };
        let context =
            format!("{before} | command head -n {} | command cut -b 1-1000", 2 * CONTEXT_LINES);
        let script = Script { context, ..Script::new(lines) };
        let output = self.run(&target.host, &script).await?;
        Ok(Excerpt::of_lines(self.stdout_alone(&target.host, &output)?, page, file.size))
    }
}

async fn read_ends(
    host: &Connection,
    target: &Target,
    stat: &MetaData,
    each_end: usize,
) -> Result<Ends> {
    let limit = host.settings.max_file_size;
    let (size, kept) = (stat.len().unwrap_or(0), each_end.min(limit / 2) as u64);
    let bytes_in =
        async |range| host.chunks(target, stat, range).await?.map_ok(Vec::from).try_concat().await;
    if size > limit as u64 {
        let (start, end) = tokio::try_join!(bytes_in(0..kept), bytes_in(size - kept..size))?;
        return Ok(Ends { start, end: end.into(), size });
    }
    // The size may be wrong: a log grows, and the files in `/proc` claim to be empty.
    let bound = (limit as u64).saturating_mul(MAX_READ_THROUGH);
    let (mut chunks, mut file) = (host.chunks(target, stat, 0..bound).await?, Ends::default());
    while let Some(chunk) = chunks.try_next().await? {
        file.push(&chunk, limit);
    }
    if file.size >= bound {
        return refuse(format!("{target} has no end in sight; use a query such as `head -c 1000`"));
    }
    Ok(file)
}
