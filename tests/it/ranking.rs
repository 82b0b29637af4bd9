//! The ranking by words.

use korch::search::{Document, Index};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

fn found(index: &Index, query: &str) -> Vec<usize> {
    index.search_words(query, 10).iter().map(|hit| hit.position).collect()
}

#[track_caller]
fn assert_each_is_found(cases: &[(&str, &str)]) {
    let index = Index::new(cases.iter().map(|(text, _)| *text));
    for (position, (text, query)) in cases.iter().enumerate() {
        assert_eq!(found(&index, query).first(), Some(&position), "{query} in {text}");
    }
}

#[test]
fn words_are_found_in_any_script_and_inflection() {
    assert_each_is_found(&[
        ("Return a parcel", "returning parcels"),
        ("crm__parseHTTPHeader", "http headers"),
        ("Opens a GitHub issue", "github"),
        ("Shortens URLs", "url"),
        ("Authenticates a user", "auth"),
        ("Eine Rechnung senden", "Rechnungen"),
        ("Die Straße", "STRASSE"),
        ("Was kostet das", "was"),
        ("Возврат посылки", "посылку"),
        ("البحث عن الكتاب", "كتاب"),
        ("查询北京的天气预报", "天气怎么样"),
        ("注文をキャンセルする", "キャンセル"),
        ("환불을 요청합니다", "환불"),
        ("ตรวจสอบสภาพอากาศ", "อากาศ"),
        ("मौसम की स्थिति", "स्थिति"),
        ("用Python写", "python"),
        ("Fehler\u{ad}meldung", "fehlermeldung"),
    ]);
}

#[test]
fn accents_and_widths_make_no_difference() {
    assert_each_is_found(&[
        ("Café", "cafe"),
        ("re\u{301}sume\u{301}", "RÉSUMÉ"),
        ("ｗｉｄｅ ﬁle", "file"),
        ("Καιρός", "ΚΑΙΡΟΣ"),
        ("İstanbul", "istanbul"),
        ("красный", "красная"),
    ]);
}

#[test]
fn a_title_counts_most_grammar_least_and_ties_keep_their_order() {
    let index = Index::new([
        Document::new("other").title("other").details("refund"),
        Document::new("refund").title("other").details("other"),
        Document::new("other").title("refund").details("other"),
        Document::new("what is the").title("other").details("other"),
        Document::new("refund").title("other").details("other"),
        Document::new("nothing"),
    ]);
    assert_eq!(found(&index, "the refund"), [2, 1, 4, 0, 3]);
    assert_eq!(index.search_words("refund", 2).len(), 2);
    assert!(found(&index, " ?! ").is_empty() && found(&Index::default(), "refund").is_empty());
}

#[test]
fn an_index_that_was_changed_ranks_any_text_as_a_new_one_does() {
    let mut random = StdRng::seed_from_u64(21);
    let blocks = [0x20..0x7f, 0x61..0x66, 0xc0..0x370, 0x430..0x450, 0x621..0x653, 0x20..0x11000];
    let mut text = || -> String {
        let block = blocks[random.random_range(0..blocks.len())].clone();
        let letter = |at| if at % 7 == 6 { 0x20 } else { random.random_range(block.clone()) };
        (0..60).map(letter).filter_map(char::from_u32).collect()
    };
    let texts: Vec<_> = (0..600).map(|_| text()).collect();
    let mut changed = Index::new(&texts[..400]);
    changed.retain(|position| position % 3 != 0);
    changed.extend(&texts[400..]);
    let new = Index::new(changed.documents().to_vec());
    assert_eq!(new.documents().len(), 466);
    for query in texts.iter().step_by(7) {
        assert_eq!(changed.search_words(query, 5), new.search_words(query, 5));
    }
}

#[test]
fn a_word_or_a_query_past_its_limit_is_cut() {
    let index = Index::new(["x".repeat(1 << 20), "aB".repeat(1 << 16)]);
    assert_eq!(found(&index, &"x".repeat(64)), [0]);
    let words: Vec<_> = (0..2000).map(|number| format!("w{number}")).collect();
    assert_eq!(Index::new(&words).search_words(&words.join(" "), 2000).len(), 1024);
}
