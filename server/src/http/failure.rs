//! How a request fails: a status, and JSON that says why.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use kiri_common::{Error, SqlState};
use serde_json::{Map, Value, json};

pub(super) type Answer<T = Response> = Result<T, Failure>;

pub(super) struct Failure {
    pub status: StatusCode,
    pub fields: Map<String, Value>,
}

impl Failure {
    pub fn refusal(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, fields: Map::from_iter([("errorMessage".into(), json!(message.into()))]) }
    }

    pub fn malformed(what: impl std::fmt::Display) -> Self {
        Self::refusal(StatusCode::BAD_REQUEST, format!("the request is malformed: {what}"))
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.fields.insert(name.to_owned(), value.into());
        self
    }
}

/// The members of a JSON object that describe `error`.
pub(super) fn fields(error: &Error) -> Map<String, Value> {
    let position = error.location().map(|(line, column)| json!({ "line": line, "column": column }));
    let all = [
        ("errorMessage", json!(error.message())),
        ("sqlState", json!(error.state().code())),
        ("errorDetail", json!(error.detail_text())),
        ("errorHint", json!(error.hint_text())),
        ("position", json!(position)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_null()).map(|(k, v)| (k.to_owned(), v)).collect()
}

/// Drill answers 500 to whatever it cannot do, and its clients expect that.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = match error.state() {
            SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION => {
                StatusCode::UNAUTHORIZED
            }
            SqlState::INSUFFICIENT_PRIVILEGE | SqlState::READ_ONLY_SQL_TRANSACTION => {
                StatusCode::FORBIDDEN
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self { status, fields: fields(&error) }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Json(self.fields)).into_response()
    }
}
