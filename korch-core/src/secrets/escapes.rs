//! Undoes JSON's escapes and percent-encoding in one pass, however deeply they are nested.
//!
//! Nesting only multiplies backslashes and repeats `%25`. So the plain form of a text drops every
//! backslash and writes a line feed as `n`, a tab as `t` and so on. A secret has the same plain
//! form at any depth.

use super::spans::Span;

/// Which escapes count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Escapes {
    /// Only those with a number. JSON is full of `\n` and `\"`, and few secrets hold either.
    Numeric,
    /// Also `\/`, as keys in Base64 hold slashes.
    Slash,
    All,
}

/// A stretch of a text that is read as one.
pub(super) struct Escape {
    pub(super) source: Span,
    meaning: Meaning,
    /// The text ends so soon that more of it could change the meaning.
    pub(super) is_open: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Meaning {
    Itself,
    Nothing,
    Byte(u8),
    /// A character, or half of a surrogate pair.
    Code(u32),
}

impl Escapes {
    /// Those that can stand for a part of this secret.
    pub(super) fn needed_for(secret: &[u8]) -> Self {
        let has_short_escape = |byte: &u8| byte.is_ascii_control() || b"\"'\\".contains(byte);
        if secret.iter().any(has_short_escape) {
            Self::All
        } else if secret.contains(&b'/') {
            Self::Slash
        } else {
            Self::Numeric
        }
    }

    pub(super) fn find(self, text: &[u8]) -> impl Iterator<Item = Escape> {
        let mut from = 0;
        std::iter::from_fn(move || {
            let start = from + memchr::memchr2(b'\\', b'%', &text[from..])?;
            let mut reader = Reader { text, at: start, is_open: false };
            let meaning = reader.character(self);
            from = reader.at;
            Some(Escape { source: start..from, meaning, is_open: reader.is_open })
        })
    }

    /// The plain form of a text, unless that is the text itself.
    pub(super) fn undo(self, text: &[u8]) -> Option<Vec<u8>> {
        // Most JSON has many short escapes and no other, and quick searches can tell.
        memchr::memchr2(b'\\', b'%', text)?;
        let has = |needle: &[u8]| memchr::memmem::find(text, needle).is_some();
        if !(self == Self::All || has(b"%") || has(b"\\u") || (self == Self::Slash && has(b"\\/")))
        {
            return None;
        }
        let mut plain = Vec::new();
        let mut from = 0;
        for escape in self.find(text) {
            if let Some(bytes) = escape.plain(&mut [0; 4]) {
                plain.reserve(text.len() - from);
                plain.extend_from_slice(&text[from..escape.source.start]);
                plain.extend_from_slice(bytes);
                from = escape.source.end;
            }
        }
        (from > 0).then(|| {
            plain.extend_from_slice(&text[from..]);
            plain
        })
    }

    /// Gives the source of each byte of the plain form. It must be asked in rising order.
    pub(super) fn sources(self, text: &[u8]) -> impl FnMut(usize) -> Span {
        let sized = |escape: Escape| Some((escape.plain(&mut [0; 4])?.len(), escape.source));
        let mut escapes = self.find(text).filter_map(sized).peekable();
        // How much longer the text is than its plain form, up to the next escape.
        let mut shift = 0;
        move |at| {
            while let Some((length, source)) =
                escapes.next_if(|(length, source)| source.start + length <= at + shift)
            {
                shift += source.len() - length;
            }
            match escapes.peek() {
                Some((_, source)) if source.start <= at + shift => source.clone(),
                _ => at + shift..at + shift + 1,
            }
        }
    }
}

/// What the plain form of a text holds where the text holds this secret, escaped.
pub(super) fn plain_form(secret: &[u8]) -> Vec<u8> {
    let plain = Escapes::All.undo(secret).unwrap_or_else(|| secret.to_vec());
    plain.into_iter().map(as_letter).collect()
}

fn as_letter(byte: u8) -> u8 {
    match byte {
        b'\n' => b'n',
        b'\r' => b'r',
        b'\t' => b't',
        0x08 => b'b',
        0x0c => b'f',
        other => other,
    }
}

impl Escape {
    fn plain<'a>(&self, buffer: &'a mut [u8; 4]) -> Option<&'a [u8]> {
        let length = match self.meaning {
            Meaning::Itself => return None,
            Meaning::Nothing => 0,
            Meaning::Byte(byte) => {
                buffer[0] = as_letter(byte);
                1
            }
            Meaning::Code(code) => char::from_u32(code)?.encode_utf8(buffer).len(),
        };
        Some(&buffer[..length])
    }
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
    is_open: bool,
}

impl Reader<'_> {
    fn character(&mut self, escapes: Escapes) -> Meaning {
        let first = self.unit(escapes);
        let Meaning::Code(high @ 0xd800..0xdc00) = first else { return first };
        let between = self.at;
        if matches!(self.peek(0), Some(b'\\' | b'%'))
            && let Meaning::Code(low @ 0xdc00..0xe000) = self.unit(escapes)
        {
            return Meaning::Code(0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00));
        }
        self.at = between;
        first
    }

    /// Reads on for as long as what was read opens another escape, as `%25` and `\u005c` do.
    fn unit(&mut self, escapes: Escapes) -> Meaning {
        let start = self.at;
        let mut byte = self.text[start];
        self.at += 1;
        loop {
            byte = match byte {
                b'%' => match self.number(b"", 2) {
                    Some(code) => code as u8,
                    None if self.at == start + 1 => return Meaning::Itself,
                    None => return Meaning::Byte(byte),
                },
                b'\\' if self.take(b"\\").is_some() => byte,
                b'\\' => match self.number(b"u", 4) {
                    Some(code @ 0x80..) => return Meaning::Code(code),
                    Some(code) => code as u8,
                    None if escapes == Escapes::Numeric => return Meaning::Itself,
                    None if escapes == Escapes::Slash => {
                        return self.take(b"/").map_or(Meaning::Itself, Meaning::Byte);
                    }
                    None => return self.take(b"\"'/nrtbf").map_or(Meaning::Nothing, Meaning::Byte),
                },
                _ => return Meaning::Byte(byte),
            };
        }
    }

    fn peek(&mut self, offset: usize) -> Option<u8> {
        let byte = self.text.get(self.at + offset).copied();
        self.is_open |= byte.is_none();
        byte
    }

    /// Takes the next byte, which may be percent-encoded, if it is one of these.
    fn take(&mut self, wanted: &[u8]) -> Option<u8> {
        let start = self.at;
        let mut byte = self.peek(0);
        self.at += 1;
        while byte == Some(b'%') {
            byte = self.number(b"", 2).map(|code| code as u8);
        }
        let taken = byte.filter(|byte| wanted.contains(byte));
        if taken.is_none() {
            self.at = start;
        }
        taken
    }

    fn number(&mut self, mark: &[u8], digits: usize) -> Option<u32> {
        if mark.iter().enumerate().any(|(offset, byte)| self.peek(offset) != Some(*byte)) {
            return None;
        }
        let mut number = 0;
        for offset in mark.len()..mark.len() + digits {
            number = number * 16 + char::from(self.peek(offset)?).to_digit(16)?;
        }
        self.at += mark.len() + digits;
        Some(number)
    }
}
