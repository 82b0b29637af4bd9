//! `ip`, whose words may all be cut short. They are written in full, since `ip l s` means `set`.

use super::operands::Call;
use crate::fault::{Result, refuse};
use crate::ssh::quote;
use crate::target::one_line;

pub(super) const OPTIONS: &str =
    "-4 -6 -br -brief -c -d -details -h -j -json -o -oneline -p -pretty -s -stats";
/// In the order in which `ip` tries an abbreviation.
pub(super) const OBJECTS: [&str; 6] = ["address", "route", "rule", "neighbor", "neighbour", "link"];

pub(super) fn call(words: &[&str]) -> Result<Call> {
    let is_option = |word: &&&str| OPTIONS.split(' ').any(|option| option == **word);
    let (options, rest) = words.split_at(words.iter().take_while(is_option).count());
    let abbreviates = |word: &str, full: &str| !word.is_empty() && full.starts_with(word);
    let object =
        rest.first().and_then(|word| OBJECTS.into_iter().find(|full| abbreviates(word, full)));
    let verb = match rest.get(1) {
        None | Some(&"ls") => Some("show"),
        Some(word) if abbreviates(word, "show") || abbreviates(word, "list") => Some("show"),
        Some(word) => (abbreviates(word, "get") && object == Some("route")).then_some("get"),
    };
    let Some((object, verb)) = object.zip(verb) else {
        return refuse(format!(
            "`ip {}` is not allowed. It may show an address, link, neighbour, route or rule, as in \
             `ip -br address`, `ip -s link show eth0` and `ip route get 10.0.0.1`, with: {OPTIONS}",
            one_line(&words[..words.len().min(options.len() + 2)].join(" "))
        ));
    };
    // Colours would be escape codes in the result.
    let options = options.iter().copied().filter(|option| *option != "-c");
    let start = ["command ip"].into_iter().chain(options).chain([object, verb]).map(String::from);
    let filters = rest.iter().skip(2).map(|word| quote(word));
    Ok(Call { words: start.chain(filters).collect(), reads: Vec::new() })
}
