//! How long a provider asks us to wait.

use std::time::{Duration, SystemTime};

use hyper::header::HeaderMap;
use korch_core::HumanDuration;

/// The words that come before a wait.
const CUES: [&str; 11] = [
    "again in ",
    "again after ",
    "retry in ",
    "retry after ",
    "retrying in ",
    "reset in ",
    "resets in ",
    "reset after ",
    "available in ",
    "wait for ",
    "wait ",
];

pub(super) fn duration(text: &str) -> Option<Duration> {
    text.parse::<HumanDuration>().ok().map(Duration::from)
}

pub(super) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let until = |date| {
        let date = httpdate::parse_http_date(date).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let precise = header("retry-after-ms").and_then(duration).map(|seconds| seconds / 1000);
    precise
        .or_else(|| header("retry-after").and_then(|text| duration(text).or_else(|| until(text))))
}

/// The wait in a message in lower case, such as "try again in 1m2.5s".
pub(super) fn in_words(message: &str) -> Option<Duration> {
    let mut cued = CUES.iter().flat_map(|cue| message.split(cue).skip(1));
    cued.find_map(|rest| {
        let mut rest = rest.trim_start_matches("about ").trim_start_matches('~');
        let mut seconds = None;
        while let Some((more, after)) = leading_time(rest) {
            *seconds.get_or_insert(0.0) += more;
            rest = after.trim_start_matches([',', ' ']).trim_start_matches("and ");
        }
        Duration::try_from_secs_f64(seconds?).ok()
    })
}

/// A number with its unit, in seconds, and the text after it.
fn leading_time(text: &str) -> Option<(f64, &str)> {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let spelled = ["a ", "an ", "one "].iter().find_map(|one| text.strip_prefix(one));
    let (count, rest) = match spelled {
        Some(rest) => (1.0, rest),
        None => (text[..text.len() - rest.len()].parse::<f64>().ok()?, rest.trim_start()),
    };
    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphabetic());
    let unit = duration(&format!("1{}", rest.strip_suffix(after).filter(|it| !it.is_empty())?));
    let unit = unit.or(rest.starts_with("millisecond").then_some(Duration::from_millis(1)))?;
    Some((count * unit.as_secs_f64(), after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_found_in_the_words_of_each_provider() {
        for (message, millis) in [
            ("limit 30000, used 29000. please try again in 8.5s. visit", Some(8500)),
            ("please try again in 250ms.", Some(250)),
            ("please try again in 1h2m3.5s. need more tokens?", Some(3_723_500)),
            ("please retry after 20 seconds. please go here", Some(20_000)),
            ("please retry in 34.25s.", Some(34_250)),
            ("please wait 2 minutes and 5 seconds before retrying", Some(125_000)),
            ("please wait and try again in a minute", Some(60_000)),
            ("retry after 500 milliseconds", Some(500)),
            ("please try again in a few moments", None),
            ("try again in 3 different ways", None),
            ("try again in 1e999s", None),
            ("try again in 天", None),
        ] {
            assert_eq!(in_words(message), millis.map(Duration::from_millis), "{message}");
        }
    }
}
