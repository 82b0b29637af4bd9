//! `korch ui` and `korch serve`.
#![expect(clippy::panic, reason = "a fixture that fails should stop its test")]

mod agreement;
mod browser;
mod cards;
mod chat;
mod gallery;
mod in_browser;
mod inbox;
mod inbox_in_browser;
mod over_http;
mod puppet;
mod reports;
mod seed;
mod served;
mod shell;
mod site;
