//! Files to and from a client. They travel as data: the server fetches no URL that a client names.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use korch_core::File;
use percent_encoding::percent_decode_str;

/// The file in a `data:` URL.
///
/// # Errors
/// Why it cannot be used, in words for the client.
pub fn file_from_url(url: &str, name: Option<&str>) -> Result<File, String> {
    let data = url.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("data"));
    let Some((kind, data)) = data.and_then(|(_, rest)| rest.split_once(',')) else {
        return Err("the server fetches no URL, so a file has to come as data".into());
    };
    let data: Cow<'_, [u8]> = percent_decode_str(data).into();
    if kind.rsplit_once(';').is_some_and(|(_, last)| last.eq_ignore_ascii_case("base64")) {
        return file_from_base64(&data, name);
    }
    file(&data, name)
}

pub(crate) fn file_from_base64(data: &[u8], name: Option<&str>) -> Result<File, String> {
    file(&BASE64_STANDARD.decode(data).map_err(|_| "the file's data is not Base64")?, name)
}

fn file(bytes: &[u8], name: Option<&str>) -> Result<File, String> {
    let file = File::from_bytes(bytes).map_err(|why| why.to_string())?;
    Ok(file.named(name.unwrap_or_default()))
}

pub(crate) fn base64_of(file: &File) -> Cow<'_, str> {
    file.text().map_or(file.data().into(), |text| BASE64_STANDARD.encode(text).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_data_url_gives_a_file() {
        for url in ["data:text/plain;base64,YSxi", "DATA:;BASE64,YSxi", "data:,a%2Cb", "data:,a,b"]
        {
            let file = file_from_url(url, Some("list.csv")).unwrap();
            assert_eq!((file.text(), file.name()), (Some("a,b"), Some("list.csv")), "{url}");
            assert_eq!(base64_of(&file), "YSxi");
        }
        let image = file_from_url("data:text/plain;base64,R0lGODlh", None).unwrap();
        assert_eq!((image.media_type(), &*base64_of(&image)), ("image/gif", "R0lGODlh"));
        for url in ["blob:a,b", "a.png", "data:image/png", "data:;base64,!", "data:,%00", ""] {
            assert!(file_from_url(url, None).is_err(), "{url}");
        }
    }
}
