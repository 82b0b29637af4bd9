use std::fmt;

/// Why a model could not be set up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct ConfigError {
    /// The model's key, when it is one of several.
    pub model: Option<String>,
    /// What is wrong.
    pub kind: ConfigErrorKind,
}

/// What is wrong with a model's set-up.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigErrorKind {
    /// The text is not `provider/name` with a known provider.
    #[error("`{0}` is not `provider/name`; the providers are {all}", all = crate::Provider::listed())]
    BadName(String),
    /// The provider's usual variable is unset or empty.
    #[error("the environment variable {variable} is not set; set it, or give the model `{key}`")]
    MissingVariable {
        /// The variable's name.
        variable: &'static str,
        /// The setting that would stand in for it.
        key: &'static str,
    },
    /// A setting has a value that cannot work.
    #[error("`{key}` {why}")]
    Invalid {
        /// The setting.
        key: &'static str,
        /// What is wrong with it.
        why: String,
    },
    /// `fallback` names no model.
    #[error("`fallback` names `{0}`, which is not a key of `models`")]
    UnknownFallback(String),
    /// These models fall back on each other.
    #[error("`fallback` goes round in a cycle: {}", .0.join(" -> "))]
    FallbackCycle(Vec<String>),
}

impl ConfigError {
    pub(crate) fn invalid(key: &'static str, why: impl Into<String>) -> Self {
        ConfigErrorKind::Invalid { key, why: why.into() }.into()
    }

    pub(crate) fn of(self, model: &str) -> Self {
        Self { model: Some(model.into()), ..self }
    }
}

impl From<ConfigErrorKind> for ConfigError {
    fn from(kind: ConfigErrorKind) -> Self {
        Self { model: None, kind }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.model {
            Some(model) => write!(f, "model `{model}`: {}", self.kind),
            None => self.kind.fmt(f),
        }
    }
}
