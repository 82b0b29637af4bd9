//! What a target or a resource's address names: a file or a folder, or a service of a host.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::fault::{Kind, Result, refuse};
use crate::services::Service;
use crate::target::{Target, one_line};
use crate::text::Page;

const FILE_PAGES: &str = "ui://scout/";
const SERVICE_PAGES: &str = "ui://scout-service/";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(crate) enum Address {
    Path(Target),
    /// `path` is one that [`Service::at`] knows.
    Service {
        host: String,
        path: String,
    },
}

impl Address {
    /// `host`, `host:/path`, or the address of a resource.
    pub(crate) fn of_target(text: &str) -> Result<Self> {
        match text.trim().split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => Ok(Self::of_uri(text.trim())?.0),
            _ => text.parse().map(Self::Path),
        }
    }

    /// With the lines that the address of a page names.
    pub(crate) fn of_uri(uri: &str) -> Result<(Self, Option<Page>)> {
        let unknown = || format!("`{}` is not host://path or scout://host/path", one_line(uri));
        let (place, lines) = uri.split_once('?').filter(|_| is_page(uri)).unwrap_or((uri, ""));
        let Ok(place) = percent_decode_str(place).decode_utf8() else { return refuse(unknown()) };
        let (scheme, rest) =
            place.split_once("://").ok_or_else(|| Kind::NotFound.because(unknown()))?;
        let files = place.strip_prefix(FILE_PAGES).or(place.strip_prefix("scout://"));
        let (host, path) = match files.or(place.strip_prefix(SERVICE_PAGES)) {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => (scheme, rest),
        };
        let address = if files.is_none() && Service::at(path).is_some() {
            Self::Service { host: host.into(), path: path.into() }
        } else if path == "~" || path.starts_with("~/") {
            Self::Path(Target::new(host, path)?)
        } else {
            Self::Path(Target::new(host, &format!("/{}", path.trim_start_matches('/')))?)
        };
        let value = |name| lines.split('&').find_map(|pair| pair.strip_prefix(name));
        let offset = value("offset=").and_then(|number| number.parse().ok());
        Ok((address, Page::new(offset, value("limit=").and_then(|number| number.parse().ok()))))
    }

    /// The host, and the path as a caller writes it.
    pub(crate) fn parts(&self) -> (&str, String) {
        match self {
            Self::Path(target) => (&target.host, target.written_path()),
            Self::Service { host, path } => (host, path.clone()),
        }
    }

    pub(crate) fn page_uri(&self, page: Option<Page>) -> String {
        let prefix = if matches!(self, Self::Path(_)) { FILE_PAGES } else { SERVICE_PAGES };
        let (host, path) = self.parts();
        let place = format!("{host}/{}", path.trim_start_matches('/'));
        let lines = page.map(|it| format!("?offset={}&limit={}", it.offset, it.limit.unwrap_or(0)));
        format!("{prefix}{}{}", utf8_percent_encode(&place, ESCAPED), lines.unwrap_or_default())
    }
}

pub(crate) fn is_page(uri: &str) -> bool {
    uri.starts_with(FILE_PAGES) || uri.starts_with(SERVICE_PAGES)
}
