use std::collections::BTreeSet;

use korch_core::{Error, Secrets, ToolSpec, check_depth};
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::id::check_id;

/// What the sender of a message brings to its turn, such as a page in a browser. It is stored with
/// the turn, so a resume in any process has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Client {
    /// Its own id for the message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
    /// Its own id for the request, which tells a new try of a message from a copy of an earlier one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<Digest>,
    /// The tools that [it runs](korch_core::Connector::in_client). One that has the name of a tool of
    /// the swarm's is left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<ToolSpec>,
    /// What it tells the model of itself, such as what is on its screen. This is outside text.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub context: String,
}

impl Client {
    /// How many tools it may have.
    pub const MAX_TOOLS: usize = 128;
    /// How large its tools may be as JSON, and how large its context.
    pub const MAX_BYTES: usize = 256 << 10;

    /// Checks that it can be stored, and shown to a model.
    ///
    /// # Errors
    /// `INVALID`, naming what is over a limit, or the tool that is unusable.
    pub fn check(&self) -> Result<(), Error> {
        self.message_id.iter().try_for_each(|id| check_id("message's id", id))?;
        Error::check_size("the client's context", self.context.len(), Self::MAX_BYTES)?;
        if self.tools.len() > Self::MAX_TOOLS {
            return Err(Error::invalid(format!("a client may have {} tools", Self::MAX_TOOLS)));
        }
        let bytes = serde_json::to_vec(&self.tools)?.len();
        Error::check_size("the client's list of tools", bytes, Self::MAX_BYTES)?;
        let mut names = BTreeSet::new();
        for ToolSpec { name, schema, .. } in &self.tools {
            check_id("tool's name", name)?;
            let unusable = |why| Error::invalid(format!("the client's tool `{name}`: {why}"));
            if !names.insert(name) {
                return Err(unusable("it is listed twice".into()));
            }
            if !schema.as_value().is_object() {
                return Err(unusable("its schema must be a JSON object".into()));
            }
            check_depth(schema.as_value()).map_err(unusable)?;
            schema.compile().map_err(|why| unusable(why.to_string()))?;
        }
        Ok(())
    }

    /// Masks these secrets in it.
    pub fn mask(&mut self, secrets: &Secrets) {
        secrets.mask_string(&mut self.context);
        for tool in &mut self.tools {
            secrets.mask_string(&mut tool.name);
            secrets.mask_string(&mut tool.description);
            tool.schema = secrets.mask_schema(&tool.schema);
        }
    }
}
