//! From a host's bytes to the text of a result: both ends, decoded, masked and cut to fit.

mod answer;
mod ends;
mod excerpt;
mod masker;
mod password_files;
#[cfg(test)]
mod tests;

pub(crate) use answer::{Answer, fair_shares};
pub(crate) use ends::{Ends, MAX_MARGIN, SAMPLE_BYTES, decode};
pub(crate) use excerpt::{Excerpt, Page, Source, in_units};
pub(crate) use masker::Masker;
