//! What a config leaves to the provider's usual variables and commands.

use super::endpoint::http_url;
use crate::credentials::{CredentialCommand, CredentialSource};
use crate::{ConfigError, ConfigErrorKind, Credential, ModelConfig, Provider};

const OLLAMA_PORT: u16 = 11434;

struct Environment<F>(F);

/// The config with its address, and with its key or credentials if it is to have any.
pub(super) fn fill_in(
    config: &ModelConfig,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<ModelConfig, ConfigError> {
    let (environment, mut config) = (Environment(variable), config.clone());
    config.api_key = filled(config.api_key.take());
    environment.fill_in_place(&mut config)?;
    // What the environment holds is for the provider's own address alone.
    if config.base_url.is_none() {
        config.base_url = Some(environment.address(&config)?);
        if config.api_key.is_none() && config.credentials.is_none() {
            environment.fill_in_credentials(&mut config)?;
        }
    }
    Ok(config)
}

fn filled(text: Option<String>) -> Option<String> {
    text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
}

impl<F: Fn(&str) -> Option<String>> Environment<F> {
    fn first_of(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| filled(self.0(name)))
    }

    fn fill_in_place(&self, config: &mut ModelConfig) -> Result<(), ConfigError> {
        let missing = |variable, key| ConfigErrorKind::MissingVariable { variable, key };
        let (region, project) = (filled(config.region.take()), filled(config.project.take()));
        if config.provider == Provider::Bedrock {
            config.region = region.or_else(|| self.first_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]));
            if config.region.is_none() && config.base_url.is_none() {
                return Err(missing("AWS_REGION", "region").into());
            }
        } else if config.provider == Provider::Vertex {
            let usual = || self.first_of(&["GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION"]);
            config.region = region.or_else(usual).or_else(|| Some("global".into()));
            let usual = || self.first_of(&["GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID"]);
            let unset = missing("GOOGLE_CLOUD_PROJECT", "project");
            config.project = Some(project.or_else(usual).ok_or(unset)?);
        }
        // They become part of a host's name and of a path.
        for (key, value, marks) in
            [("region", &config.region, "-"), ("project", &config.project, "-.:")]
        {
            let is_legal = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
            let is_name =
                |it: &String| it.starts_with(char::is_alphanumeric) && it.chars().all(is_legal);
            if !value.iter().all(is_name) {
                return Err(ConfigError::invalid(
                    key,
                    "must be an id of letters, digits and dashes",
                ));
            }
        }
        Ok(())
    }

    fn address(&self, config: &ModelConfig) -> Result<String, ConfigError> {
        const AZURE: &str = "AZURE_OPENAI_ENDPOINT";
        const OLLAMA: &str = "OLLAMA_HOST";
        let region = config.region.as_deref().unwrap_or_default();
        Ok(match (config.provider, region) {
            (Provider::Azure, _) => {
                let unset = ConfigErrorKind::MissingVariable { variable: AZURE, key: "base_url" };
                http_url(AZURE, &self.first_of(&[AZURE]).ok_or(unset)?)?.into()
            }
            (Provider::Ollama, _) if let Some(host) = self.first_of(&[OLLAMA]) => {
                http_url(OLLAMA, &ollama_url(host))?.into()
            }
            (Provider::Bedrock, _) => format!("https://bedrock-runtime.{region}.amazonaws.com"),
            (Provider::Vertex, "global") => "https://aiplatform.googleapis.com".into(),
            (Provider::Vertex, "us" | "eu") => {
                format!("https://aiplatform.{region}.rep.googleapis.com")
            }
            (Provider::Vertex, _) => format!("https://{region}-aiplatform.googleapis.com"),
            (provider, _) => provider.preset().address.into(),
        })
    }

    fn fill_in_credentials(&self, config: &mut ModelConfig) -> Result<(), ConfigError> {
        let usual = config.provider.preset().key_variable;
        let second = (config.provider == Provider::Gemini).then_some("GOOGLE_API_KEY");
        config.api_key = self.first_of(&Vec::from_iter(usual.into_iter().chain(second)));
        let carries_key = |name: &str| name == "authorization" || name.ends_with("api-key");
        let in_headers = config.headers.keys().any(|name| carries_key(&name.to_ascii_lowercase()));
        if config.api_key.is_some() || in_headers {
            return Ok(());
        }
        config.credentials = self.cloud_credentials(config.provider);
        match usual.filter(|_| config.credentials.is_none()) {
            Some(variable) => {
                Err(ConfigErrorKind::MissingVariable { variable, key: "api_key" }.into())
            }
            None => Ok(()),
        }
    }

    /// A cloud's own command knows all of its ways to sign in.
    fn cloud_credentials(&self, provider: Provider) -> Option<CredentialSource> {
        let command =
            |program, args: &str| Some(CredentialCommand::new(program, args.split(' ')).into());
        let variable = |name| self.first_of(&[name]);
        match provider {
            Provider::Azure => variable("AZURE_OPENAI_AD_TOKEN")
                .map(Credential::token)
                .map(CredentialSource::Fixed),
            Provider::Bedrock => {
                match variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY")) {
                    Some((key_id, secret_key)) => {
                        let session = variable("AWS_SESSION_TOKEN");
                        Some(CredentialSource::Fixed(Credential::aws(
                            &key_id,
                            &secret_key,
                            session.as_deref(),
                        )))
                    }
                    None => command("aws", "configure export-credentials --format process"),
                }
            }
            Provider::Vertex => command("gcloud", "auth application-default print-access-token"),
            _ => None,
        }
    }
}

