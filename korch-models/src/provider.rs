use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who serves a model. This decides the wire format, the address and the key variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI, by Responses; with another `base_url`, any endpoint that copies Chat Completions.
    OpenAi,
    /// OpenAI's Chat Completions, at any address.
    #[serde(rename = "openai-chat")]
    OpenAiChat,
    /// OpenAI's Responses, at any address.
    #[serde(rename = "openai-responses")]
    OpenAiResponses,
    /// Anthropic's Messages.
    Anthropic,
    /// Google's Gemini API.
    Gemini,
    /// Ollama's own chat API.
    Ollama,
    /// Azure OpenAI. The model's name is that of its deployment.
    Azure,
    /// Amazon Bedrock. It needs the cargo feature `bedrock`.
    Bedrock,
    /// Gemini and Claude on Google's Vertex AI.
    Vertex,
    /// Cerebras.
    Cerebras,
    /// DeepSeek.
    DeepSeek,
    /// Fireworks AI.
    Fireworks,
    /// Groq.
    Groq,
    /// Mistral AI.
    Mistral,
    /// OpenRouter.
    OpenRouter,
    /// Together AI.
    Together,
    /// xAI.
    XAi,
    /// No model at all: the `replies` of the config, for demos and tests.
    Scripted,
}

/// What a provider's name stands for.
pub(crate) struct Preset {
    pub name: &'static str,
    /// Its `gen_ai.provider.name` in OpenTelemetry.
    pub traced_as: &'static str,
    /// Empty where each user has an address of their own.
    pub address: &'static str,
    pub key_variable: Option<&'static str>,
}

impl Provider {
    const SERVED: [Self; 17] = [
        Self::OpenAi,
        Self::OpenAiChat,
        Self::OpenAiResponses,
        Self::Anthropic,
        Self::Gemini,
        Self::Ollama,
        Self::Azure,
        Self::Bedrock,
        Self::Vertex,
        Self::Cerebras,
        Self::DeepSeek,
        Self::Fireworks,
        Self::Groq,
        Self::Mistral,
        Self::OpenRouter,
        Self::Together,
        Self::XAi,
    ];

    #[rustfmt::skip]
    pub(crate) fn preset(self) -> Preset {
        let (name, traced_as, address, key_variable) = match self {
            Self::OpenAi => ("openai", "openai", "https://api.openai.com/v1", Some("OPENAI_API_KEY")),
            Self::OpenAiChat => return Preset { name: "openai-chat", ..Self::OpenAi.preset() },
            Self::OpenAiResponses => return Preset { name: "openai-responses", ..Self::OpenAi.preset() },
            Self::Anthropic => ("anthropic", "anthropic", "https://api.anthropic.com", Some("ANTHROPIC_API_KEY")),
            Self::Gemini => ("gemini", "gcp.gemini", "https://generativelanguage.googleapis.com", Some("GEMINI_API_KEY")),
            Self::Ollama => ("ollama", "ollama", "http://127.0.0.1:11434", None),
            Self::Azure => ("azure", "azure.ai.openai", "", Some("AZURE_OPENAI_API_KEY")),
            Self::Bedrock => ("bedrock", "aws.bedrock", "", Some("AWS_BEARER_TOKEN_BEDROCK")),
            Self::Vertex => ("vertex", "gcp.vertex_ai", "", None),
            Self::Cerebras => ("cerebras", "cerebras", "https://api.cerebras.ai/v1", Some("CEREBRAS_API_KEY")),
            Self::DeepSeek => ("deepseek", "deepseek", "https://api.deepseek.com/v1", Some("DEEPSEEK_API_KEY")),
            Self::Fireworks => ("fireworks", "fireworks", "https://api.fireworks.ai/inference/v1", Some("FIREWORKS_API_KEY")),
            Self::Groq => ("groq", "groq", "https://api.groq.com/openai/v1", Some("GROQ_API_KEY")),
            Self::Mistral => ("mistral", "mistral_ai", "https://api.mistral.ai/v1", Some("MISTRAL_API_KEY")),
            Self::OpenRouter => ("openrouter", "openrouter", "https://openrouter.ai/api/v1", Some("OPENROUTER_API_KEY")),
            Self::Together => ("together", "together", "https://api.together.ai/v1", Some("TOGETHER_API_KEY")),
            Self::XAi => ("xai", "x_ai", "https://api.x.ai/v1", Some("XAI_API_KEY")),
            Self::Scripted => ("scripted", "scripted", "", None),
        };
        Preset { name, traced_as, address, key_variable }
    }

    /// The provider in a `provider/name`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::SERVED.into_iter().find(|provider| provider.preset().name.eq_ignore_ascii_case(name))
    }

    pub(crate) fn listed() -> String {
        Self::SERVED.map(|provider| provider.preset().name).join(", ")
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.preset().name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_and_a_name_spell_a_provider_alike() {
        for provider in Provider::SERVED {
            assert_eq!(serde_json::json!(provider), provider.to_string());
            assert_eq!(Provider::named(&provider.to_string()), Some(provider));
        }
    }
}
