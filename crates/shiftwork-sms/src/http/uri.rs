//! Reads paths and query strings, and names the parameter at fault.

use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use shiftwork_console::seam::Problem;
use utoipa::IntoParams;

use super::refusal::Refusal;
use crate::recipient::{Numbering, RecipientError};
use crate::settings::Settings;
use crate::storage::read::{Order, Paging};

/// The one variable in a route's path.
pub(super) struct Name(pub(super) String);

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = Path::<String>::from_request_parts(request, state).await;
        let Path(name) = path.map_err(Problem::from)?;
        refuse_nul("path", &name)?;
        Ok(Self(name))
    }
}

/// The parameters of a query string that have yet to be taken. An empty one counts as left out.
#[derive(Default)]
pub(super) struct Parameters(Vec<(String, String)>);

impl<S: Send + Sync> FromRequestParts<S> for Parameters {
    type Rejection = Refusal;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = Query::<Vec<(String, String)>>::try_from_uri(&request.uri);
        let Query(mut pairs) = query.map_err(Problem::from)?;
        pairs.retain(|(_, value)| !value.is_empty());
        pairs
            .iter()
            .try_for_each(|(name, value)| refuse_nul(name, value))?;
        Ok(Self(pairs))
    }
}

impl Parameters {
    pub(super) fn take<T: FromStr<Err: Display>>(
        &mut self,
        name: &str,
    ) -> Result<Option<T>, Refusal> {
        self.take_with(name, str::parse)
    }

    /// Values may be separated by commas, or the parameter repeated.
    pub(super) fn take_list<T: FromStr<Err: Display>>(
        &mut self,
        name: &str,
    ) -> Result<Vec<T>, Refusal> {
        let values = self.remove(name);
        let items = values.iter().flat_map(|value| value.split(','));
        items
            .map(|item| item.trim().parse().map_err(|cause| bad(name, cause)))
            .collect()
    }

    pub(super) fn take_time(
        &mut self,
        name: &str,
        parse: fn(&str, &TimeZone) -> Result<Timestamp, String>,
        settings: &Settings,
    ) -> Result<Option<Timestamp>, Refusal> {
        self.take_with(name, |typed| {
            // The plus sign of an offset that was not escaped arrives as a space.
            let with_offset = typed.replace(' ', "+").parse();
            with_offset.or_else(|_| parse(typed, &settings.timezone))
        })
    }

    /// A number, as its handset's key.
    pub(super) fn take_number(
        &mut self,
        name: &str,
        settings: &Settings,
    ) -> Result<Option<String>, Refusal> {
        self.take_with(name, |typed| handset(typed, settings.numbering))
    }

    /// The same for a reply's sender, which may also be a name or a short code.
    pub(super) fn take_sender(
        &mut self,
        name: &str,
        settings: &Settings,
    ) -> Result<Option<String>, Refusal> {
        let numbering = settings.numbering;
        self.take_with(name, |typed| {
            let is_other = typed.len() <= 8 || typed.contains(char::is_alphabetic);
            let other = || is_other.then(|| numbering.handset(typed));
            handset(typed, numbering).or_else(|error| other().ok_or(error))
        })
    }

    pub(super) fn take_paging(&mut self) -> Result<Paging, Refusal> {
        let order = self.take_with("order", |typed| match typed {
            "newest" => Ok(Order::NewestFirst),
            "oldest" => Ok(Order::OldestFirst),
            _ => Err("it must be `newest` or `oldest`"),
        })?;
        let after = self.take_with("cursor", |typed| {
            typed.parse().or(Err("it is not the `next` of a page"))
        })?;
        Ok(Paging {
            order: order.unwrap_or_default(),
            after,
            limit: self.take_limit()?,
        })
    }

    pub(super) fn take_limit(&mut self) -> Result<usize, Refusal> {
        let limit = self.take_with("limit", |typed| {
            let limit = typed
                .parse()
                .ok()
                .filter(|limit| (1..=Paging::MAX_LIMIT).contains(limit));
            limit.ok_or_else(|| format!("it must be a number from 1 to {}", Paging::MAX_LIMIT))
        })?;
        Ok(limit.unwrap_or(Paging::default().limit))
    }

    /// Refuses what is left: a misspelt filter must not match everything.
    pub(super) fn finish(self) -> Result<(), Refusal> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(bad(name, "this route has no such parameter"))
        })
    }

    pub(super) fn take_with<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Refusal> {
        match self.remove(name).as_slice() {
            [] => Ok(None),
            [typed] => parse(typed).map(Some).map_err(|cause| bad(name, cause)),
            _ => Err(bad(name, "it is given more than once")),
        }
    }

    fn remove(&mut self, name: &str) -> Vec<String> {
        self.0
            .extract_if(.., |(given, _)| given == name)
            .map(|(_, value)| value)
            .collect()
    }
}

/// Describes what [`Parameters::take_paging`] takes.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "only its description is used")]
pub(super) struct PagingParameters {
    #[param(inline)]
    order: Option<Order>,
    /// The `next` of the previous page.
    cursor: Option<String>,
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<u32>,
}

fn handset(typed: &str, numbering: Numbering) -> Result<String, RecipientError> {
    // A plus sign that was not escaped arrives as a space.
    let with_plus = typed.strip_prefix(' ').map(|rest| format!("+{rest}"));
    let international = with_plus.and_then(|typed| numbering.parse_any(&typed).ok());
    let number = international.map_or_else(|| numbering.parse_any(typed), Ok)?;
    Ok(number.handset().into())
}

/// PostgreSQL cannot even compare such text.
fn refuse_nul(name: &str, value: &str) -> Result<(), Refusal> {
    if value.contains('\0') {
        Err(bad(name, "it holds a NUL character"))
    } else {
        Ok(())
    }
}

fn bad(name: &str, cause: impl Display) -> Refusal {
    Refusal::of_field(StatusCode::BAD_REQUEST, name, cause)
}
