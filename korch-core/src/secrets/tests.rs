use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::credentials::mask_credentials;
use super::known::Secrets;
use super::secret::Secret;
use super::settings::mask_settings;
use super::spans::MASK;

fn found(name: &str, value: &str) -> Vec<String> {
    Secret::in_setting(name, value).iter().map(|secret| secret.expose().into()).collect()
}

fn knowing(secrets: &[&str]) -> Secrets {
    secrets.iter().copied().map(Secret::from).collect()
}

/// A seeded stream of numbers below a bound.
fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}

fn noise(bytes: usize) -> String {
    let mut roll = dice(7);
    BASE64_STANDARD.encode((0..bytes).map(|_| roll(256) as u8).collect::<Vec<_>>())
}

fn alphanumeric(length: usize) -> String {
    noise(2 * length).replace(['+', '/'], "")[..length].into()
}

/// Each case marks what must be masked with « and ».
fn assert_masks(mask: impl Fn(&str) -> String, cases: &[&str]) {
    for case in cases {
        let parts = case.split(['«', '»']).enumerate();
        let expected: String =
            parts.map(|(at, part)| if at % 2 == 1 { MASK } else { part }).collect();
        assert_eq!(mask(&case.replace(['«', '»'], "")), expected, "{case}");
        assert_eq!(mask(&expected), expected, "masked again");
    }
}

#[test]
fn secret_names_are_known_by_their_words() {
    let names = "DB_PASS githubPat X-Auth MYSQL_PWD PGPASSWORD APIKEY X-APIKey db.credentials \
        SSHPASS SECRET_KEY_BASE GITHUB_TOKEN_2 Cookie AUTH_PROD VAULT_SECRET_ID API_KEYS PWD";
    for name in names.split_whitespace() {
        assert_eq!(found(name, "Zq81-made-up-Lp0"), ["Zq81-made-up-Lp0"], "{name}");
    }
}

#[test]
fn ordinary_settings_are_no_secrets() {
    let settings = "PASSENGER=Ann-Smith-1970 PATH=bin:sbin:x86 AUTHOR=Ann-Smith PWD=/home/ann/x1 \
        OLDPWD=/srv/a2b3c4 REGION=us-east-1 AUTH_MODE=oauth2-device APP_AUTH=oauth2-device \
        MAX_TOKENS=100000000 OUTPUT_TOKENS=100000000 TOKEN_URL=https://id.example/oauth2/token \
        KEY_PATH=keys/a.pem GOOGLE_APPLICATION_CREDENTIALS=/etc/gcp.json USE_AUTH=disabled \
        KEYCLOAK_REALM=customers-eu JIRA_PROJECT_KEY=PLATFORM TOKENIZER=cl100k_base \
        AUTH_USER=ann@example.org BYPASS=internal-hosts API_KEY_HEADER=X-Api-Key TOKEN=${TOKEN}";
    for (name, value) in settings.split_whitespace().filter_map(|pair| pair.split_once('=')) {
        assert_eq!(found(name, value), [""; 0], "{name}");
    }
}

