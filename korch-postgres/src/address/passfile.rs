//! libpq's password file, usually `~/.pgpass`.

use std::path::Path;

/// Lines of `host:port:database:user:password`.
#[derive(Default)]
pub(super) struct Passfile(String);

impl Passfile {
    /// A file that is missing has no lines. The error says why one that exists is ignored.
    pub fn read(path: &Path) -> Result<Self, String> {
        let Ok(metadata) = path.metadata() else { return Ok(Self::default()) };
        let ignored = |why: &str| format!("the password file {} is ignored: {why}", path.display());
        if !metadata.is_file() {
            return Err(ignored("it is not a plain file"));
        }
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
            return Err(ignored("others have access to it, which `chmod 600` ends"));
        }
        let bytes = std::fs::read(path).map_err(|why| ignored(&why.to_string()))?;
        Ok(Self(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into()))
    }

    /// The password on the first line that matches the host, port, database and user.
    pub fn password(&self, login: [&str; 4]) -> Option<String> {
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|mut line| {
            for wanted in login {
                line = match line.strip_prefix("*:") {
                    Some(rest) => rest,
                    None => match first_field(line) {
                        (field, rest) if field == wanted => rest?,
                        _ => return None,
                    },
                };
            }
            Some(first_field(line).0)
        })
    }
}

/// The text before the first unescaped colon, and what follows that colon.
fn first_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut chars = line.chars();
    while let Some(next) = chars.next() {
        match next {
            ':' => return (field, Some(chars.as_str())),
            '\\' => field.push(chars.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}
