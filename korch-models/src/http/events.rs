//! Cuts a response's body into the JSON texts of its events.

use bytes::BytesMut;

use crate::fault::Fault;
use crate::wire::Framing;

const MAX_EVENT_BYTES: usize = 32 << 20;
/// Several times what the longest replies take, at a few hundred bytes of framing a token.
const MAX_REPLY_BYTES: usize = 256 << 20;

pub(super) struct Events {
    framing: Framing,
    #[cfg(feature = "bedrock")]
    frames: super::aws::Frames,
    /// The beginning of a line or a frame.
    unread: BytesMut,
    /// The `data` of the event that is being read.
    data: String,
    /// Whether that event is named `error`.
    is_error: bool,
    /// Lines that are no part of an event: a whole reply or an error, sent in place of a stream.
    stray: String,
    size: usize,
}

impl Events {
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            #[cfg(feature = "bedrock")]
            frames: super::aws::Frames::default(),
            unread: BytesMut::new(),
            data: String::new(),
            is_error: false,
            stray: String::new(),
            size: 0,
        }
    }

    /// Passes on each event that this chunk completes. `None` is the end of the body.
    pub fn feed(
        &mut self,
        chunk: Option<&[u8]>,
        mut take: impl FnMut(&str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut take = |event: &str| match event.trim() {
            "" => Ok(()),
            event => take(event),
        };
        #[cfg(feature = "bedrock")]
        if self.framing == Framing::AwsEventStream {
            self.unread.extend_from_slice(chunk.unwrap_or_default());
            while let Some(event) = self.frames.next(&mut self.unread)? {
                self.count(&event)?;
                take(&event)?;
            }
            return Ok(());
        }
        // Blank lines at the end close a last line and a last event that were left open.
        let mut rest = chunk.unwrap_or(b"\n\n");
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest);
            let line = &rest[..end.unwrap_or(rest.len())];
            if self.unread.len() + line.len() > MAX_EVENT_BYTES {
                return Err(too_long("a line of the reply", MAX_EVENT_BYTES));
            }
            let Some(end) = end else {
                self.unread.extend_from_slice(line);
                break;
            };
            rest = &rest[end + 1..];
            if self.unread.is_empty() {
                self.read(line, &mut take)?;
            } else {
                self.unread.extend_from_slice(line);
                let joined = self.unread.split();
                self.read(&joined, &mut take)?;
            }
        }
        if chunk.is_none() { take(&self.stray) } else { Ok(()) }
    }

    fn count(&mut self, text: &str) -> Result<(), Fault> {
        self.size += text.len();
        if self.size > MAX_REPLY_BYTES {
            Err(too_long("the reply", MAX_REPLY_BYTES))
        } else {
            Ok(())
        }
    }

    /// Passes on the event that this line completes, if any.
    fn read(
        &mut self,
        line: &[u8],
        mut take: impl FnMut(&str) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let line = str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line))
            .map_err(|_| Fault::passing("the reply is not UTF-8"))?;
        let text = line.trim_start_matches('\u{feff}');
        let field = text.split_once(':').filter(|_| self.framing == Framing::Sse);
        self.is_error |= matches!(field, Some(("event", name)) if name.trim() == "error");
        // A comment only keeps the connection alive, and a live stream may last any time.
        if let Some(("" | "event" | "id" | "retry", _)) = field {
            return Ok(());
        }
        self.count(line)?;
        match field {
            _ if self.framing == Framing::Lines => return take(line),
            _ if text.is_empty() && self.is_error => return Err(reported(&self.data)),
            // A field that llama.cpp made up.
            Some(("error", error)) => return Err(reported(error)),
            _ if text.is_empty() => {
                take(&self.data)?;
                self.data.clear();
            }
            Some(("data", data)) if self.data.is_empty() => self.data.push_str(data),
            Some(("data", data)) => self.data.extend(["\n", data]),
            _ => self.stray.extend([text, "\n"]),
        }
        if self.data.len().max(self.stray.len()) > MAX_EVENT_BYTES {
            return Err(too_long("an event of the reply", MAX_EVENT_BYTES));
        }
        Ok(())
    }
}

fn reported(error: &str) -> Fault {
    Fault::in_stream(&serde_json::from_str(error).unwrap_or_else(|_| error.trim().into()))
}

fn too_long(what: &str, limit: usize) -> Fault {
    Fault::lasting(format!("{what} is over the limit of {} MiB", limit >> 20))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn events(framing: Framing, body: &[u8], step: usize) -> Result<Vec<String>, String> {
        let (mut events, mut seen) = (Events::new(framing), Vec::new());
        for chunk in body.chunks(step).map(Some).chain([None]) {
            let keep = |event: &str| {
                seen.push(event.to_owned());
                Ok(())
            };
            events.feed(chunk, keep).map_err(|fault| fault.error.message)?;
        }
        Ok(seen)
    }

    #[test]
    fn events_are_the_same_wherever_a_read_ends() {
        let body = "\u{feff}data: 天气\r\n\r\n: ping\n\nevent: x\ndata:a\ndata:b\nid: 1\n\ndata: é";
        for step in 1..=body.len() {
            assert_eq!(events(Framing::Sse, body.as_bytes(), step).unwrap(), ["天气", "a\nb", "é"]);
        }
        assert_eq!(events(Framing::Lines, b"{\"a\":1}\r\n\n{}", 3).unwrap(), ["{\"a\":1}", "{}"]);
    }

    #[test]
    fn a_body_that_is_no_stream_is_one_event() {
        assert_eq!(events(Framing::Sse, b"{\n\"id\": 1\n}", 4).unwrap(), ["{\n\"id\": 1\n}"]);
    }

    #[test]
    fn a_line_past_the_limit_is_refused() {
        let error = events(Framing::Sse, &vec![b'x'; MAX_EVENT_BYTES + 1], 1 << 20).unwrap_err();
        assert_eq!(error, "a line of the reply is over the limit of 32 MiB");
    }
}