/// `OLLAMA_HOST` may leave out the scheme, the host and the port.
fn ollama_url(host: String) -> String {
    if host.contains("://") {
        return host;
    }
    let (address, path) = host.split_once('/').unwrap_or((&host, ""));
    match address.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()) {
        Some(("", port)) => format!("http://127.0.0.1:{port}/{path}"),
        Some(_) => format!("http://{address}/{path}"),
        None => format!("http://{address}:{OLLAMA_PORT}/{path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(config: &ModelConfig, set: &[(&str, &str)]) -> Result<ModelConfig, ConfigError> {
        fill_in(config, |name| set.iter().find(|(it, _)| *it == name).map(|(_, v)| (*v).into()))
    }

    fn model(provider: Provider) -> ModelConfig {
        ModelConfig::new(provider, "m")
    }

    #[test]
    fn the_usual_key_goes_to_the_providers_own_address_alone() {
        let set = [("GROQ_API_KEY", "gsk-1\n")];
        let expected = model(Provider::Groq).base_url("https://api.groq.com/openai/v1");
        assert_eq!(with(&model(Provider::Groq), &set), Ok(expected.api_key("gsk-1")));
        let set = [set[0], ("AWS_ACCESS_KEY_ID", "AK"), ("AWS_SECRET_ACCESS_KEY", "s")];
        let set = [&set[..], &[("GOOGLE_CLOUD_PROJECT", "p")]].concat();
        for provider in [Provider::Groq, Provider::Bedrock, Provider::Vertex] {
            let elsewhere = model(provider).base_url("http://127.0.0.1/v1").api_key("");
            let elsewhere = with(&elsewhere, &set).unwrap();
            assert!(elsewhere.api_key.is_none() && elsewhere.credentials.is_none());
        }
    }

    #[test]
    fn a_key_in_the_providers_own_header_needs_no_variable() {
        assert!(with(&model(Provider::Anthropic).header("X-Api-Key", "sk-ant-0123"), &[]).is_ok());
    }

    #[test]
    fn a_missing_variable_is_named() {
        for (provider, variable) in [
            (Provider::OpenAi, "OPENAI_API_KEY"),
            (Provider::Azure, "AZURE_OPENAI_ENDPOINT"),
            (Provider::Bedrock, "AWS_REGION"),
            (Provider::Vertex, "GOOGLE_CLOUD_PROJECT"),
        ] {
            let error = with(&model(provider), &[(variable, " ")]).unwrap_err();
            assert!(error.to_string().contains(variable), "{error}");
        }
    }

    #[test]
    fn a_region_picks_the_host_and_cannot_name_another() {
        let vertex = || model(Provider::Vertex).project("p");
        for (config, host) in [
            (
                model(Provider::Bedrock).region("eu-west-1"),
                "bedrock-runtime.eu-west-1.amazonaws.com",
            ),
            (vertex(), "aiplatform.googleapis.com"),
            (vertex().region("eu"), "aiplatform.eu.rep.googleapis.com"),
            (vertex().region("us-east5"), "us-east5-aiplatform.googleapis.com"),
        ] {
            assert_eq!(with(&config, &[]).unwrap().base_url, Some(format!("https://{host}")));
        }
        assert!(with(&vertex().region("example.com/"), &[]).is_err());
        assert!(with(&vertex().project(".."), &[]).is_err());
    }

    #[test]
    fn bedrock_takes_a_token_then_keys_then_the_command() {
        let set = [
            ("AWS_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", "AK"),
            ("AWS_SECRET_ACCESS_KEY", "s"),
            ("AWS_BEARER_TOKEN_BEDROCK", "t"),
        ];
        let given = |count| with(&model(Provider::Bedrock), &set[..count]).unwrap();
        assert!(given(4).api_key.is_some() && given(4).credentials.is_none());
        assert!(matches!(given(3).credentials, Some(CredentialSource::Fixed(_))));
        assert!(matches!(given(2).credentials, Some(CredentialSource::Command(_))));
    }

    #[test]
    fn ollamas_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("", "http://127.0.0.1:11434"),
            ("box", "http://box:11434/"),
            (":9", "http://127.0.0.1:9/"),
            ("[::1]", "http://[::1]:11434/"),
            ("https://box/llm", "https://box/llm"),
        ] {
            let config = with(&model(Provider::Ollama), &[("OLLAMA_HOST", host)]).unwrap();
            assert_eq!(config.base_url.unwrap(), url);
        }
    }
}
