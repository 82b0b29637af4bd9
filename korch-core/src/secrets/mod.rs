//! Keeps secrets out of text: those that are known, and those that show by their shape or name.

mod credentials;
mod escapes;
mod key_blocks;
mod known;
mod names;
mod secret;
mod settings;
mod spans;
#[cfg(test)]
mod tests;
mod weak;
mod wrapped;

pub use credentials::mask_credentials;
pub use known::Secrets;
pub use secret::Secret;
pub use settings::mask_settings;
pub use spans::MASK;
