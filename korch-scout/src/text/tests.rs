use korch_core::MASK;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Settings;

fn masker(context: &str) -> Masker {
    Masker::new(&Settings::default(), context)
}

fn file(bytes: &[u8], limit: usize) -> Excerpt {
    let mut ends = Ends::default();
    bytes.chunks(7).for_each(|chunk| ends.push(chunk, limit));
    assert!(!ends.is_binary());
    ends.excerpt(Source::File { size: ends.size }, &masker(""))
}

fn numbered(lines: usize) -> String {
    (1..=lines).map(|n| format!("line {n:04}\n")).collect()
}

fn page(lines: usize, offset: i64, limit: u64) -> Excerpt {
    let page = Page::new(Some(offset), Some(limit)).unwrap();
    file(numbered(lines).as_bytes(), 1 << 20).page(page).unwrap()
}

#[test]
fn a_long_file_gives_its_size_and_both_ends() {
    for limit in [1 << 20, 400] {
        assert_eq!(
            file(numbered(1000).as_bytes(), limit).fit(300).to_string(),
            "[The file has 10000 bytes (9.8 KiB). Shown: only the first 1 and the last 3 lines. \
             Read on with offset 2, or back with offset -6 and limit 3.]\n\
             line 0001\n[…]\nline 0998\nline 0999\nline 1000\n"
        );
    }
}

#[test]
fn a_page_says_where_it_is_and_how_to_go_on() {
    for (page, note, first) in [
        (page(9, 3, 2), "lines 3 to 4 of 9. Read on with offset 5.]", "line 0003"),
        (page(9, 8, 5), "lines 8 to 9 of 9. That is the end.]", "line 0008"),
        (page(9, -2, 0), "lines 8 to 9 of 9. Read back with offset 6 and limit 2.]", "line 0008"),
        (page(9, -11, 4), "lines 1 to 2 of 9. Read on with offset 3.]", "line 0001"),
        (page(9, 10, 0), "It has no lines at that offset, of 9.]", ""),
        (page(9, i64::MAX, u64::MAX), "It has no lines at that offset, of 9.]", ""),
        (page(9, i64::MIN, 0), "lines 1 to 9 of 9. That is the end.]", "line 0001"),
        (page(99, 5, 0).fit(280), "lines 5 to 6 of 99. Read on with offset 7.]", "line 0005"),
        (
            page(99, -90, 0).fit(280),
            "98 to 99 of 99. Read back with offset 96 and limit 2.]",
            "line 0098",
        ),
    ] {
        let text = page.to_string();
        let (head, lines) = text.split_once('\n').unwrap();
        assert!(head.ends_with(note), "{text}");
        assert_eq!(lines.lines().next().unwrap_or_default(), first);
    }
}

#[test]
fn a_page_of_a_long_output_is_given_only_from_what_was_kept() {
    let page = |offset| file(numbered(1000).as_bytes(), 400).page(Page { offset, limit: Some(1) });
    assert_eq!(page(2).unwrap().start, "line 0002\n");
    assert_eq!(page(-2).unwrap().start, "line 0999\n");
    assert!(page(500).is_err() && page(-500).is_err());
}

#[test]
fn the_password_files_of_a_host_are_masked() {
    for line in [
        "root:<$y$j9T$salt$Zq81kdLLp0Zq81kdLLp0Zq81kdLLp0>:19000:0:99999:7:::",
        "ann:<$apr1$salt$Zq81kdLLp0Zq81kdLLp0Zq>",
        "db.internal:5432:shop:app:<Zq81kdLLp0>",
        "./.pgpass:1:*:*:*:app:<Zq81kdLLp0>",
        "machine example.org login ann password <Zq81kdLLp0> account a",
        "  password <Zq81kdLLp0>",
        "root:x:0:0:root:/root:/bin/bash",
        "app.log:1234:10:00:01",
        "Failed password for ann; login again",
        "password required pam_unix.so",
    ] {
        let masked = match (line.split_once('<'), line.split_once('>')) {
            (Some((before, _)), Some((_, after))) => format!("{before}{MASK}{after}"),
            _ => line.to_owned(),
        };
        assert_eq!(masker("").mask(&line.replace(['<', '>'], "")), masked);
    }
}

