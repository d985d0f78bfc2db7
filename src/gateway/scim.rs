//! The SCIM edge, at `/scim/{client}/v2`. It turns each request into one message in the caller's name.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{ALLOW, CONTENT_TYPE, ETAG, IF_MATCH, IF_NONE_MATCH, LOCATION};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use ebl_api::scim::*;
use ebl_bus::{CallerKind, Context, Error, Result, Revision};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::admission::{self, Admission, counted};
use super::problem::Problem;
use super::request::{authenticate, header, in_named_client, not_signed_in};
use super::{body, input};

const MEDIA_TYPE: &str = "application/scim+json";
const DISCOVERY: [&str; 3] = ["ServiceProviderConfig", "ResourceTypes", "Schemas"];
/// By the codes of errors.
const SCIM_TYPES: [(&str, &str); 10] = [
    ("already_exists", "uniqueness"),
    ("invalid", "invalidValue"),
    ("invalid_filter", "invalidFilter"),
    ("invalid_path", "invalidPath"),
    ("invalid_syntax", "invalidSyntax"),
    ("invalid_value", "invalidValue"),
    ("mutability", "mutability"),
    ("no_target", "noTarget"),
    ("too_many", "tooMany"),
    ("unreadable", "invalidSyntax"),
];

pub(super) fn router() -> Router {
    let answer = any(async |Extension(cx): Extension<Context>, request: Request| {
        admit(&cx, request).await.unwrap_or_else(|error| refusal(&error, &cx))
    });
    let paths = ["/scim/{client}/v2", "/scim/{client}/v2/", "/scim/{client}/v2/{*path}"];
    paths.into_iter().fold(Router::new(), |router, path| router.route(path, answer.clone()))
}

async fn admit(cx: &Context, request: Request) -> Result<Response> {
    let (mut head, body) = request.into_parts();
    let signed_in = authenticate(cx, &head.headers).await;
    let _in_hand = admission::place_for(&signed_in, cx)?;
    let cx = signed_in?;
    if cx.caller().kind() == CallerKind::Anonymous {
        return Err(not_signed_in());
    }
    // SCIM's tags are commonly weak, and a client may mark ours so.
    for name in [IF_MATCH, IF_NONE_MATCH] {
        let strong =
            header(&head.headers, &name).and_then(|tags| tags.replace("W/", "").parse().ok());
        if let Some(tags) = strong {
            head.headers.insert(name, tags);
        }
    }
    let cx = in_named_client(&cx, &mut head).await?.with_precondition(input::precondition(&head));
    let (text, room) = body::json(body, &cx).await?;
    // A handler goes on when its caller hangs up, and the input keeps its room until then.
    let answered = tokio::spawn(async move {
        let _room = room;
        answer(&head, &text, &cx).await
    });
    answered.await.map_err(Error::internal)?
}

async fn answer(head: &Parts, body: &[u8], cx: &Context) -> Result<Response> {
    let segments = head.uri.path().split('/').skip(4).filter(|it| !it.is_empty());
    let segments = Vec::from_iter(segments.map(|it| percent_decode_str(it).decode_utf8_lossy()));
    let (endpoint, id) = match &segments[..] {
        [] => ("", None),
        [endpoint] => (&**endpoint, None),
        [endpoint, id] => (&**endpoint, Some(&**id)),
        _ => return Err(no_endpoint()),
    };
    let limit = Admission::of(cx)?.limits.max_json_size;
    let object = || match input::members(body, limit) {
        Err(error) if error.code() == "invalid" => Err(error.with_code("invalid_syntax")),
        members => members.map(Map::from_iter),
    };
    let query = form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
    let query = Parameters(query.map(|(name, value)| (name.into(), value.into())).collect());
    let types = [("users", ResourceType::User), ("groups", ResourceType::Group)];
    let of =
        types.into_iter().find(|(name, _)| endpoint.eq_ignore_ascii_case(name)).map(|(_, of)| of);
    let (method, projection) = (head.method.as_str(), query.projection());

    let resource = match (of, id, method) {
        (None, _, "GET") if DISCOVERY.contains(&endpoint) => {
            let mut describe = DescribeScim::new(endpoint);
            describe.id = id.map(Into::into);
            return reply(StatusCode::OK, &cx.call(describe).await?, cx);
        }
        (None, ..) if DISCOVERY.contains(&endpoint) => return Ok(wrong_method("GET")),
        (None, None, "POST") if endpoint == ".search" => {
            return list(None, &Parameters(object()?), cx).await;
        }
        (None, None, "GET") if endpoint.is_empty() => return list(None, &query, cx).await,
        (None, None, _) if ["Me", "Bulk"].contains(&endpoint) => {
            return Ok(error(
                StatusCode::NOT_IMPLEMENTED,
                None,
                "this server has no such endpoint",
            ));
        }
        (None, ..) => return Err(no_endpoint()),
        (of, None, "GET") => return list(of, &query, cx).await,
        (of, Some(".search"), "POST") => return list(of, &Parameters(object()?), cx).await,
        (Some(of), None, "POST") => {
            let mut create = CreateResource::new(of, object()?);
            create.projection = projection;
            Some(cx.call(create).await?)
        }
        (_, None, _) => return Ok(wrong_method("GET, POST")),
        (Some(of), Some(id), "GET") => {
            let mut get = GetResource::new(of, id);
            get.projection = projection;
            Some(cx.call(get).await?)
        }
        (Some(of), Some(id), "PUT") => {
            let mut set = SetResource::new(of, id, object()?);
            set.projection = projection;
            Some(cx.call(set).await?)
        }
        (Some(of), Some(id), "PATCH") => {
            let mut update = UpdateResource::new(of, id, object()?);
            update.projection = projection;
            cx.call(update).await?
        }
        (Some(of), Some(id), "DELETE") => {
            cx.call(DeleteResource::new(of, id)).await.map(|()| None)?
        }
        _ => return Ok(wrong_method("GET, PUT, PATCH, DELETE")),
    };
    resource.map_or_else(|| Ok(StatusCode::NO_CONTENT.into_response()), |it| show(it, head, cx))
}

