//! What the script may ask for. Every call is a POST with a JSON body.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use leine_policy::config::parse_duration;
use leine_policy::proposal::Outcome;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::html::{Html, html};
use crate::sessions::Sessions;
use crate::views::{self, Tone, notice};
use crate::{Desk, DeskError, Inspection};

const AUDIT_PAGE: usize = 100;

pub struct Office<D: Desk> {
    desk: D,
    sessions: Sessions<D::Proof>,
}

impl<D: Desk> Office<D> {
    pub fn new(desk: D, idle: Duration) -> Self {
        Self { desk, sessions: Sessions::new(idle) }
    }
}

pub fn routes<D: Desk>(office: Arc<Office<D>>) -> Router {
    Router::new()
        .route("/unlock", post(unlock::<D>))
        .route("/lock", post(lock::<D>))
        .route("/pulse", post(pulse::<D>))
        .route("/inbox", post(inbox::<D>))
        .route("/proposal", post(proposal::<D>))
        .route("/request", post(request::<D>))
        .route("/grants", post(grants::<D>))
        .route("/audit", post(audit::<D>))
        .route("/approve", post(approve::<D>))
        .route("/reject", post(reject::<D>))
        .route("/grant", post(grant::<D>))
        .route("/deny", post(deny::<D>))
        .route("/revoke", post(revoke::<D>))
        .route("/pause", post(pause::<D>))
        .route("/resume", post(resume::<D>))
        .with_state(office)
}

enum Failure {
    Locked,
    Desk(DeskError),
}

impl From<DeskError> for Failure {
    fn from(error: DeskError) -> Self {
        Self::Desk(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let (status, text) = match self {
            Self::Locked => (StatusCode::UNAUTHORIZED, html!("The page is locked.")),
            Self::Desk(DeskError::Stale) => {
                (StatusCode::CONFLICT, html!("It changed while you read. Nothing was committed."))
            }
            Self::Desk(DeskError::Refused(why)) => (StatusCode::BAD_REQUEST, html!("{}", why)),
        };
        (status, Json(json!({ "notice": notice(Tone::Bad, text) }))).into_response()
    }
}

/// Its keys name the parts of the page that the script replaces.
type Reply = Result<Json<Value>, Failure>;

fn show(view: Html) -> Reply {
    Ok(Json(json!({ "view": view })))
}

fn tell(tone: Tone, text: Html, view: Html) -> Reply {
    Ok(Json(json!({ "notice": notice(tone, text), "view": view })))
}

fn token(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    value.and_then(|value| value.strip_prefix("Bearer ")).unwrap_or_default()
}

/// A person acting in an unlocked tab.
struct Person<D: Desk> {
    office: Arc<Office<D>>,
    proof: Arc<D::Proof>,
}

impl<D: Desk> FromRequestParts<Arc<Office<D>>> for Person<D> {
    type Rejection = Failure;