#[test]
fn a_quote_that_is_never_closed_does_not_hide_the_rest_of_a_log() {
    let log = "10:01 WARN got token=\"Xk29fjQ0\n10:02 ERROR disk full\n";
    assert_eq!(masker(log).mask(log), log.replace("Xk29fjQ0", MASK));
}

#[test]
fn logs_are_text_however_they_were_saved() {
    let text = numbered(100) + "café 上\n";
    let utf16 = |to_bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes))
    };
    for bytes in
        [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), format!("\u{feff}{text}").into()]
    {
        assert_eq!(file(&bytes, 1 << 20).to_string(), text);
        for limit in [200, 202] {
            assert!(file(&bytes, limit).to_string().ends_with("line 0100\ncafé 上\n"));
        }
    }
    assert_eq!(file(b"caf\xe9\n", 100).to_string(), "caf\u{fffd}\n");
    let rotated = "\0".repeat(5000) + "first\nsecond\n";
    assert_eq!(file(rotated.as_bytes(), 1 << 20).to_string(), "[NUL bytes]first\nsecond\n");
    assert!(file(rotated.as_bytes(), 1000).to_string().ends_with("[NUL bytes]first\nsecond\n"));
}

#[test]
fn a_secret_is_masked_without_its_name_if_its_source_is_known() {
    let source = "USER=ann\nDB_PASS=sesame\nAPI_TOKEN=\"Xk29fjQ0zzP1\"\n";
    let masked = masker(source).mask("ann\nsesame\n\"Xk29fjQ0zzP1\"\nsesame seeds\n");
    assert_eq!(masked, format!("ann\n{MASK}\n\"{MASK}\"\nsesame seeds\n"));
}

#[test]
fn hashes_paths_and_certificates_stay() {
    let certificate = "MIIBszCCAVmgAwIBAgIUQk9HVVMgQ0VSVElGSUNBVEUgRk9SIEEgVEVTVDAKBggq";
    let text = format!(
        "{}\n/var/lib/Docker/overlay2/{}\n-----BEGIN CERTIFICATE-----\n{certificate}\n",
        "9f86d081".repeat(8),
        "x".repeat(39)
    );
    assert_eq!(masker("").mask(&text), text);
    assert_eq!(
        masker("").mask(&format!("k:2:{certificate}\nk:3:AbCd==\n")),
        format!("k:2:{MASK}\nk:3:{MASK}\n")
    );
}

#[test]
fn what_a_short_answer_leaves_goes_to_the_long_ones() {
    assert_eq!(fair_shares(&[900, 10, 500, 0], 310), [150, 10, 150, 0]);
    assert_eq!(fair_shares(&[5, 6], 100), [5, 6]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_text_fits_its_room_and_says_when_it_is_cut(
        text in "(é{0,300}\n|a\n|\n){0,20}x?",
        limit in 1..3000usize,
        room in 260..2000usize,
    ) {
        let excerpt = file(text.as_bytes(), limit).fit(room);
        let shown = excerpt.to_string();
        prop_assert!(shown.len() <= room);
        prop_assert!(shown == text || shown.starts_with("[The file has"));
        prop_assert!(text.starts_with(&excerpt.start));
        prop_assert!(text.ends_with(excerpt.end.as_deref().unwrap_or_default()));
    }

    #[test]
    fn masking_keeps_the_lines(
        text in "(password=|token: \"|\"|\n|\r\n|secret: \\|\n  |Xk29fjQ0zzP1| |\\[korch:masked\\]){0,16}",
    ) {
        prop_assert_eq!(masker(&text).mask(&text).matches('\n').count(), text.matches('\n').count());
    }
}
