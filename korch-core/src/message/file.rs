//! The files that messages and results carry.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::interned::Interned;
use crate::secrets::Secrets;

const MAX_NAME_BYTES: usize = 200;

/// An image, a PDF, a sound or a text, for a model to take in. Equal files share their memory.
///
/// ```
/// # use korch_core::{Content, File};
/// let bill = File::from_bytes(b"%PDF-1.7 ...")?.named("bill.pdf");
/// let question = Content::from("What is due?").file(bill);
/// # Ok::<(), korch_core::UnsupportedFile>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    media_type: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Stores know it by this name. The other is that of format 1.
    #[serde(rename = "file_data", alias = "base64")]
    data: Interned,
    /// How many bytes of its content's text come before it; `None` for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) at: Option<usize>,
}

/// What a [`File`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileKind {
    /// PNG, JPEG, GIF or WebP.
    Image,
    /// A PDF.
    Pdf,
    /// WAV, MP3, AAC, M4A, FLAC or Ogg.
    Audio,
    /// Text of any form, such as Markdown, CSV or source code.
    Text,
}

/// Bytes that are of no [`FileKind`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "the file is not a PDF, an image (PNG, JPEG, GIF, WebP), audio (WAV, MP3, AAC, M4A, FLAC, Ogg) \
     or text in UTF-8; if it is text, save it as UTF-8"
)]
#[non_exhaustive]
pub struct UnsupportedFile;

/// Providers refuse a file whose declared type is not its real one, so the bytes decide.
fn binary_type(bytes: &[u8]) -> Option<&'static str> {
    Some(match bytes {
        [0x89, b'P', b'N', b'G', ..] => "image/png",
        [0xff, 0xd8, 0xff, ..] => "image/jpeg",
        [b'G', b'I', b'F', b'8', ..] if !is_prose(bytes) => "image/gif",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
        [b'%', b'P', b'D', b'F', b'-', ..] => "application/pdf",
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => "audio/wav",
        [b'I', b'D', b'3', 2..=4, ..] | [0xff, 0xfb | 0xfa | 0xf3 | 0xf2 | 0xe3 | 0xe2, ..] => {
            "audio/mpeg"
        }
        [0xff, 0xf1 | 0xf9, ..] => "audio/aac",
        [0, _, _, _, b'f', b't', b'y', b'p', b'M', b'4', b'A' | b'B', ..] => "audio/mp4",
        [0, _, _, _, b'f', b't', b'y', b'p', ..]
            if has_track(bytes, b"soun") && !has_track(bytes, b"vide") =>
        {
            "audio/mp4"
        }
        [b'f', b'L', b'a', b'C', 0 | 0x80, ..] => "audio/flac",
        [b'O', b'g', b'g', b'S', 0, ..] => "audio/ogg",
        _ => return None,
    })
}

/// Whether text follows a signature of six letters. A GIF's header has control bytes.
fn is_prose(bytes: &[u8]) -> bool {
    let is_printed = |c: char| !c.is_control() || c.is_whitespace();
    bytes.len() > 6 && str::from_utf8(bytes).is_ok_and(|text| text.chars().all(is_printed))
}

/// Whether an MP4 has a track of this kind. Audio and video share brands such as `mp42`.
fn has_track(bytes: &[u8], handler: &[u8; 4]) -> bool {
    bytes.windows(16).any(|it| it.starts_with(b"hdlr\0\0\0\0") && it.ends_with(handler))
}

/// A PDF from its header on, which is where readers and providers take it to begin.
fn padded_pdf(bytes: &[u8]) -> Option<&[u8]> {
    let rest = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
    rest.starts_with(b"%PDF-").then_some(rest)
}

impl File {
    fn new(media_type: &str, data: String) -> Self {
        Self { media_type: media_type.into(), name: None, data: data.into(), at: None }
    }

