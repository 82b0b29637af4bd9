//! What OpenAI's two formats share.

use korch_core::{Citation, File};
use serde_json::Value;
use url::Url;

use super::{Draft, Json, end_path_with, text_of};
use crate::{ModelConfig, Provider};

const XAI_TICKS_A_DOLLAR: f64 = 1e10;

pub(super) fn route(url: &mut Url, config: &ModelConfig, endpoint: &str) {
    let is_azure_root = config.is_azure() && !url.path().contains("/deployments/");
    end_path_with(url, &format!("{}{endpoint}", if is_azure_root { "/openai/v1" } else { "" }));
}

pub(super) fn key_header(config: &ModelConfig) -> Option<&'static str> {
    (config.provider == Provider::Azure).then_some("api-key")
}

/// Takes the cost out of a `usage`, where a provider such as OpenRouter or xAI gives it.
pub(super) fn read_cost(usage: &Value, draft: &mut Draft<'_>) {
    let dollars = usage["cost"].as_f64().or(usage["cost"]["total_cost"].as_f64());
    let ticks = usage["cost_in_usd_ticks"].as_f64().map(|ticks| ticks / XAI_TICKS_A_DOLLAR);
    // With the user's own key, OpenRouter's cost is only its fee.
    let upstream = usage["cost_details"]["upstream_inference_cost"].as_f64();
    let upstream = upstream.filter(|_| usage["is_byok"] == true).unwrap_or_default();
    let cost = dollars.or(ticks).map(|cost| cost + upstream).filter(|cost| *cost >= 0.0);
    draft.bill.reported_cost = cost.or(draft.bill.reported_cost);
}

pub(super) fn source(page: &Value) -> Citation {
    let title = page["title"].as_str().unwrap_or(text_of(&page["filename"]));
    Citation::new(text_of(&page["url"]), title)
}

/// Cites the annotations of the text that begins at this byte. They count in characters.
pub(super) fn read_annotations(annotations: &[Value], start: usize, draft: &mut Draft<'_>) {
    if annotations.is_empty() {
        return;
    }
    draft.flush_text();
    let text = draft.text.get(start..).unwrap_or_default();
    let places: Vec<usize> = text.char_indices().map(|(at, _)| start + at).collect();
    for annotation in annotations {
        let cited = annotation.get("url_citation").unwrap_or(annotation);
        let end = cited["end_index"].as_u64().or(cited["index"].as_u64()).filter(|end| *end > 0);
        let end = end.and_then(|end| places.get(usize::try_from(end).ok()?).copied());
        let source = source(cited);
        if source != Citation::default() {
            draft.cite(start..end.unwrap_or(draft.text.len()), source, None);
        }
    }
}

/// Writes the members of a PDF. One without a name is refused.
pub(super) fn pdf(file: &File, json: &mut Json) {
    json.key("filename").text(file.name().unwrap_or("document.pdf"));
    json.key("file_data").data_url(file);
}