    async fn from_request_parts(
        parts: &mut Parts,
        office: &Arc<Office<D>>,
    ) -> Result<Self, Failure> {
        let proof = office.sessions.act(token(&parts.headers), SystemTime::now());
        Ok(Self { office: office.clone(), proof: proof.ok_or(Failure::Locked)? })
    }
}

#[derive(Deserialize)]
struct Login {
    #[serde(default)]
    approver: String,
    passphrase: String,
}

async fn unlock<D: Desk>(State(office): State<Arc<Office<D>>>, Json(login): Json<Login>) -> Reply {
    let approver = Some(login.approver.trim()).filter(|name| !name.is_empty());
    let proof = office.desk.unlock(approver, &login.passphrase).await?;
    let token = office.sessions.open(proof, SystemTime::now()).map_err(|error| {
        DeskError::Refused(format!("the system gave no random numbers: {error}"))
    })?;
    Ok(Json(json!({ "token": token, "desk": views::shell() })))
}

async fn lock<D: Desk>(State(office): State<Arc<Office<D>>>, headers: HeaderMap) -> Failure {
    office.sessions.lock(token(&headers), SystemTime::now());
    Failure::Locked
}

/// A tab that has locked still learns the ids of what waits, so that it can notify.
async fn pulse<D: Desk>(State(office): State<Arc<Office<D>>>, headers: HeaderMap) -> Reply {
    let unlocked = office.sessions.is_unlocked(token(&headers), SystemTime::now());
    let unlocked = unlocked.ok_or(Failure::Locked)?;
    let inbox = match office.desk.inbox().await {
        Err(_) if !unlocked => return Err(Failure::Locked),
        inbox => inbox?,
    };
    let proposals = inbox.proposals.iter().map(|proposal| format!("proposal {}", proposal.id));
    let requests = inbox.requests.iter().map(|request| format!("request {}", request.id));
    let waiting: Vec<_> = proposals.chain(requests).collect();
    Ok(Json(if unlocked {
        json!({ "waiting": waiting, "list": views::list(&inbox), "brake": views::brake(inbox.paused) })
    } else {
        json!({ "waiting": waiting, "locked": true })
    }))
}

async fn inbox<D: Desk>(_: Person<D>) -> Reply {
    show(views::nothing_open())
}

#[derive(Deserialize)]
struct Item {
    id: String,
    page: Option<String>,
}

async fn proposal<D: Desk>(Person { office, proof }: Person<D>, Json(item): Json<Item>) -> Reply {
    let page = item.page.and_then(|number| number.parse().ok()).filter(|number| *number > 0);
    show(views::proposal(&office.desk.inspect(&proof, &item.id, page).await?))
}

async fn request<D: Desk>(Person { office, .. }: Person<D>, Json(item): Json<Item>) -> Reply {
    let inbox = office.desk.inbox().await?;
    let request = inbox.requests.iter().find(|request| request.id == item.id);
    show(views::request(
        request.ok_or(DeskError::Refused("this request is no longer open".into()))?,
    ))
}

async fn grants<D: Desk>(Person { office, .. }: Person<D>) -> Reply {
    show(views::grants(&office.desk.grants().await?))
}

#[derive(Deserialize)]
struct Search {
    #[serde(default)]
    search: String,
    before: Option<String>,
}

async fn audit<D: Desk>(Person { office, .. }: Person<D>, Json(query): Json<Search>) -> Reply {
    let before = query.before.and_then(|number| number.parse().ok());
    let records = office.desk.audit(query.search.trim(), before, AUDIT_PAGE).await?;
    show(views::audit(&query.search, &records, records.len() == AUDIT_PAGE))
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    shown: String,
}

async fn approve<D: Desk>(
    Person { office, proof }: Person<D>,
    Json(form): Json<Approval>,
) -> Reply {
    let (tone, text) = match office.desk.approve(&proof, &form.id, &form.shown).await {
        Ok(Outcome::Committed(_)) => (Tone::Good, html!("Committed {}.", form.id)),
        Ok(Outcome::Failed(why)) => {
            (Tone::Bad, html!("{} failed and took no effect: {}", form.id, why))
        }
        Ok(Outcome::Unknown(why)) => (
            Tone::Warn,
            html!(
                "{} may have taken effect and will not be tried again. Check by hand: {}",
                form.id,
                why
            ),
        ),
        Err(DeskError::Stale) => {
            let current =
                office.desk.inspect(&proof, &form.id, None).await.map_err(|_| DeskError::Stale)?;
            let text = html!(
                "It changed while you read, so nothing was committed. This is how it stands now."
            );
            return tell(
                Tone::Warn,
                text,
                views::proposal(&Inspection { differs: false, ..current }),
            );
        }
        Err(error) => return Err(error.into()),
    };
    tell(tone, text, views::nothing_open())
}

#[derive(Deserialize)]
struct Rejection {
    id: String,
    reason: String,
}

async fn reject<D: Desk>(
    Person { office, proof }: Person<D>,
    Json(form): Json<Rejection>,
) -> Reply {
    office.desk.reject(&proof, &form.id, form.reason.trim()).await?;
    tell(Tone::Good, html!("Rejected {}.", form.id), views::nothing_open())
}

#[derive(Deserialize)]
struct Granting {
    id: String,
    span: String,
}

async fn grant<D: Desk>(Person { office, proof }: Person<D>, Json(form): Json<Granting>) -> Reply {
    let span = parse_duration(&form.span).map_err(DeskError::Refused)?;
    office.desk.grant(&proof, &form.id, span).await?;
    tell(Tone::Good, html!("Granted for {}.", form.span), views::nothing_open())
}

async fn deny<D: Desk>(Person { office, proof }: Person<D>, Json(item): Json<Item>) -> Reply {
    office.desk.deny(&proof, &item.id).await?;
    tell(Tone::Good, html!("Denied."), views::nothing_open())
}

async fn revoke<D: Desk>(Person { office, proof }: Person<D>, Json(item): Json<Item>) -> Reply {
    office.desk.revoke(&proof, &item.id).await?;
    tell(Tone::Good, html!("Revoked."), views::grants(&office.desk.grants().await?))
}

async fn pause<D: Desk>(Person { office, proof }: Person<D>) -> Reply {
    office.desk.pause(&proof).await?;
    Ok(Json(json!({ "brake": views::brake(true) })))
}

async fn resume<D: Desk>(Person { office, proof }: Person<D>) -> Reply {
    office.desk.resume(&proof).await?;
    Ok(Json(json!({ "brake": views::brake(false) })))
}
