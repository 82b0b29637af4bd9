//! A file's `models`: kept as written, and expanded and built only where they are used.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use korch_mcp::{VariableError, Variables};
use korch_models::{ConfigError, ConfigErrorKind, EmbeddingModel, ModelConfig};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::error::advice;
use super::source::{explain, from_yaml};
use super::{FileError, SwarmFile};
use crate::{EmbeddingGateway, ModelGateway, Secret};

pub(super) type Gateways = BTreeMap<String, Arc<dyn ModelGateway>>;

/// Where a [`ModelEntry`] stands in the file.
#[derive(Clone, Copy)]
enum EntryAt<'a> {
    Model(&'a str),
    Embeddings,
}

/// One entry of `models`, or `embeddings`: the keys of a [`ModelConfig`], with their variables unexpanded.
#[derive(Clone, Serialize, Deserialize)]
pub struct ModelEntry {
    #[serde(flatten)]
    others: Map<String, Value>,
    // These are read as text, so that `3.10` or `007` stays as it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    api_key: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    headers: BTreeMap<String, String>,
}

impl ModelEntry {
    fn settings(&self) -> Map<String, Value> {
        match json!(self) {
            Value::Object(settings) => settings,
            _ => Map::new(),
        }
    }

    fn secrets(&self, variables: &Variables) -> Vec<Secret> {
        let mut found = Vec::new();
        for value in self.settings().values_mut() {
            expand(value, variables, &mut found).ok();
        }
        let key = self.api_key.iter().filter_map(|key| variables.expand(key).ok());
        found.extend(key.map(|key| key.trim().into()));
        for (name, value) in &self.headers {
            found.extend(Secret::in_setting(name, &variables.expand(value).unwrap_or_default()));
        }
        found
    }
}

impl fmt::Debug for ModelEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ModelEntry").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "additionalProperties": entry_schema(generator)})
}

/// The schema of a model, in which a variable can stand for any setting.
pub(super) fn entry_schema(generator: &mut SchemaGenerator) -> Schema {
    let mut model = ModelConfig::json_schema(generator).to_value();
    allow_variables(&mut model);
    for name in ["Price", "LongPromptPrice"] {
        generator.definitions_mut().get_mut(name).into_iter().for_each(allow_variables);
    }
    model.try_into().unwrap_or_default()
}

fn allow_variables(schema: &mut Value) {
    let settings = schema.get_mut("properties").and_then(Value::as_object_mut);
    for setting in settings.into_iter().flat_map(Map::values_mut) {
        let variable = json!({"type": "string", "pattern": "\\$\\{"});
        if setting["anyOf"][1] != variable {
            *setting = json!({"description": setting["description"], "anyOf": [setting, variable]});
        }
    }
}

fn expand(
    value: &mut Value,
    variables: &Variables,
    secrets: &mut Vec<Secret>,
) -> Result<(), VariableError> {
    match value {
        Value::String(text) => variables.expand_noting(text, secrets).map(|new| *text = new),
        Value::Array(items) => items.iter_mut().try_for_each(|it| expand(it, variables, secrets)),
        Value::Object(map) => map.values_mut().try_for_each(|it| expand(it, variables, secrets)),
        _ => Ok(()),
    }
}

/// By way of YAML, which reads an expanded `3` as a number where one is wanted.
fn read(settings: &Value) -> Result<ModelConfig, serde_saphyr::Error> {
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    let yaml = serde_saphyr::to_string_with_options(settings, options);
    from_yaml(&yaml.map_err(<serde_saphyr::Error as serde::de::Error>::custom)?)
}

/// Reads one setting alone, so that a mistake is known to be in that one.
fn read_setting(key: &str, value: &Value) -> Result<ModelConfig, serde_saphyr::Error> {
    let mut settings = json!({"provider": "openai"});
    settings[key] = value.clone();
    read(&settings)
}

impl SwarmFile {
    fn model_mistake(&self, at: EntryAt<'_>, key: &str, why: impl fmt::Display) -> FileError {
        match at {
            EntryAt::Model(model) => {
                self.source.mistake(&["models", model, key], format_args!("model `{model}`: {why}"))
            }
            EntryAt::Embeddings => {
                self.source.mistake(&["embeddings", key], format_args!("`embeddings`: {why}"))
            }
        }
    }

    fn model_entries(&self) -> impl Iterator<Item = (EntryAt<'_>, &ModelEntry)> {
        let models = self.models.iter().map(|(name, entry)| (EntryAt::Model(name), entry));
        models.chain(self.embeddings.iter().map(|entry| (EntryAt::Embeddings, entry)))
    }

    /// Checks every key, and every value that holds no variable.
    pub(super) fn check_model_entries(&self) -> Result<(), FileError> {
        for (model, entry) in self.model_entries() {
            for (key, value) in &entry.others {
                let Err(error) = read_setting(key, value) else { continue };
                let unknown = matches!(error, serde_saphyr::Error::SerdeUnknownField { .. });
                if unknown || !value.to_string().contains("${") {
                    return Err(self.model_mistake(model, key, explain(&error)));
                }
            }
            if !entry.others.contains_key("provider") {
                return Err(self.model_mistake(model, "", "the key `provider` is missing"));
            }
        }
        Ok(())
    }