#[test]
fn secrets_inside_a_value_are_found_under_any_name() {
    assert_eq!(found("TOKEN_SERVICE", &alphanumeric(32)), [alphanumeric(32)]);
    assert_eq!(found("Authorization", "Bearer ${TOKEN}"), [""; 0]);
    assert_eq!(found("X", "Bearer sesame-sesame"), ["sesame-sesame"]);
    assert_eq!(found("DB", "postgres://me:p@ss-w0rd@host/db"), ["p@ss-w0rd"]);
    assert_eq!(found("DB", "Server=db;Pwd=open sesame;Port=1"), ["open sesame"]);
    assert_eq!(found("URL", "https://x.example/?api_key=sesame-1&v=2"), ["sesame-1"]);
    assert_eq!(found("HEADERS", r#"{"Authorization": "Bearer sesame-1"}"#), ["sesame-1"]);
}

#[test]
fn overlapping_secrets_leave_nothing() {
    let secrets = knowing(&["aaaa-bbbb", "bbbb-cccc"]);
    assert_masks(|text| secrets.mask(text).into(), &["1 «aaaa-bbbb-cccc» 2 «aaaa-bbbb» aaaa"]);
}

#[test]
fn a_secret_is_found_under_any_stack_of_encoders() {
    fn escaping(text: &str, escape: fn(u16) -> String, keeps: fn(char) -> bool) -> String {
        let units =
            |c: char| c.encode_utf16(&mut [0; 2]).iter().map(|unit| escape(*unit)).collect();
        text.chars().map(|c| if keeps(c) { c.to_string() } else { units(c) }).collect()
    }
    fn serde(text: &str) -> String {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].into()
    }
    let encoders: [fn(&str) -> String; 6] = [
        serde,
        |text| serde(text).replace('/', "\\/"),
        |text| {
            escaping(
                &serde(text),
                |unit| format!("\\u{unit:04x}"),
                |c| c.is_ascii() && !"&<>".contains(c),
            )
        },
        |text| escaping(text, |unit| format!("\\u{unit:04X}"), |c| c.is_ascii_alphanumeric()),
        |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
        |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string().replace("%2F", "%2f"),
    ];
    let mut roll = dice(1);
    for secret in
        ["Zq7&made<Up", "£🔑 made+up", "\"made\\new\nline/", "100%41&up", "made/up+91", "парольчик"]
    {
        let secrets = knowing(&[secret, "another-one"]);
        for _ in 0..200 {
            let stack: Vec<_> = (0..roll(6)).map(|_| encoders[roll(encoders.len())]).collect();
            let encoded = stack.iter().fold(secret.to_owned(), |text, encode| encode(&text));
            assert_eq!(secrets.mask(&format!("x {encoded} y")), format!("x {MASK} y"), "{encoded}");
        }
    }
}

#[test]
fn a_secret_is_found_decoded_in_a_form_and_in_base64() {
    let secrets = knowing(&["p%40ss-w0rd", "open sesame!"]);
    assert_masks(|text| secrets.mask(text).into(), &["«p@ss-w0rd» q=«open+sesame%21»&r"]);
    for user in ["", "a:", "ann:"] {
        let header = BASE64_STANDARD.encode(format!("{user}open sesame!"));
        let left = secrets.mask(&header).replace(MASK, "");
        assert!(left.len() <= header.len() - 15, "{left}");
    }
}

#[test]
fn a_short_or_plain_password_is_masked_where_it_is_one() {
    let settings = [("PGPASSWORD", "postgres"), ("PIN_PASS", "1234"), ("DB_PASS", "hunter2")];
    let secrets: Secrets =
        settings.iter().flat_map(|(name, it)| Secret::in_setting(name, it)).collect();
    let cases = [
        "postgres://postgres:«postgres»@db/postgres has 1234 rows",
        "PGPASSWORD=«postgres» PGUSER=postgres password=postgresql",
        r#"{\"Password\": \"«1234»\"} tried «hunter2»"#,
    ];
    assert_masks(|text| secrets.mask(text).into(), &cases);
    let mut value = json!({"user": "postgres", "password": "postgres"});
    secrets.mask_value(&mut value);
    assert_eq!(value, json!({"user": "postgres", "password": MASK}));
}

#[test]
fn keys_and_numbers_of_a_value_are_masked() {
    let mut value = json!({"a": [48_151_623, 42], "is-48151623": true});
    knowing(&["48151623"]).mask_value(&mut value);
    assert_eq!(value, json!({"a": [MASK, 42], format!("is-{MASK}"): true}));
}

#[test]
fn pieces_are_masked_like_the_whole_wherever_they_are_cut() {
    let parts = [
        "aaaa",
        "-",
        "bbbb",
        "&",
        "\\",
        "\\\\",
        "u0026",
        "%",
        "26",
        "25",
        "%5C",
        "n",
        "\n",
        "é",
        "%C3",
        "%A9",
        "\\ud83d",
        "\\udd11",
        "🔑",
        " ",
        "pass",
        "=",
        ":",
        "@",
        "word",
        "\"",
        "aaaa-bbbb",
        "aaaa\\u0026bbbb",
        "pass=word",
        "/",
        "aaaa\\/bbbb",
    ];
    let plain = ["aaaa-bbbb", "bbbb-aaaa", "aaaa&bbbb", "aaaa🔑bbbbé", "word"];
    let mut roll = dice(2);
    let mut masks = 0;
    for secrets in [
        knowing(&plain),
        knowing(&["aaaa/bbbb", "aaaa&bbbb"]),
        knowing(&[&plain[..], &["naaaa\nbbbb", "\"aaaa\\bbbb"]].concat()),
    ] {
        for _ in 0..4000 {
            let text: String = (0..roll(14)).map(|_| parts[roll(parts.len())]).collect();
            let (mut held, mut shown, mut rest) = (String::new(), String::new(), text.as_str());
            while !rest.is_empty() {
                let (piece, later) = rest.split_at(rest.ceil_char_boundary(1 + roll(5)));
                shown += &secrets.mask_piece(&mut held, piece);
                rest = later;
            }
            masks += shown.matches(MASK).count();
            assert_eq!(shown + &secrets.mask(&held), secrets.mask(&text), "{text}");
        }
    }
    assert!(masks > 1000);
}

#[test]
fn ordinary_pieces_are_not_held_back() {
    let mut held = String::new();
    assert_eq!(knowing(&["aaaa-bbbb"]).mask_piece(&mut held, "50% of it, aaaa"), "50% of it, ");
}

#[test]
fn tokens_are_masked_by_their_shapes() {
    let shapes = [
        ("ghp_", 36),
        ("github_pat_", 82),
        ("glpat-", 20),
        ("xoxb-12-34-", 24),
        ("AIza", 35),
        ("sk_live_", 24),
        ("sk-", 48),
        ("sk-proj-", 100),
        ("sk-ant-api03-", 95),
        ("npm_", 36),
        ("pypi-AgE", 60),
        ("hf_", 34),
        ("eyJhbGciOiJIUzI1NiJ9.eyJhIjoxfQ.", 43),
    ];
    for (prefix, length) in shapes {
        let token = format!("«{prefix}{}»", alphanumeric(length));
        let case = format!("{token}, \"a\\n{token}\" t%3D{token}.");
        assert_masks(|text| mask_credentials(text).into(), &[&case]);
    }
    let cases = [
        &format!("«AKIA{}» aws_secret_access_key = «{}»", "Q7".repeat(8), noise(30)),
        &format!("Authorization: Bearer «{}»", alphanumeric(30)),
        &format!("https://hooks.slack.com/services/T1/B2/«{}»", alphanumeric(24)),
        r"redis://:«p@s#s»@cache:6379/0 amqp:\/\/ann:«1234»@mq",
    ];
    assert_masks(|text| mask_credentials(text).into(), &cases);
}

fn pem(kind: &str) -> (String, Vec<String>) {
    let lines: Vec<String> =
        noise(400).as_bytes().chunks(64).map(|line| String::from_utf8_lossy(line).into()).collect();
    (format!("-----BEGIN {kind}-----\n{}\n-----END {kind}-----", lines.join("\n")), lines)
}

#[test]
fn ordinary_text_has_no_credentials() {
    let code = "const A = \"-----BEGIN PRIVATE KEY-----\";\nparsePkcs8PrivateKey(text);\n\
        const B = \"-----END PRIVATE KEY-----\";";
    let cases = [
        "task-management-for-distributed-teams-2024 sk-learn-compatible-estimators-in-python3",
        "npm_config_registry_for_the_whole_company ASIAPACIFIC hf_hub_download Bearer tokens",
        "550e8400-e29b-41d4-a716-446655440000 da39a3ee5e6b4b0d3255bfef95601890afd80709",
        "http://host:8080/@ann ssh://git@host:22/x docker://alpine:3.18@sha256:ab http://[::1]:1/@a",
        "postgres://ann:${PASS}@db eyJwYWdlIjoyLCJzaXplIjoxMDAsInNvcnQiOiJuYW1lIn0",
        "It starts with -----BEGIN PRIVATE KEY----- and ends with -----END PRIVATE KEY-----.",
        code,
        "('http://host:80','ann@example.org') http://localhost:PORT/@vite/client",
        &pem("CERTIFICATE").0,
        &pem("PUBLIC KEY").0,
        &BASE64_STANDARD.encode(pem("CERTIFICATE").0),
        &noise(300_000),
    ];
    assert_masks(|text| mask_credentials(text).into(), &cases);
}

#[test]
fn a_private_key_is_masked_however_it_is_shown() {
    let numbered = |text: &str, prefix: &str| -> String {
        text.lines().enumerate().map(|(at, line)| format!("{prefix}{at}:\t{line}\n")).collect()
    };
    let mut keys: Vec<_> = ["RSA ", "OPENSSH ", "ENCRYPTED ", ""]
        .map(|kind| pem(&format!("{kind}PRIVATE KEY")))
        .into();
    let (pgp, lines) = pem("PGP PRIVATE KEY BLOCK");
    keys.push((pgp.replacen('\n', "\nVersion: 2\n\n", 1), lines.clone()));
    keys.push((format!("Private-Lines: 9\n{}\nPrivate-MAC: 00", lines.join("\n")), lines));
    for (key, lines) in keys {
        let json = Value::from(key.as_str()).to_string();
        for shown in [
            key.clone(),
            key.replace('\n', "\r\n"),
            key.replace('\n', " "),
            json.replace('/', "\\/").replace('+', "\\u002B"),
            Value::from(json).to_string(),
            numbered(&key, "   "),
            numbered(&key, "/home/ann/.ssh/id_rsa:"),
            key[..key.len() / 2].into(),
            key[key.len() / 2..].into(),
            numbered(&key[key.len() / 2..], ""),
        ] {
            let text = format!("before\n{shown}\nafter");
            let masked = mask_credentials(&text);
            assert!(masked.starts_with("before\n") && masked.ends_with("\nafter"), "{masked}");
            let mut pieces =
                lines.iter().flat_map(|line| (8..line.len()).map(|end| &line[end - 8..end]));
            assert!(!pieces.any(|piece| masked.contains(piece)), "{masked}");
        }
    }
    let (key, certificate) = (pem("EC PRIVATE KEY").0, pem("CERTIFICATE").0);
    assert!(mask_credentials(&format!("{key}\n{certificate}")).ends_with(&certificate));
    assert_eq!(mask_credentials(&BASE64_STANDARD.encode(&key)), MASK);
    let file = json!({"private_key": key, "id": 7}).to_string();
    assert_eq!(serde_json::from_str::<Value>(&mask_credentials(&file)).unwrap()["id"], 7);
}

#[test]
fn the_values_of_secret_names_are_masked_in_any_format() {
    let cases = [
        "\u{feff}DB_PASS=«two words» # note\r\nexport API_KEY='«a b»'\r\nREGION=eu\r\nTOKEN=\r\n",
        "db:\n  password: «admin»\n  user: ann\n  secret: |\n    «one\n    two»\n  port: 1\n",
        "- name: DB_PASSWORD\n  value: «admin»\n- name: MODE\n  value: fast\n",
        r#"{"password": "«a\"b»", "token": null, "auth": {"pwd": «1234»}, "key": "name"}"#,
        r#"{"body": "{\"apiKey\":\"«abc»\",\"n\":1}", "Env": ["DB_PASS=«a b»", "A=1"]}"#,
        "[db]\npassword = \"\"\"«a\nb»\"\"\"\napi_keys = [\"«one\", \"two»\"]\nmax_tokens = 100\n",
        "PWD=/root\0DB_PASS=«a b»\0HOME=/root\0app\0--token\0«abc»\0-v",
        "app --password «x1» --api-key=«abc» --token-file t.txt --auth --verbose",
        "PWD=/root DB_PASS=«abc» USER=ann",
        "app[1]: token=\"«abc»\nERROR disk full\nexport DB_PASS=\"«two\nlines»\"",
        "/srv/app/.env:3:DB_PASS=«two words»\n/etc/passwd:root:x:0\n",
        "<password>«a b»</password> GET /?token=«abc»&page=2",
        "Authorization: Basic «YTpi»\nrequirepass «abc»\n//r.example/:_authToken=«abc»",
        "Failed password for ann\n--- PASS: TestA\nauth: failed\npassword: ${PASS}\nif token == x",
    ];
    assert_masks(|text| mask_settings(text).into(), &cases);
}

#[test]
fn no_mix_of_markers_makes_masking_panic() {
    let parts = [
        "-----BEGIN ",
        "-----END ",
        "PRIVATE KEY",
        "-----",
        " BLOCK",
        "Private-",
        "MAC:",
        "Lines:",
        "\n",
        "\\",
        "é",
        "\"",
        "'",
        "password",
        "=",
        ":",
        " ",
        "|",
        "[",
        "]",
        "://",
        "@",
        "Bearer",
        "sk-",
        "eyJ",
        ".",
        "AKIA",
        "value",
        "--",
        "<",
        ">",
        "QUJDREVGRzAxMjM0NTY3",
        "\u{a0}",
    ];
    let mut roll = dice(3);
    for _ in 0..20_000 {
        let text: String = (0..roll(16)).map(|_| parts[roll(parts.len())]).collect();
        let masked = mask_settings(&text);
        assert!(masked == text || masked.contains(MASK));
        assert!(found("x", &text).iter().all(|secret| text.contains(secret)));
    }
}

#[test]
fn a_secret_is_found_across_the_lines_of_base64() {
    let token = alphanumeric(26);
    let secrets = knowing(&[&token]);
    for (width, end) in [(76, "\n"), (64, "\r\n")] {
        for lead in 0..120 {
            let encoded = BASE64_STANDARD.encode("x".repeat(lead) + &token + &"y".repeat(70));
            let lines = encoded.as_bytes().chunks(width).map(|line| str::from_utf8(line).unwrap());
            let masked = secrets.mask(&lines.collect::<Vec<_>>().join(end)).replace(end, "");
            assert_eq!(masked, secrets.mask(&encoded), "{lead} bytes before it");
            assert!(masked.contains(MASK));
        }
    }
}
