//! The BMC pod: a Redfish server for one VM. Ids are fixed, and those in a request's path are ignored.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use bootproof_harness::api::bmc::VirtualMachineBmc;
use http::StatusCode;
use parking_lot::Mutex;

use super::account::Sessions;
use super::answer::{Answer, Refusal, parse};
use super::resources::{self, MANAGER, SYSTEM, TRAY};
use super::state::Bmc;
use super::{CONTAINER_PORT, boot, conflicts, media, power, sessions};
use crate::runtime::Task;

pub(crate) async fn run(task: Task) -> Result<()> {
    let object = task
        .kube
        .get::<VirtualMachineBmc>(task.namespace(), task.env("BMC"))
        .await?
        .context("the VirtualMachineBMC is gone")?;
    let sessions = Sessions::new(&task, &object.spec.auth_secret_ref.name).await?;
    let bmc = Arc::new(Bmc {
        task: task.clone(),
        name: task.env("BMC").into(),
        vm: object.spec.virtual_machine_ref.name,
        sessions,
        image: Mutex::default(),
        first_image: Default::default(),
        remembered_target: Mutex::default(),
        reads_since_off: Mutex::default(),
        writes: Default::default(),
    });
    let _server = task.listen(CONTAINER_PORT, routes(bmc)).await?;
    task.set_ready();
    std::future::pending().await
}

fn routes(bmc: Arc<Bmc>) -> Router {
    let collection = |path: &'static str, member: &'static str| get(Json(resources::collection(path, member)));
    let protected = Router::new()
        .route("/redfish/v1/SessionService/Sessions/{id}", get(sessions::read).delete(sessions::close))
        .route("/redfish/v1/Systems", collection("/redfish/v1/Systems", SYSTEM))
        .route("/redfish/v1/Systems/{id}", get(resources::system).patch(patch_system))
        .route("/redfish/v1/Systems/{id}/Actions/ComputerSystem.Reset", post(reset))
        .route(
            "/redfish/v1/Systems/{id}/VirtualMedia",
            get((StatusCode::NOT_IMPLEMENTED, Json("method not implemented"))),
        )
        .route("/redfish/v1/Managers", collection("/redfish/v1/Managers", MANAGER))
        .route("/redfish/v1/Managers/{id}", get(Json(resources::manager())))
        .route("/redfish/v1/Managers/{id}/VirtualMedia", collection(resources::MEDIA, TRAY))
        .route("/redfish/v1/Managers/{id}/VirtualMedia/{tray}", get(resources::tray))
        .route("/redfish/v1/Managers/{id}/VirtualMedia/{tray}/Actions/VirtualMedia.InsertMedia", post(insert))
        .route("/redfish/v1/Managers/{id}/VirtualMedia/{tray}/Actions/VirtualMedia.EjectMedia", post(eject))
        .route_layer(middleware::from_fn_with_state(bmc.clone(), sessions::authenticate));
    Router::new()
        .route("/redfish/v1", get(Json(resources::root())))
        .route("/redfish/v1/", get(Json(resources::root())))
        .route(sessions::COLLECTION, post(sessions::open))
        .merge(protected)
        .layer(middleware::from_fn_with_state(bmc.clone(), log))
        .with_state(bmc)
}

async fn log(State(bmc): State<Arc<Bmc>>, request: Request, next: Next) -> Response {
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let response = next.run(request).await;
    if method != http::Method::GET || !response.status().is_success() {
        let message = response.extensions().get::<String>().map_or("", String::as_str);
        bmc.task.log(format_args!("{method} {path} {} {message}", response.status().as_u16()));
    }
    response
}

async fn reset(State(bmc): State<Arc<Bmc>>, body: Bytes) -> Answer<StatusCode> {
    power::reset(&bmc, parse(&body)?["ResetType"].as_str().unwrap_or_default()).await.map(|()| StatusCode::NO_CONTENT)
}

async fn patch_system(State(bmc): State<Arc<Bmc>>, body: Bytes) -> Answer<StatusCode> {
    let boot = &parse(&body)?["Boot"];
    conflicts::fail_every_other(&bmc).await?;
    if bmc.is_0_7() {
        super::release_0_7::patch_boot(&bmc, boot).await?
    } else {
        boot::patch(&bmc, boot).await?
    }
    Ok(StatusCode::NO_CONTENT)
}

async fn insert(State(bmc): State<Arc<Bmc>>, body: Bytes) -> Answer<StatusCode> {
    let missing = || Refusal {
        status: StatusCode::UNPROCESSABLE_ENTITY,
        id: "Base.1.2.PropertyMissing",
        message: "required field 'Image' is zero value.".into(),
    };
    media::insert(&bmc, parse(&body)?["Image"].as_str().ok_or_else(missing)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn eject(State(bmc): State<Arc<Bmc>>, body: Bytes) -> Answer<StatusCode> {
    parse(&body)?;
    conflicts::fail_every_other(&bmc).await?;
    media::eject(&bmc).await?;
    Ok(StatusCode::NO_CONTENT)
}
