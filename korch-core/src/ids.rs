//! Ids. Each reads as a `&str`, and is made from any string.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $id:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $id(Arc<str>);

        impl $id {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $id {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $id {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $id {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $id {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }

        impl From<&str> for $id {
            fn from(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl From<String> for $id {
            fn from(text: String) -> Self {
                Self(text.into())
            }
        }

        impl From<&String> for $id {
            fn from(text: &String) -> Self {
                text.as_str().into()
            }
        }

        impl From<&$id> for $id {
            fn from(id: &$id) -> Self {
                id.clone()
            }
        }

        impl From<$id> for String {
            fn from(id: $id) -> Self {
                id.as_str().into()
            }
        }

        impl From<&$id> for String {
            fn from(id: &$id) -> Self {
                id.as_str().into()
            }
        }

        id!(@compares $id: str, &str, String);
    };
    (@compares $id:ident: $($text:ty),*) => {$(
        impl PartialEq<$text> for $id {
            fn eq(&self, text: &$text) -> bool {
                self[..] == text[..]
            }
        }

        impl PartialEq<$id> for $text {
            fn eq(&self, id: &$id) -> bool {
                self[..] == id[..]
            }
        }
    )*};
}

id! {
    /// Names a run within its store.
    RunId
}

id! {
    /// Names a pause. No two runs share one, even if they have the same id.
    PauseId
}
