//! The routes that import unit codes and access codes, and that look a unit's code up.

use serde::Serialize;
use utoipa::ToSchema;

use super::reservations::body::{ReservationBody, hide_codes_from};
use crate::admission::permits::Lane;
use crate::api::codes::{CodesAdded, LARGEST_IMPORT, NewAccessCodes, NewCodes};
use crate::domain::{Attribution, Invalid, Text};
use crate::http::extract::ADMIN_BODY;
use crate::http::{Body, Caller, Code, Handled, Ids, Problem, Role, State, ok};
use crate::service::codes::{self, Issued};

/// Imports the codes of an item, and adds a unit for each that is new. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/items/{item}/codes", tag = "codes", security(("bearer" = [])),
    request_body = NewCodes, responses((status = 200, description = "Imported, now or before", body = CodesAdded)),
)]
pub async fn import_codes(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.server.permits.take(Lane::Chore)?;
    let NewCodes { codes, phase, reason } = app.server.json(body, ADMIN_BODY).await?;
    let codes = trimmed(codes)?;
    let handle = app.node.ownership.activity(ids.activity()?).await?;
    let why = Attribution { by: caller.name, reason };
    ok(&CodesAdded { added: codes::import(&handle, &ids.item()?, phase.as_ref(), &codes, why).await? })
}

/// Imports access codes. One that the activity has already keeps its tier and its uses. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/access-codes", tag = "codes", security(("bearer" = [])),
    request_body = NewAccessCodes,
    responses((status = 200, description = "Imported, now or before", body = CodesAdded)),
)]
pub async fn import_access_codes(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.server.permits.take(Lane::Chore)?;
    let NewAccessCodes { codes, uses, tier, reason } = app.server.json(body, ADMIN_BODY).await?;
    let codes = trimmed(codes)?;
    if uses == Some(0) {
        return Err(Invalid::new("uses", "must be at least 1").into());
    }
    let handle = app.node.ownership.activity(ids.activity()?).await?;
    let why = Attribution { by: caller.name, reason };
    let added = codes::import_access_codes(&handle, &app.node.secrets, &codes, uses.unwrap_or(1), &tier, why).await?;
    ok(&CodesAdded { added })
}

fn trimmed(codes: Vec<Text>) -> Result<Vec<Text>, Invalid> {
    if !(1..=LARGEST_IMPORT).contains(&codes.len()) {
        return Err(Invalid::new("codes", format!("must have 1 to {LARGEST_IMPORT} codes")));
    }
    let trim = |(index, code): (usize, &Text)| {
        code.trim().parse().map_err(|it| Invalid::new(format_args!("codes[{index}]"), it))
    };
    codes.iter().enumerate().map(trim).collect()
}

#[derive(Serialize, ToSchema)]
#[schema(as = UnitCode)]
struct CodeBody<'a> {
    code: &'a str,
    /// `valid`, or `void` if its unit was refunded.
    status: &'static str,
    item: &'a str,
    order: ReservationBody<'a>,
}

/// The order that has a unit's code. For any key. A code that no paid order has is a 404.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/codes/{code}", tag = "codes", security(("bearer" = [])),
    responses((status = 200, description = "The code and its order", body = CodeBody)),
)]
pub async fn get_code(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let permit = app.server.permits.take(Lane::Reading)?;
    let handle = app.node.ownership.activity(ids.activity()?).await?;
    let unknown = || Problem::new(Code::NotFound, "no order has this code");
    let issued = codes::find(&handle, ids.code().ok_or_else(unknown)?, permit).await?;
    let Issued { code, item, is_void, mut order, seq } = issued.ok_or_else(unknown)?;
    hide_codes_from(caller.role, &mut order);
    let status = if is_void { "void" } else { "valid" };
    ok(&CodeBody { code: &code, status, item: &item, order: ReservationBody::new(&handle, &order, seq) })
}
