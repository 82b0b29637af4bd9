use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

const MAX_NAME_BYTES: usize = 64;
const MAX_CALL_ID_BYTES: usize = 40;

/// FNV-1a. Aliases and origins outlive a process, so the hash must never change.
pub(crate) fn fingerprint(text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}

pub(crate) fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// A call's id, or a stand-in for one that is too long or has a byte that is not `legal`.
pub(crate) fn call_id(id: &str, legal: impl Fn(u8) -> bool) -> Cow<'_, str> {
    if (1..=MAX_CALL_ID_BYTES).contains(&id.len()) && id.bytes().all(legal) {
        return id.into();
    }
    format!("call_{:016x}", fingerprint(id)).into()
}

/// Legal aliases for the names that a provider would refuse.
pub(crate) struct Names {
    any_initial: bool,
    aliases: HashMap<String, String>,
    real: HashMap<String, String>,
}

impl Names {
    pub fn new<'a>(tools: impl Iterator<Item = &'a str>, any_initial: bool) -> Self {
        let mut names = Self { any_initial, aliases: HashMap::default(), real: HashMap::default() };
        let (legal, refused): (Vec<_>, Vec<_>) = tools.partition(|name| names.is_legal(name));
        let legal: HashSet<&str> = legal.into_iter().collect();
        for name in refused {
            let (mut salt, mut wire) = (0, alias(name, 0));
            while legal.contains(wire.as_str()) || names.real.contains_key(&wire) {
                salt += 1;
                wire = alias(name, salt);
            }
            names.real.insert(wire.clone(), name.into());
            names.aliases.insert(name.into(), wire);
        }
        names
    }

    fn is_legal(&self, name: &str) -> bool {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && name.bytes().all(is_plain)
            && (self.any_initial || name.starts_with(is_initial))
    }

    /// The name to send, also for a tool that is not on offer or that a model made up.
    pub fn on_wire<'a>(&'a self, name: &'a str) -> Cow<'a, str> {
        if self.is_legal(name) {
            return name.into();
        }
        self.aliases.get(name).map_or_else(|| alias(name, 0).into(), Cow::from)
    }

    pub fn real(&self, on_wire: &str) -> String {
        self.real.get(on_wire).map_or(on_wire, String::as_str).into()
    }
}

fn is_initial(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}

/// As much of the name as can stay, and its hash: the same whichever other tools there are.
fn alias(name: &str, salt: u32) -> String {
    let initial = (!name.starts_with(is_initial)).then_some('_');
    let plain = name.chars().map(|c| if u8::try_from(c).is_ok_and(is_plain) { c } else { '_' });
    let stem: String = initial.into_iter().chain(plain).take(MAX_NAME_BYTES - 9).collect();
    format!("{stem}_{:08x}", (fingerprint(name) as u32).wrapping_add(salt))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_are_legal_distinct_and_lead_back() {
        let (long, longer, squatter) = ("x".repeat(65), "x".repeat(66), alias("a.b", 0));
        let tools = ["a.b", "a/b", "a_b", &squatter, &long, &longer, "天气", "", "3d"];
        let names = Names::new(tools.into_iter(), false);
        let sent: HashSet<_> = tools.iter().map(|name| names.on_wire(name)).collect();
        assert_eq!(sent.len(), tools.len());
        assert!(sent.iter().all(|name| names.is_legal(name)));
        assert_eq!(tools.map(|name| names.real(&names.on_wire(name))), tools);
    }

    #[test]
    fn an_alias_does_not_depend_on_the_other_tools() {
        let (alone, none) =
            (Names::new(["a"].into_iter(), true), Names::new(["a.b"].into_iter(), true));
        assert_eq!(alone.on_wire("a.b"), none.on_wire("a.b"));
        assert_eq!(fingerprint("a"), 0xaf63_dc4c_8601_ec8c);
    }
}
