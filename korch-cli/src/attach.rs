//! `--attach`: the files that go with a message.

use std::io::Read;
use std::path::{Path, PathBuf};

use korch::{File, FileKind};

use crate::exit::Failure;

/// No provider takes a larger file in a request.
const MAX_FILE_BYTES: u64 = 32 << 20;

#[derive(clap::Args)]
pub struct Attachments {
    /// Send a PDF, an image, audio or a text file with the first message; may be repeated
    #[arg(long = "attach", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// As --attach, for a PNG, JPEG, GIF or WebP image alone
    #[arg(long = "image", value_name = "FILE")]
    images: Vec<PathBuf>,
}

impl Attachments {
    pub fn read(&self) -> Result<Vec<File>, Failure> {
        let images = self.images.iter().map(|path| match read(path)? {
            file if file.kind() == FileKind::Image => Ok(file),
            _ => Err(refused(path, "it is not a PNG, JPEG, GIF or WebP image; use --attach")),
        });
        self.files.iter().map(|path| read(path)).chain(images).collect()
    }
}

/// The file at a path, under its name alone: the folder is nothing that a provider has to know.
pub fn read(path: &Path) -> Result<File, Failure> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| refused(path, error))? as u64 > MAX_FILE_BYTES {
        return Err(refused(path, format_args!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    from_bytes(&name, &bytes).map_err(|why| refused(path, why))
}

/// The file that has these bytes, or why no model could read it.
pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<File, String> {
    if bytes.is_empty() {
        return Err("it is empty".into());
    }
    let file = File::from_bytes(bytes).or_else(|error| match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => File::from_bytes(text.as_bytes()),
        _ => Err(error),
    });
    Ok(file.map_err(|error| error.to_string())?.named(name))
}

fn refused(path: &Path, why: impl std::fmt::Display) -> Failure {
    Failure::refused(format_args!("{}: {why}", path.display()))
}
