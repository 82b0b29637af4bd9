//! A form's fields, for one that repeats a name or has files.

use axum::Form;
use axum::extract::{FromRequest, Request};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::reply::Problem;

/// Of a request. It holds the 20 MiB of files that `assets/forms.js` lets a form send.
pub const MAX_BODY_BYTES: usize = 32 << 20;

pub struct Fields(Vec<(String, String)>);

pub struct Upload {
    /// As the browser gave it: text to show, and no path to use.
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Fields {
    /// The first value of this name, or an empty one.
    pub fn get<'a>(&'a self, name: &'a str) -> &'a str {
        self.all(name).next().unwrap_or_default()
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(it, _)| it == name).map(|(_, value)| value.as_str())
    }

    /// The files of an `input type="file"`. The script sends each as `BASE64:NAME`.
    pub fn files(&self, name: &str) -> Result<Vec<Upload>, Problem> {
        let upload = |value: &str| {
            let (data, name) = value.split_once(':')?;
            Some(Upload { name: name.into(), bytes: BASE64_STANDARD.decode(data).ok()? })
        };
        let files = self.all(name).map(upload).collect::<Option<_>>();
        files.ok_or_else(|| Problem::new(format_args!("the field {name} does not hold a file")))
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        match Form::from_request(request, state).await {
            Ok(Form(fields)) => Ok(Self(fields)),
            Err(refusal) => Err(Problem { status: refusal.status(), ..Problem::new(refusal) }),
        }
    }
}
