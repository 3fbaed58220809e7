//! What every page needs to know: whose key this is, and whether anything keeps its messages back.

use axum::Json;
use axum::extract::State;
use serde::Serialize;

use crate::http::access::Caller;
use crate::http::api::{Api, JsonResult};
use crate::service::GatewayState;
use crate::settings::Scope;

#[derive(Serialize)]
pub(super) struct Rights {
    admin: bool,
    /// Those that it may act for.
    accounts: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Alerts {
    paused: bool,
    /// Those that the caller may use.
    gateways: Vec<GatewayHealth>,
}

#[derive(Serialize)]
struct GatewayHealth {
    name: String,
    state: GatewayState,
    paused: bool,
    unable: Option<String>,
}

pub(super) async fn rights(State(api): State<Api>, caller: Caller) -> JsonResult<Rights> {
    caller.need(Scope::Campaigns)?;
    let accounts = api.settings().accounts.keys().cloned();
    let accounts = accounts.filter_map(|name| caller.account_for(Some(name)).ok()?);
    Ok(Json(Rights {
        admin: caller.is_admin(),
        accounts: accounts.collect(),
    }))
}

pub(super) async fn health(State(api): State<Api>, caller: Caller) -> JsonResult<Alerts> {
    caller.need(Scope::Campaigns)?;
    let own = caller.account_for(None)?;
    api.answer(move |api| {
        let account = api.settings().account(own.as_deref());
        let all = api.settings().gateways.iter().zip(api.service.gateways()?);
        let usable = all.filter(|(gateway, _)| account.is_none_or(|it| it.may_use(gateway)));
        let gateways = usable.map(|(_, status)| GatewayHealth {
            unable: status.unable,
            name: status.name,
            state: status.state,
            paused: status.paused,
        });
        Ok(Alerts {
            paused: api.service.pause_of_all()?.is_some(),
            gateways: gateways.collect(),
        })
    })
    .await
}
