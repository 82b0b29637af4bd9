//! Model providers as korch gateways: Chat Completions and every endpoint that copies it, OpenAI
//! Responses, Anthropic, Gemini, Bedrock and Ollama.
//!
//! [`from_name`] needs only the provider's usual key variable, [`ModelConfig`] sets the rest, and
//! [`from_configs`] builds the `models` of a swarm file. Each gives a gateway that is already
//! wrapped in [`RateLimit`], [`Retry`] and [`CircuitBreaker`]. Those and [`Fallback`] fit any other
//! gateway too.
//!
//! ```
//! use korch_models::{ModelConfig, Provider};
//!
//! let local = ModelConfig::new(Provider::OpenAi, "qwen3")
//!     .base_url("http://127.0.0.1:8080/v1")
//!     .build()?;
//! assert_eq!(local.info().name, "qwen3");
//! # Ok::<(), korch_models::ConfigError>(())
//! ```

mod build;
mod config;
mod credentials;
mod error;
mod fault;
mod http;
mod pricing;
mod provider;
mod provider_tool;
mod script;
mod wire;
mod wrap;

pub use build::{from_configs, from_name};
pub use config::ModelConfig;
pub use credentials::Credential;
pub use error::{ConfigError, ConfigErrorKind};
pub use http::EmbeddingModel;
#[cfg(fuzzing)]
pub use http::fuzzing;
pub use provider::Provider;
pub use wrap::{CircuitBreaker, Fallback, RateLimit, Retry};
