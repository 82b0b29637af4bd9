//! Where the text of a call's arguments comes from. Nothing here judges what text means: it only
//! finds where it has stood, word for word.

mod addresses;
mod ledger;
mod words;

pub(crate) use addresses::{urls_in_arguments, urls_in_text};
pub(crate) use ledger::{Ledger, Text};
pub(crate) use words::stands_in;