    /// The names of the models that agents use. A name may come many times.
    pub(super) fn models_in_use(&self) -> impl Iterator<Item = &str> {
        self.agents.iter().filter_map(|agent| agent.model.as_deref().or(self.model.as_deref()))
    }

    /// A mistake in the `model` that gives this name.
    fn misnamed(&self, name: &str, why: impl fmt::Display) -> FileError {
        match self.agents.iter().position(|agent| agent.model.as_deref() == Some(name)) {
            Some(agent) => self.source.mistake(&["agents", &agent.to_string(), "model"], why),
            None => self.source.mistake(&["model"], why),
        }
    }

    /// The model of a name that is no key of `models`.
    pub(super) fn model_by_provider(&self, name: &str) -> Result<ModelConfig, FileError> {
        name.parse().map_err(|error| {
            if name.contains('/') || self.models.is_empty() {
                return self.misnamed(name, error);
            }
            let advice = advice(name, self.models.keys().map(String::as_str));
            let why = format!("the model `{name}` is no key of `models` and no `provider/name`");
            self.misnamed(name, why + &advice)
        })
    }

    fn model_config(&self, name: &str) -> Result<ModelConfig, FileError> {
        let Some(entry) = self.models.get(name) else { return self.model_by_provider(name) };
        self.expanded(EntryAt::Model(name), entry)
    }

    pub(super) fn embedding_model(&self) -> Result<Option<EmbeddingModel>, FileError> {
        let Some(entry) = &self.embeddings else { return Ok(None) };
        let model = self.expanded(EntryAt::Embeddings, entry)?.build_embeddings();
        model.map(Some).map_err(|error| self.unusable_entry(EntryAt::Embeddings, &error))
    }

    fn expanded(&self, at: EntryAt<'_>, entry: &ModelEntry) -> Result<ModelConfig, FileError> {
        let (mut settings, variables) = (entry.settings(), self.known_variables());
        for (key, value) in &mut settings {
            let written = value.to_string();
            let expanded = expand(value, &variables, &mut Vec::new());
            expanded.map_err(|why| self.model_mistake(at, key, why))?;
            // The parser's own words would quote the value, which may be a secret.
            if written.contains("${") && read_setting(key, value).is_err() {
                return Err(self.model_mistake(at, key, VariableError::Unfit(written)));
            }
        }
        let config = read(&settings.into());
        let config = config.map_err(|error| self.model_mistake(at, "", explain(&error)))?;
        Ok(config.in_folder(self.source.folder()))
    }

    /// The gateway of a key of `models` or of a `provider/name`, with its fallbacks.
    ///
    /// # Errors
    /// When there is no such model, or it lacks its key or a variable.
    pub fn gateway(&self, name: &str) -> Result<Arc<dyn ModelGateway>, FileError> {
        let gateway = self.gateways([name])?.remove(name);
        gateway.ok_or_else(|| self.misnamed(name, format_args!("there is no model `{name}`")))
    }

    pub(super) fn gateways<'a>(
        &self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Gateways, FileError> {
        let mut configs = BTreeMap::new();
        for name in names {
            let mut next = Some(name.to_owned());
            while let Some(name) = next.filter(|name| !configs.contains_key(name)) {
                let config = self.model_config(&name)?;
                let exists = |spare: &&str| self.models.contains_key(*spare) || spare.contains('/');
                next = config.fallback_key().filter(exists).map(str::to_owned);
                configs.insert(name, config);
            }
        }
        korch_models::from_configs(&configs).map_err(|error| self.unusable_model(&error))
    }

    fn unusable_model(&self, error: &ConfigError) -> FileError {
        let name = error.model.as_deref().unwrap_or_default();
        if !self.models.contains_key(name) {
            return self.misnamed(name, error);
        }
        self.unusable_entry(EntryAt::Model(name), error)
    }

    fn unusable_entry(&self, at: EntryAt<'_>, error: &ConfigError) -> FileError {
        let key = match error.kind {
            ConfigErrorKind::Invalid { key, .. } => key,
            ConfigErrorKind::UnknownFallback(_) | ConfigErrorKind::FallbackCycle(_) => "fallback",
            _ => "",
        };
        self.model_mistake(at, key, &error.kind)
    }

    pub(super) fn model_secrets(&self) -> Vec<Secret> {
        let variables = self.known_variables();
        self.model_entries().flat_map(|(_, entry)| entry.secrets(&variables)).collect()
    }

    /// The keys that the models in use take from their providers' usual variables.
    pub(super) fn provider_keys(&self) -> Vec<Secret> {
        let names: BTreeSet<_> = self.models_in_use().collect();
        let gateways = names.into_iter().filter_map(|name| self.gateway(name).ok());
        let embeddings = self.embedding_model().ok().flatten().map(|model| model.info());
        gateways.map(|gateway| gateway.info()).chain(embeddings).flat_map(|it| it.secrets).collect()
    }
}
