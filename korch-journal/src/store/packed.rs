//! Records as text with their files apart, so that a store can hold each file once.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::de::Error as _;
use sha2::{Digest as _, Sha256};

use crate::record::Record;

/// What comes before a file's data in a record's JSON. Going by the text finds a file wherever it
/// stands, in a signal's untyped value too. Other data of that name is only moved, and comes back.
const FIELD: &str = "\"file_data\":\"";
static FIELDS: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(FIELD));

const DIGEST_PREFIX: &str = "sha256:";
/// A smaller file takes less room in its record than in a row of its own.
const MIN_FILE_BYTES: usize = 1024;

/// The files of some records, by digest. Their data is as it stands in JSON.
pub type PackedFiles = BTreeMap<String, String>;

/// A record's JSON with a digest in place of each file, which is added to `files`.
///
/// # Errors
/// If the record cannot be written as JSON.
pub fn pack(record: &Record, files: &mut PackedFiles) -> serde_json::Result<String> {
    let json = serde_json::to_string(record)?;
    let mut packed = String::new();
    let mut from = 0;
    for place in places(&json) {
        let data = &json[place.clone()];
        // What only looks like a digest is moved too, so that no record can name another's file.
        if data.len() >= MIN_FILE_BYTES || data.starts_with(DIGEST_PREFIX) {
            let mut digest = DIGEST_PREFIX.to_owned();
            digest.extend(Sha256::digest(data).iter().map(|byte| format!("{byte:02x}")));
            packed.extend([&json[from..place.start], &digest]);
            files.entry(digest).or_insert_with(|| data.into());
            from = place.end;
        }
    }
    Ok(if from == 0 { json } else { packed + &json[from..] })
}

/// The digests of the files that [`unpack`] needs for a packed record.
pub fn digests_in(packed: &str) -> impl Iterator<Item = &str> {
    places(packed).map(|place| &packed[place]).filter(|data| data.starts_with(DIGEST_PREFIX))
}

/// The record that was [packed](pack).
///
/// # Errors
/// If it is garbled, or one of its files is not among these.
pub fn unpack(packed: &str, files: &PackedFiles) -> serde_json::Result<Record> {
    let mut json = String::new();
    let mut from = 0;
    for place in places(packed) {
        let digest = &packed[place.clone()];
        if digest.starts_with(DIGEST_PREFIX) {
            let lost = || serde_json::Error::custom(format!("the file {digest} is lost"));
            json.extend([&packed[from..place.start], files.get(digest).ok_or_else(lost)?.as_str()]);
            from = place.end;
        }
    }
    if from == 0 {
        return serde_json::from_str(packed);
    }
    serde_json::from_str(&(json + &packed[from..]))
}

/// Where the data of each file stands, without its quotes.
fn places(json: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = json.as_bytes();
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + FIELDS.find(bytes.get(end..)?)? + FIELD.len();
        end = start;
        loop {
            end += memchr::memchr2(b'"', b'\\', bytes.get(end..)?)?;
            if bytes[end] == b'"' {
                return Some(start..end);
            }
            end += 2;
        }
    })
}

#[cfg(test)]
mod tests {
    use korch_core::{Content, File, Message};

    use super::*;
    use crate::record::RunEntry;

    fn record_of(texts: &[&str]) -> Record {
        let files = texts.iter().copied().map(File::from_text);
        let content = files.fold(Content::from(FIELD), Content::file);
        Record::of_run(RunEntry::Imported([Message::user(content)].into()))
    }

    #[test]
    fn a_file_is_set_apart_once_and_comes_back() {
        let long = format!("{}\\", "é\"\\\n\0\"file_data\":\"".repeat(100));
        let record = record_of(&[&long, "", "short", &long]);
        let mut files = PackedFiles::new();
        let packed = pack(&record, &mut files).unwrap();
        assert!(packed.len() < 700, "{packed}");
        assert_eq!((digests_in(&packed).count(), files.len()), (2, 1));
        assert_eq!(unpack(&packed, &files).unwrap(), record);
        assert!(unpack(&packed, &PackedFiles::new()).unwrap_err().to_string().contains("is lost"));
        for (cut, _) in packed.char_indices() {
            assert!(unpack(&packed[..cut], &files).is_err());
        }
    }

    #[test]
    fn a_digest_in_a_record_does_not_fetch_the_file_of_another() {
        let mut files = PackedFiles::new();
        let private = pack(&record_of(&[&"x".repeat(2000)]), &mut files).unwrap();
        let forged = record_of(&[digests_in(&private).next().unwrap()]);
        let packed = pack(&forged, &mut files).unwrap();
        assert_eq!(unpack(&packed, &files).unwrap(), forged);
    }
}
