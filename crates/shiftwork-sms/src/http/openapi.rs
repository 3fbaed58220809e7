//! The API's description, made from the handlers and types themselves.

use axum::Json;
use utoipa::openapi::schema::{ArrayItems, Components};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, RefOr, ResponseBuilder, Schema};
use utoipa::{OpenApi, ToSchema};

use super::{campaigns, messages, opt_outs, probes, send};

#[derive(OpenApi)]
#[openapi(
    info(title = "Shiftwork SMS"),
    paths(
        send::one, send::batch,
        messages::list, messages::show, messages::cancel, messages::retry,
        messages::parts, messages::inbound,
        campaigns::list, campaigns::show,
        campaigns::pause, campaigns::resume, campaigns::cancel, campaigns::retry,
        opt_outs::list, opt_outs::add, opt_outs::show, opt_outs::remove,
        probes::healthz, probes::readyz,
    ),
    tags(
        (name = "messages", description = "Sending and receiving"),
        (name = "campaigns", description = "These need the scope `admin` or, for an account's own, `campaigns`"),
        (name = "opt-outs", description = "These need the same scopes as campaigns"),
        (name = "webhooks", description = "Requests that the service makes"),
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
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("key", key);
    refer_to_items(components);

    let problem = Content::new(Some(Ref::from_schema_name("Problem")));
    let refusal = ResponseBuilder::new()
        .description("The request was refused")
        .content("application/problem+json", problem)
        .build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.delete]
            .into_iter()
            .flatten()
        {
            operation
                .responses
                .responses
                .insert("default".to_owned(), refusal.clone().into());
        }
    }
    super::events::describe(&mut document);
    Json(document)
}

/// The schema of `Page<Message>` is named `Page_Message`, and holds a copy of `Message`. A
/// generator would make a type of each copy, so this puts a reference in its place.
fn refer_to_items(components: &mut Components) {
    for (name, schema) in &mut components.schemas {
        let (Some((_, item)), RefOr::T(Schema::Object(list))) = (name.split_once('_'), schema)
        else {
            continue;
        };
        for property in list.properties.values_mut() {
            if let RefOr::T(Schema::Array(array)) = property {
                array.items = ArrayItems::RefOrSchema(Box::new(Ref::from_schema_name(item).into()));
            }
        }
    }
}
