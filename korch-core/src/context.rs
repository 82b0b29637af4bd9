use std::any::type_name;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::schema::check_depth;
use crate::secrets::Secrets;

const MAX_BYTES: usize = 64 << 10;

/// Whom a run is for, such as a tenant and a user. It is stored with the run as JSON, so it is
/// there after a resume in any process, and it passes from turn to turn. No model sees it.
///
/// It is no place for a key: keep an id in it, and look the key up by that.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Context(Option<Arc<Value>>);

impl Context {
    /// The context of a run that was given none.
    pub fn none() -> &'static Self {
        static NONE: Context = Context(None);
        &NONE
    }

    /// A context that holds this value.
    ///
    /// # Errors
    /// `INVALID` if it cannot be written as JSON, or is over 64 KiB as that.
    pub fn new(value: impl Serialize) -> Result<Self, Error> {
        let unusable = |why| Error::invalid(format!("the context cannot be stored: {why}"));
        let value = serde_json::to_value(value).map_err(|why| unusable(why.to_string()))?;
        check_depth(&value).map_err(|why| unusable(why.to_string()))?;
        Error::check_size("the context", value.to_string().len(), MAX_BYTES)?;
        Ok(Self((!value.is_null()).then(|| value.into())))
    }

    /// Whether the run was given none.
    pub fn is_none(&self) -> bool {
        self.0.is_none()
    }

    /// The context as JSON; null if there is none.
    pub fn as_value(&self) -> &Value {
        self.0.as_deref().unwrap_or(&Value::Null)
    }

    /// The context as a value of this type. Ask for an `Option` if a run may have none.
    ///
    /// # Errors
    /// `INVALID` if the run has no context, or one that does not fit the type.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self.as_value()).map_err(|why| {
            let kind = type_name::<T>();
            Error::invalid(match self.0 {
                None => format!("the run needs a context of the type `{kind}`, and was given none"),
                Some(_) => format!("the run's context is not of the type `{kind}`: {why}"),
            })
        })
    }

    /// Masks these secrets in it.
    pub fn mask(&mut self, secrets: &Secrets) {
        if let Some(value) = &mut self.0 {
            secrets.mask_value(Arc::make_mut(value));
        }
    }
}
