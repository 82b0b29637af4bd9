//! Where the text of a call's arguments comes from. Nothing here judges what text means: it only
//! finds where it has stood, word for word.

mod addresses;
mod ledger;
mod words;

pub(crate) use addresses::{addresses, for_each_address, urls_in_arguments, without_scheme};
pub(crate) use ledger::{Ledger, Text};
pub(crate) use words::stands_in;
