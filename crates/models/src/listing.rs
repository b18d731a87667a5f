//! Asks a provider which models it has.

use std::collections::BTreeSet;

use serde_json::Value;
use strands_core::ModelError;
use strands_http::percent_encode;

use crate::endpoint::{Endpoint, Payload};
use crate::failure::fatal;
use crate::provider::Provider;

const MAX_PAGES: usize = 100;
/// Words in the ids of OpenAI models that cannot hold a conversation.
const NOT_FOR_CHAT: [&str; 10] = [
    "embedding",
    "tts",
    "whisper",
    "dall-e",
    "moderation",
    "image",
    "audio",
    "realtime",
    "transcribe",
    "sora",
];

/// One paged list.
struct Catalogue {
    route: &'static str,
    items: &'static str,
    id: &'static str,
    /// The field that holds the next page's token, and the parameter that takes it.
    paging: (&'static str, &'static str),
    is_usable: fn(&Value) -> bool,
}

const MODELS: Catalogue = Catalogue {
    route: "/models",
    items: "data",
    id: "id",
    paging: ("last_id", "after"),
    is_usable: |_| true,
};

fn catalogues(provider: Provider) -> Vec<Catalogue> {
    match provider {
        Provider::Mantle | Provider::LiteLlm | Provider::Cosmos => vec![MODELS],
        Provider::OpenAi => vec![Catalogue {
            is_usable: |model| !NOT_FOR_CHAT.iter().any(|word| model["id"].to_string().contains(word)),
            ..MODELS
        }],
        Provider::Anthropic => {
            vec![Catalogue { route: "/models?limit=1000", paging: ("last_id", "after_id"), ..MODELS }]
        }
        Provider::Ollama => vec![Catalogue { route: "/api/tags", items: "models", id: "name", ..MODELS }],
        Provider::Google => vec![Catalogue {
            route: "/models?pageSize=1000",
            items: "models",
            id: "name",
            paging: ("nextPageToken", "pageToken"),
            is_usable: |model| lists(&model["supportedGenerationMethods"], "generateContent"),
        }],
        Provider::Bedrock => vec![
            Catalogue {
                route: "/foundation-models?byOutputModality=TEXT",
                items: "modelSummaries",
                id: "modelId",
                paging: ("nextToken", "nextToken"),
                // The others are reached through their inference profiles.
                is_usable: |model| lists(&model["inferenceTypesSupported"], "ON_DEMAND"),
            },
            Catalogue {
                route: "/inference-profiles?maxResults=1000",
                items: "inferenceProfileSummaries",
                id: "inferenceProfileId",
                paging: ("nextToken", "nextToken"),
                is_usable: |_| true,
            },
        ],
    }
}

/// Every model as `provider/id`, sorted.
pub(crate) async fn list(provider: Provider, endpoint: &Endpoint) -> Result<Vec<String>, ModelError> {
    let mut names = BTreeSet::new();
    for Catalogue { route: first, items, id, paging: (field, parameter), is_usable } in catalogues(provider) {
        let mut route = first.to_owned();
        for page_number in 1.. {
            let page = endpoint.fetch(&route, Payload::None).await?;
            let models = page[items].as_array().into_iter().flatten().filter(|model| is_usable(model));
            let ids =
                models.filter_map(|model| model[id].as_str()).filter(|id| !id.contains(char::is_control));
            let prefix = if provider == Provider::Google { "models/" } else { "" };
            names.extend(
                ids.map(|id| format!("{}/{}", provider.name(), id.strip_prefix(prefix).unwrap_or(id))),
            );

            let has_more = field != "last_id" || page["has_more"] == true;
            let Some(token) = page[field].as_str().filter(|token| has_more && !token.is_empty()) else {
                break;
            };
            if page_number == MAX_PAGES {
                return Err(fatal(format!("{}: the list of models has no end", provider.name())));
            }
            let separator = if first.contains('?') { '&' } else { '?' };
            route = format!("{first}{separator}{parameter}={}", percent_encode(token));
        }
    }
    Ok(names.into_iter().collect())
}

/// Whether a list holds `word`. A server that sends no list rules nothing out.
fn lists(list: &Value, word: &str) -> bool {
    list.as_array().is_none_or(|words| words.iter().any(|listed| listed == word))
}