    /// A file of the [kind](FileKind) that its bytes show. Text has to be UTF-8.
    ///
    /// # Errors
    /// If it is of none of the kinds.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, UnsupportedFile> {
        let bytes = padded_pdf(bytes).unwrap_or(bytes);
        if let Some(media_type) = binary_type(bytes) {
            return Ok(Self::new(media_type, BASE64_STANDARD.encode(bytes)));
        }
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
        Ok(Self::from_text(text.ok_or(UnsupportedFile)?.trim_start_matches('\u{feff}')))
    }

    /// A file from standard Base64; `None` unless that decodes to one of the [kinds](FileKind).
    pub fn from_base64(data: &str) -> Option<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(data).ok()?).ok()
    }

    /// A text file.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::new("text/plain", text.into())
    }

    /// Gives it a name, which people and the model are shown.
    #[must_use]
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()).filter(|name| !name.trim().is_empty()), ..self }
    }

    /// The first 200 bytes of its name.
    pub fn name(&self) -> Option<&str> {
        // Cut only now, after masking, so that no half of a secret is left.
        self.name.as_deref().map(|name| &name[..name.floor_char_boundary(MAX_NAME_BYTES)])
    }

    /// What it is.
    pub fn kind(&self) -> FileKind {
        match self.media_type.split_once('/') {
            Some(("image", _)) => FileKind::Image,
            Some(("audio", _)) => FileKind::Audio,
            Some((_, "pdf")) => FileKind::Pdf,
            _ => FileKind::Text,
        }
    }

    /// The media type, such as `application/pdf`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The text of a text file, and the standard Base64 of any other.
    pub fn data(&self) -> &str {
        &self.data
    }

    /// The text of a text file.
    pub fn text(&self) -> Option<&str> {
        (self.kind() == FileKind::Text).then(|| self.data())
    }

    /// A text file as a model reads it: between tags that give its name.
    pub fn tagged_text(&self) -> Option<String> {
        let text = self.text()?;
        let name = self.name().map(|name| format!(" name={}", Value::from(name)));
        let end = if text.ends_with('\n') { "" } else { "\n" };
        Some(format!("\n<file{}>\n{text}{end}</file>\n", name.unwrap_or_default()))
    }

    pub(super) fn mask(&mut self, secrets: &Secrets) {
        if let Some(name) = &mut self.name {
            secrets.mask_string(name);
        }
        if let Some(Cow::Owned(text)) = self.text().map(|text| secrets.mask(text)) {
            self.data = text.into();
        }
    }
}

/// Its name, if it has one, and its media type.
impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{name}, {}", self.media_type),
            None => f.write_str(&self.media_type),
        }
    }
}

/// A [`File`] that is known to be a PNG, JPEG, GIF or WebP image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image(File);

impl Image {
    /// An image from a file's bytes; `None` unless they are of one of the four kinds.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let media_type = binary_type(bytes).filter(|it| it.starts_with("image/"))?;
        Some(Self(File::new(media_type, BASE64_STANDARD.encode(bytes))))
    }

    /// An image from standard Base64; `None` unless that decodes to one of the four kinds.
    pub fn from_base64(data: &str) -> Option<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(data).ok()?)
    }

    /// The image, in standard Base64.
    pub fn base64(&self) -> &str {
        self.data()
    }
}

impl Deref for Image {
    type Target = File;

    fn deref(&self) -> &File {
        &self.0
    }
}

impl From<Image> for File {
    fn from(image: Image) -> Self {
        image.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_known_by_its_bytes() {
        let known: [(&[u8], _, _); 13] = [
            (b"GIF89a", "image/gif", FileKind::Image),
            (b"%PDF-1.4", "application/pdf", FileKind::Pdf),
            (b"RIFF\0\0\0\0WAVE", "audio/wav", FileKind::Audio),
            (b"ID3\x04\0", "audio/mpeg", FileKind::Audio),
            (b"\xff\xfb\x90", "audio/mpeg", FileKind::Audio),
            (b"\0\0\0 ftypM4A ", "audio/mp4", FileKind::Audio),
            (b"ID3 tags, explained", "text/plain", FileKind::Text),
            (b"GIF89a is a format.\n", "text/plain", FileKind::Text),
            (b"GIF89a\x01\0\x01\0", "image/gif", FileKind::Image),
            (b"\xef\xbb\xbf\r\n%PDF-1.4\xe2", "application/pdf", FileKind::Pdf),
            (b"\0\0\0 ftypmp42hdlr\0\0\0\0\0\0\0\0soun", "audio/mp4", FileKind::Audio),
            (b"<svg/>", "text/plain", FileKind::Text),
            (b"", "text/plain", FileKind::Text),
        ];
        for (bytes, media_type, kind) in known {
            let file = File::from_bytes(bytes).unwrap();
            assert_eq!((file.media_type(), file.kind()), (media_type, kind));
            assert_eq!(Image::from_bytes(bytes).is_some(), kind == FileKind::Image);
        }
        let film = b"\0\0\0 ftypmp42hdlr\0\0\0\0\0\0\0\0sounhdlr\0\0\0\0\0\0\0\0vide";
        for bytes in [&b"PK\x03\x04\0\0"[..], film, b"caf\xe9", b"\xff\xfea\0"] {
            assert_eq!(File::from_bytes(bytes), Err(UnsupportedFile));
        }
        assert_eq!(File::from_base64("not base64"), None);
        assert_eq!(Image::from_base64("not base64"), None);
    }

    #[test]
    fn a_text_file_is_read_under_its_name() {
        let file = File::from_bytes("\u{feff}a,b".as_bytes()).unwrap().named("x\">\n.csv");
        assert_eq!(file.tagged_text().unwrap(), "\n<file name=\"x\\\">\\n.csv\">\na,b\n</file>\n");
        assert_eq!(file.named("天".repeat(100)).name(), Some(&*"天".repeat(66)));
    }
}
