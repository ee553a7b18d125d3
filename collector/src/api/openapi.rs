//! The OpenAPI document: what `aide` cannot tell from a route's types by itself.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::generate::{GenContext, in_context};
use aide::openapi::{MediaType, OpenApi, Operation, ReferenceOr, Response, StatusCode};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema};
use aide::transform::TransformOperation;
use aide::{OperationInput, OperationOutput};
use axum::{Extension, Json, Router};
use firstfault_config::UID_HEADER;
use schemars::generate::SchemaSettings;
use schemars::json_schema;
use serde_json::{Value, json};

use crate::App;
use crate::alerts::{Alert, Message};
use crate::http::access::{Admin, Reader, Reporter};
use crate::http::{Problem, Refusal};

/// The routes that `table` makes, with their document for [`serve`].
pub fn documented(table: fn() -> ApiRouter<Arc<App>>) -> Router<Arc<App>> {
    let message = in_context(|context| {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        context.schema = settings.into_generator();
        context.schema.subschema_for::<Alert>();
        context.schema.subschema_for::<Message>()
    });
    let mut api = OpenApi::default();
    let routes = table().finish_api_with(&mut api, |api| {
        api.title("firstfault collector").version("1").default_response::<Refusal>()
    });
    let mut document = json!(api);
    name_path_parameters(&mut document["paths"]);
    let bearer = json!({ "type": "http", "scheme": "bearer" });
    document["components"]["securitySchemes"] = json!({ "nodeToken": bearer, "adminToken": bearer });
    document["webhooks"]["alerts"]["post"] = json!({
        "summary": "What a receiver of the kind `webhook` gets.",
        "requestBody": { "required": true, "content": { "application/json": { "schema": message } } },
        "responses": { "2XX": { "description": "Delivered." } },
    });
    routes.layer(Extension(Arc::new(document)))
}

pub async fn serve(_: Reporter, Extension(document): Extension<Arc<Value>>) -> Json<Value> {
    Json(Value::clone(&document))
}

/// A `Path<String>` has no field to name its parameter after, so the name comes from the route.
fn name_path_parameters(paths: &mut Value) {
    for (path, item) in paths.as_object_mut().into_iter().flatten() {
        let names = path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}'));
        let named =
            |name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
        if path.contains('{') {
            item["parameters"] = names.map(named).collect();
        }
    }
}

/// Says that a route may answer with text of `media_type`.
pub fn answers<'a>(mut operation: TransformOperation<'a>, media_type: &str) -> TransformOperation<'a> {
    let responses = &mut operation.inner_mut().responses.get_or_insert_default().responses;
    let done = || ReferenceOr::Item(Response { description: "Done.".into(), ..Response::default() });
    if let ReferenceOr::Item(response) = responses.entry(StatusCode::Code(200)).or_insert_with(done) {
        response.content.insert(media_type.into(), MediaType::default());
    }
    operation
}

fn accept(operation: &mut Operation, schemes: &[&str]) {
    operation.security.extend(schemes.iter().map(|&scheme| [(scheme.to_owned(), Vec::new())].into()));
}

impl OperationInput for Admin {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        accept(operation, &["adminToken"]);
    }
}

impl OperationInput for Reporter {
    fn operation_input(_: &mut GenContext, operation: &mut Operation) {
        accept(operation, &["nodeToken", "adminToken"]);
    }
}

impl OperationInput for Reader {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Reporter::operation_input(context, operation);
        let uid = json!({ "type": "integer", "description": "The one user to answer for. The node token needs it." });
        let headers = json_schema!({ "properties": { UID_HEADER: uid } });
        let parameters = parameters_from_schema(context, headers, ParamLocation::Header);
        add_parameters(context, operation, parameters);
    }
}

impl OperationOutput for Refusal {
    type Inner = Problem;

    fn operation_response(context: &mut GenContext, operation: &mut Operation) -> Option<Response> {
        Json::<Problem>::operation_response(context, operation)
    }
}
