//! What a check returns.

use std::fmt::Debug;

/// `Err` says what is wrong.
pub type Checked<T = ()> = Result<T, String>;

pub fn same<T: PartialEq + Debug>(what: &str, found: T, expected: T) -> Checked {
    match found == expected {
        true => Ok(()),
        false => Err(format!("the {what} is {found:?}, not {expected:?}")),
    }
}

/// As [`same`], and shows only the first difference.
pub fn same_list<T: PartialEq + Debug>(what: &str, found: &[T], expected: &[T]) -> Checked {
    (0..found.len().max(expected.len()))
        .try_for_each(|position| same(what, found.get(position), expected.get(position)))
}

pub fn ensure(holds: bool, fault: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(fault()) }
}
