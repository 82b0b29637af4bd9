//! A file's text, whatever its encoding: whole, to be changed, or line by line.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::root::read_whole;

/// The rest of a longer line is passed over.
const MAX_LINE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Text {
    pub content: String,
    encoding: &'static Encoding,
    has_bom: bool,
}

impl Text {
    pub fn utf8(content: String) -> Self {
        Self { content, encoding: UTF_8, has_bom: false }
    }

    /// `None` if it is binary. What is not Unicode is read as Windows-1252, which has a character
    /// for every byte and so gives each back as it was.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let (encoding, bom) = Encoding::for_bom(bytes).unwrap_or_else(|| {
            (if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }, 0)
        });
        let content =
            encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom..])?;
        (!content.contains('\0')).then(|| Self {
            content: content.into(),
            encoding,
            has_bom: bom > 0,
        })
    }

    /// Other content in the same encoding.
    pub fn with(&self, content: String) -> Self {
        Self { content, ..*self }
    }

    /// `None` if its encoding lacks one of its characters.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let text = [if self.has_bom { "\u{feff}" } else { "" }, &self.content].concat();
        if self.encoding == UTF_16LE {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.encoding == UTF_16BE {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else {
            let (bytes, _, has_lost) = self.encoding.encode(&text);
            (!has_lost).then(|| bytes.into())
        }
    }
}

/// The lines of a file of any size, without their ends.
pub struct Lines {
    reader: Box<dyn BufRead>,
    line: Vec<u8>,
}

impl Lines {
    /// `None` if the file begins as a binary one does.
    pub fn of(file: impl Read + 'static) -> io::Result<Option<Self>> {
        let mut file = BufReader::new(file);
        let head = file.fill_buf()?;
        let reader: Box<dyn BufRead> = match Encoding::for_bom(head) {
            Some((encoding, bom)) if encoding == UTF_8 => {
                file.consume(bom);
                Box::new(file)
            }
            Some(_) => match Text::decode(&read_whole(file)?) {
                Some(text) => Box::new(Cursor::new(text.content)),
                None => return Ok(None),
            },
            None if head.contains(&0) || head.starts_with(b"%PDF-") => return Ok(None),
            None => Box::new(file),
        };
        Ok(Some(Self { reader, line: Vec::new() }))
    }

    pub fn next(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.line.clear();
        if self.reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        let is_cut = !self.line.ends_with(b"\n") && self.reader.skip_until(b'\n')? > 0;
        let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        Ok(Some(match str::from_utf8(line) {
            Ok(text) => text.into(),
            Err(_) if is_cut => String::from_utf8_lossy(line),
            Err(_) => WINDOWS_1252.decode_without_bom_handling(line).0,
        }))
    }
}

/// About `room` bytes of a line, with the byte `at` among them.
pub fn excerpt(line: &str, at: usize, room: usize) -> Cow<'_, str> {
    if line.len() <= room {
        return line.into();
    }
    let start = line.floor_char_boundary(at.saturating_sub(room / 2));
    let end = line.floor_char_boundary(start + room);
    let mark = |is_cut| if is_cut { "[…]" } else { "" };
    format!("{}{}{}", mark(start > 0), &line[start..end], mark(end < line.len())).into()
}
