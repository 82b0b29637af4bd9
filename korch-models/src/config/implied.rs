//! What follows from a config's provider, address and name.

use url::Url;

use super::ModelConfig;
use crate::Provider;

const AZURE_DOMAINS: [&str; 4] = [
    ".openai.azure.com",
    ".cognitiveservices.azure.com",
    ".services.ai.azure.com",
    ".api.cognitive.microsoft.com",
];

impl ModelConfig {
    /// Whether requests go to this provider, by its name or by its address as a `base_url`.
    pub(crate) fn is_at(&self, provider: Provider) -> bool {
        let root = provider.preset().address.trim_end_matches("/v1");
        self.provider == provider || self.base_url.as_ref().is_some_and(|url| url.starts_with(root))
    }

    /// Whether the `base_url` is in one of these domains, and has no path or one that begins so.
    fn url_is_within(&self, domains: &[&str], path: &str) -> bool {
        self.base_url.as_deref().and_then(|url| Url::parse(url).ok()).is_some_and(|url| {
            let host = format!(".{}", url.host_str().unwrap_or_default());
            let has_path = url.path() == "/" || url.path().starts_with(path);
            has_path && domains.iter().any(|domain| host.ends_with(domain))
        })
    }

    pub(crate) fn is_azure(&self) -> bool {
        self.provider == Provider::Azure || self.url_is_within(&AZURE_DOMAINS, "/openai")
    }

    /// Whether the address is one of OpenAI's own, or of Azure's.
    pub(crate) fn is_served_by_openai(&self) -> bool {
        let has_usual_address = self.base_url.is_none()
            && matches!(self.provider, Provider::OpenAi | Provider::OpenAiChat | Provider::Azure);
        has_usual_address
            || self.url_is_within(&[".api.openai.com"], "/v1")
            || self.url_is_within(&AZURE_DOMAINS, "/openai")
    }

    /// OpenAI's newer models take tools only by Responses, which few of its copies have.
    pub(crate) fn speaks_responses(&self) -> bool {
        let url = self.base_url.as_deref().unwrap_or_default();
        let names_chat = url.contains("/chat/completions") || url.contains("/deployments/");
        match self.provider {
            Provider::OpenAi | Provider::Azure => self.is_served_by_openai() && !names_chat,
            provider => provider == Provider::OpenAiResponses,
        }
    }

    pub(crate) fn is_claude(&self) -> bool {
        self.name.contains("claude")
    }

    pub(crate) fn marks_cache(&self) -> bool {
        self.cache_marks.unwrap_or(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn responses_is_spoken_at_openais_and_azures_own_addresses() {
        for (provider, url, expected) in [
            (Provider::OpenAi, None, true),
            (Provider::OpenAi, Some("https://eu.api.openai.com/v1"), true),
            (Provider::OpenAi, Some("https://api.openai.com/v1/chat/completions"), false),
            (Provider::OpenAi, Some("https://api.openai.com.example/v1"), false),
            (Provider::OpenAi, Some("http://127.0.0.1:8080/v1"), false),
            (Provider::OpenAi, Some("https://shop.services.ai.azure.com/models"), false),
            (Provider::OpenAiChat, None, false),
            (Provider::Azure, None, true),
            (Provider::Azure, Some("https://shop.openai.azure.com"), true),
            (Provider::Azure, Some("https://shop.openai.azure.com/openai/deployments/d"), false),
            (Provider::Azure, Some("https://gateway.example"), false),
            (Provider::Groq, None, false),
        ] {
            let config =
                ModelConfig { base_url: url.map(String::from), ..ModelConfig::new(provider, "m") };
            assert_eq!(config.speaks_responses(), expected, "{provider} at {url:?}");
        }
    }
}
