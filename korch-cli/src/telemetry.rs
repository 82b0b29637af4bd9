//! Logs on standard error, and traces for an OTLP collector if one is named.

use std::env;
use std::io::{self, Write};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Layer, Registry, fmt};

use crate::output;

/// How long the exit waits for a collector.
const LAST_EXPORT: Duration = Duration::from_secs(3);

/// Sends the last spans when it is dropped.
pub struct Telemetry(Option<SdkTracerProvider>);

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Telemetry {
    /// Call this outside the async runtime: the exporter's HTTP client blocks.
    pub fn start() -> Self {
        let provider = provider();
        // Spans alone, and korch's own: events and other crates' spans may hold what was said.
        let traces = provider.as_ref().map(|provider| {
            let is_ours = filter_fn(|it| it.is_span() && it.target().starts_with("korch"));
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("korch"))
                .with_filter(is_ours)
        });
        let layers: Vec<_> = traces.map(Layer::boxed).into_iter().chain([logs()]).collect();
        tracing::subscriber::set_global_default(Registry::default().with(layers)).ok();
        Self(provider)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.as_ref().map(|it| it.shutdown_with_timeout(LAST_EXPORT)) {
            output::warn(format_args!("traces were not exported: {error}"));
        }
    }
}

fn logs() -> Box<dyn Layer<Registry> + Send + Sync> {
    let layer = fmt::layer().with_ansi(false);
    match variable("KORCH_LOG") {
        Some(filter) => {
            layer.with_writer(|| LogLine("")).with_filter(EnvFilter::new(filter)).boxed()
        }
        None => {
            let plain = layer.without_time().with_level(false).with_target(false);
            plain
                .with_writer(|| LogLine("warning: "))
                .with_filter(EnvFilter::new("korch=warn"))
                .boxed()
        }
    }
}

/// Masks a log line, and puts this before it. The formatter writes each line in one piece.
struct LogLine(&'static str);

impl Write for LogLine {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        output::note(format_args!("{}{}", self.0, String::from_utf8_lossy(line).trim()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn provider() -> Option<SdkTracerProvider> {
    variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or(variable("OTEL_EXPORTER_OTLP_ENDPOINT"))?;
    let says = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    if says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none") {
        return None;
    }
    // A collector's port for gRPC does not take HTTP, and the exporter would try it without a word.
    let names = ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"];
    let deciding = names.into_iter().find(|name| variable(name).is_some());
    if let Some(name) = deciding.filter(|name| says(*name, "grpc")) {
        output::warn(format_args!(
            "traces are not exported: {name} is `grpc`, and korch sends only `http/protobuf`, \
             which collectors take on port 4318"
        ));
        return None;
    }
    let exporter = SpanExporter::builder().with_http().build();
    let exporter = exporter.map_err(|why| output::warn(format!("traces are not exported: {why}")));
    let is_named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    let resource = Resource::builder();
    let resource = if is_named { resource } else { resource.with_service_name("korch") };
    let provider = SdkTracerProvider::builder().with_resource(resource.build());
    Some(provider.with_batch_exporter(exporter.ok()?).build())
}
