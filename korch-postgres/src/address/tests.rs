use super::*;

fn read(url: &str, variables: &[(&str, &str)]) -> Result<Address, String> {
    let variable =
        |name: &str| variables.iter().chain(&[("HOME", "/no/home")]).find(|it| it.0 == name);
    Address::read(url, |name| variable(name).map(|it| it.1.into()))
}

fn passwords(address: &Address) -> Vec<Option<&str>> {
    let text = |bytes| str::from_utf8(bytes).unwrap();
    address.servers.iter().map(|server| server.get_password().map(text)).collect()
}

#[test]
fn urls_are_read_as_people_write_them() {
    let variables = [("PGPASSWORD", "from-variable")];
    let url = " postgresql://me:p%40ss@db:6/runs?sslmode=require&options=-c%20a%3Db\n";
    let address = read(url, &variables).unwrap();
    assert_eq!(address.name, "db:6/runs");
    assert_eq!(address.servers[0].get_ssl_mode(), SslMode::Require);
    assert_eq!(address.servers[0].get_options(), Some("-c a=b"));
    for (url, password) in [
        (url, "p@ss"),
        ("postgres://me@db/runs", "from-variable"),
        ("postgres://me:a/b?c#d@db/runs", "a/b?c#d"),
        (r"postgres://me:it's \ 100%@db/runs", r"it's \ 100%"),
    ] {
        assert_eq!(passwords(&read(url, &variables).unwrap()), [Some(password)]);
    }
}

#[test]
fn what_the_url_leaves_out_comes_from_the_environment() {
    let variables = [("PGHOST", "env"), ("PGPORT", "7"), ("PGDATABASE", "base")];
    for (url, name) in [
        ("postgres://", "env:7/base"),
        ("postgres:///runs", "env:7/runs"),
        ("postgres://me@db", "db:7/base"),
        ("postgres://:6/", "env:6/base"),
        ("postgres://[::1]:6/runs", "::1:6/runs"),
        ("postgres://a:1,b/runs", "a:1,b:5432/runs"),
        ("postgres://%2Frun%2Fpg/runs", "/run/pg:7/runs"),
        ("postgres://db:1/a?host=b,c&port=2&dbname=d", "b:2,c:2/d"),
    ] {
        assert_eq!(read(url, &variables).unwrap().name, name, "{url}");
    }
    assert_eq!(read("postgres://me@", &[]).unwrap().name, format!("{}:5432/me", default_host()));
}

#[test]
fn a_mistake_is_named_without_the_password() {
    for (url, named) in [
        ("postgres://me:hunter@two@db/runs", "%40"),
        ("postgres://me:hunter@two?x@db/runs", "%40"),
        ("postgres://db/runs?password=hunter@two", "%40"),
        ("postgres://me:hunter%ff@db/runs", "%25"),
        ("postgres://me:hunter@db/runs?sslmode=yes", "verify-full"),
        ("postgres://me:hunter@db/runs?colour=red", "colour"),
        ("postgres://me:hunter@db:x/runs", "port"),
        ("postgres://me:hunter/runs", "port"),
        ("postgres://me:hunter@db/runs?port=1,2", "length"),
        ("postgres://me:hunter@db/runs?sslrootcert=/no/such.pem", "/no/such.pem"),
        ("postgres://me:hunter@db/runs?sslcert=a.pem", "sslkey"),
        ("mysql://me:hunter@db/runs", "postgres://"),
    ] {
        let why = read(url, &[]).err().unwrap();
        assert!(why.contains(named) && !why.contains("hunter") && !why.contains("two"), "{why}");
    }
}

#[cfg(unix)]
#[test]
fn a_password_comes_from_the_first_line_of_the_file_that_matches() {
    use std::os::unix::fs::PermissionsExt;
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join(".pgpass");
    let lines = [
        "\u{feff}first:5432:runs:me:one",
        "#db:*:*:*:comment",
        "",
        "db:6:*:*:other port",
        "db:*:runs",
        r"db:*:runs:me:a\:b\\c :ignored",
        r"\:\:1:*:*:*:six",
        r"\*:*:*:*:not a wildcard",
        "localhost:*:*:me:local",
        "*:*:*:me:any",
    ];
    std::fs::write(&path, lines.join("\r\n")).unwrap();
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    let at_home = [("HOME", home.path().to_str().unwrap())];
    for (url, expected) in [
        (
            "postgres://me@first,db,db:6/runs",
            &[Some("one"), Some(r"a:b\c "), Some("other port")][..],
        ),
        ("postgres://me@[::1]/runs", &[Some("six")]),
        ("postgres://me@/runs", &[Some("local")]),
        ("postgres://me@db/other", &[Some("any")]),
        ("postgres://you@db/runs", &[None]),
        ("postgres://me:given@db/runs", &[Some("given")]),
    ] {
        assert_eq!(passwords(&read(url, &at_home).unwrap()), expected, "{url}");
    }

    let named = [("PGPASSFILE", path.to_str().unwrap())];
    assert_eq!(passwords(&read("postgres://me@x", &named).unwrap()), [Some("any")]);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
    let address = read("postgres://me@x", &named).unwrap();
    assert_eq!(passwords(&address), [None]);
    assert!(address.warning.unwrap().contains("chmod 600"));
}
