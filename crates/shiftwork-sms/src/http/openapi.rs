//! The API's description, made from the handlers and types themselves.

use axum::Json;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa::{OpenApi, ToSchema};

use super::{campaigns, messages, probes, send};

#[derive(OpenApi)]
#[openapi(
    info(title = "Shiftwork SMS"),
    paths(
        send::one, send::batch,
        messages::list, messages::show, messages::cancel, messages::retry,
        messages::inbound,
        campaigns::list, campaigns::show,
        campaigns::pause, campaigns::resume, campaigns::cancel, campaigns::retry,
        probes::healthz, probes::readyz,
    ),
    tags(
        (name = "messages", description = "Sending and receiving"),
        (name = "campaigns", description = "These need the scope `admin` or, for an account's own, `campaigns`"),
        (name = "probes", description = "These need no key"),
    ),
    components(schemas(Problem)),
    security(("key" = [])),
)]
struct Description;

/// Why a request was refused, in the form of RFC 9457.
#[derive(ToSchema)]
#[expect(dead_code, reason = "only its description is used")]
struct Problem {
    r#type: String,
    title: String,
    status: u16,
    /// The cause, in words.
    detail: String,
    /// The field or parameter at fault, such as `to` or `messages[3].text`.
    #[schema(nullable = false)]
    field: Option<String>,
}

pub(super) async fn document() -> Json<openapi::OpenApi> {
    let mut document = Description::openapi();
    let key = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document
        .components
        .get_or_insert_default()
        .add_security_scheme("key", key);

    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new()
        .description("The request was refused")
        .content("application/problem+json", problem)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post].into_iter().flatten() {
            operation
                .responses
                .responses
                .insert("default".to_owned(), refusal.clone().into());
        }
    }
    Json(document)
}
