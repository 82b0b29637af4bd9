//! Large text of which a process holds one copy, however often it is made or read from a store.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::{Arc, LazyLock, Weak};

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, Serializer};

#[derive(Default)]
struct Pool {
    hasher: RandomState,
    texts: Mutex<HashMap<u64, Weak<Entry>>>,
}

static POOL: LazyLock<Pool> = LazyLock::new(Pool::default);

#[derive(Debug, PartialEq, Eq)]
struct Entry {
    hash: u64,
    text: Box<str>,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut texts = POOL.texts.lock();
        // Another may have taken its place.
        if texts.get(&self.hash).is_some_and(|entry| entry.strong_count() == 0) {
            texts.remove(&self.hash);
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub(super) struct Interned(Arc<Entry>);

impl From<String> for Interned {
    fn from(text: String) -> Self {
        let hash = POOL.hasher.hash_one(&text);
        let new = Arc::new(Entry { hash, text: text.into() });
        // No entry may be dropped under the lock.
        let known = {
            let mut texts = POOL.texts.lock();
            let known = texts.get(&hash).and_then(Weak::upgrade);
            if known.is_none() {
                texts.insert(hash, Arc::downgrade(&new));
            }
            known
        };
        Self(known.filter(|known| *known == new).unwrap_or(new))
    }
}

impl Deref for Interned {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.text
    }
}

impl Serialize for Interned {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_texts_share_one_copy_which_goes_with_the_last() {
        let first = Interned::from("shared in this test alone".to_owned());
        let second: Interned = serde_json::from_str("\"shared in this test alone\"").unwrap();
        assert!(Arc::ptr_eq(&first.0, &second.0));
        let hash = first.0.hash;
        drop(first);
        assert!(POOL.texts.lock().contains_key(&hash));
        drop(second);
        assert!(!POOL.texts.lock().contains_key(&hash));
    }
}