/// Those of a query, or of a search that is posted.
struct Parameters(Map<String, Value>);

impl Parameters {
    fn get(&self, name: &str) -> Option<&Value> {
        self.0
            .iter()
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_null())
            .map(|(_, value)| value)
    }

    fn number(&self, name: &str) -> Result<Option<i64>> {
        let number = |value: &Value| value.as_i64().or_else(|| value.as_str()?.parse().ok());
        let wrong = || Error::invalid(format!("`{name}` must be a whole number"));
        self.get(name).map(|value| number(value).ok_or_else(wrong)).transpose()
    }

    fn projection(&self) -> Projection {
        let names = |name| {
            let lists = self
                .get(name)
                .map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
            let names = lists
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .flat_map(|list| list.split(','));
            names.map(str::trim).filter(|name| !name.is_empty()).map(Into::into).collect()
        };
        let mut projection = Projection::new();
        (projection.attributes, projection.excluded_attributes) =
            (names("attributes"), names("excludedAttributes"));
        projection
    }
}

async fn list(of: Option<ResourceType>, parameters: &Parameters, cx: &Context) -> Result<Response> {
    let mut list = ListResources::new();
    list.filter =
        parameters.get("filter").map(|it| it.as_str().map_or_else(|| it.to_string(), Into::into));
    (list.start_index, list.count) =
        (parameters.number("startIndex")?, parameters.number("count")?);
    (list.resource_type, list.projection) = (of, parameters.projection());
    reply(StatusCode::OK, &cx.call(list).await?, cx)
}

fn show(
    ScimResource { resource, location, version, .. }: ScimResource,
    head: &Parts,
    cx: &Context,
) -> Result<Response> {
    let etag = version.map(|version| [(ETAG, format!("\"{version}\""))]);
    let mut known = input::revisions(header(&head.headers, IF_NONE_MATCH).unwrap_or_default());
    if head.method == Method::GET && known.any(|Revision(known)| Some(known) == version) {
        return Ok((StatusCode::NOT_MODIFIED, etag, ()).into_response());
    }
    let status = if head.method == Method::POST { StatusCode::CREATED } else { StatusCode::OK };
    Ok((etag, [(LOCATION, location)], reply(status, &resource.into(), cx)?).into_response())
}

fn reply(status: StatusCode, body: &Value, cx: &Context) -> Result<Response> {
    Ok((status, [(CONTENT_TYPE, MEDIA_TYPE)], counted(body.to_string(), cx)?).into_response())
}

fn no_endpoint() -> Error {
    Error::not_found("there is no such endpoint; ResourceTypes lists them")
}

fn wrong_method(allowed: &'static str) -> Response {
    let refusal =
        error(StatusCode::METHOD_NOT_ALLOWED, None, "this endpoint does not take this method");
    ([(ALLOW, allowed)], refusal).into_response()
}

/// The response that REST would give, with SCIM's body.
fn refusal(refused: &Error, cx: &Context) -> Response {
    let (mut head, _) = Problem::new(refused, cx).into_response().into_parts();
    if head.status == StatusCode::UNPROCESSABLE_ENTITY {
        head.status = StatusCode::BAD_REQUEST;
    }
    head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(MEDIA_TYPE));
    let scim_type =
        SCIM_TYPES.iter().find(|(code, _)| *code == refused.code()).map(|(_, name)| *name);
    let body: Body = error(head.status, scim_type, refused.detail()).into_body();
    Response::from_parts(head, body)
}

/// RFC 7644, section 3.12.
fn error(status: StatusCode, scim_type: Option<&str>, detail: &str) -> Response {
    let mut body = json!({"schemas": ["urn:ietf:params:scim:api:messages:2.0:Error"], "status": status.as_str(), "detail": detail});
    if let Some(scim_type) = scim_type {
        body["scimType"] = scim_type.into();
    }
    (status, [(CONTENT_TYPE, MEDIA_TYPE)], body.to_string()).into_response()
}
