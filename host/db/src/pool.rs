//! A few connections for each login, opened when needed.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use leine_policy::config::{Limits, Login};
use leine_policy::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, RwLock, Semaphore};

use crate::session::{Session, connect};

/// Enough that slow calls leave room for others, and few enough for a production server.
const CONNECTIONS: usize = 8;
const CANCEL_WAIT: Duration = Duration::from_secs(2);

pub struct Pool {
    login: Login,
    password: Option<String>,
    idle: Mutex<Vec<Box<dyn Session>>>,
    room: Arc<Semaphore>,
}

/// A session in use. Unless it is given back, it is closed.
pub struct Lease {
    pub session: Box<dyn Session>,
    /// Whether it lay idle before, and so may have died unnoticed.
    pub is_reused: bool,
    _room: OwnedSemaphorePermit,
}

impl Pool {
    pub fn new(login: Login, password: Option<String>) -> Self {
        Self {
            login,
            password,
            idle: Mutex::default(),
            room: Arc::new(Semaphore::new(CONNECTIONS)),
        }
    }

    pub async fn lease(&self, limits: &Limits) -> Result<Lease> {
        let room = self.room.clone().acquire_owned().await.map_err(Error::failed)?;
        let idle = self.idle.lock().pop().filter(|session| session.is_usable());
        let is_reused = idle.is_some();
        let mut session = match idle {
            Some(session) => session,
            None => Box::pin(connect(&self.login, self.password.as_deref())).await?,
        };
        session.limit(limits);
        Ok(Lease { session, is_reused, _room: room })
    }

    pub fn give_back(&self, lease: Lease) {
        if lease.session.is_usable() {
            self.idle.lock().push(lease.session);
        } else {
            // What broke one connection has most likely broken the others.
            self.idle.lock().clear();
        }
    }
}

/// Held for reading by each request to stop a statement.
static STOPPING: LazyLock<Arc<RwLock<()>>> = LazyLock::new(Arc::default);

/// Runs a request to stop a statement, on behalf of a session that is being dropped.
pub fn stop_in_background(stop: impl Future<Output = ()> + Send + 'static) {
    let running = STOPPING.clone().try_read_owned();
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(async move {
            let _ = tokio::time::timeout(CANCEL_WAIT, stop).await;
            drop(running);
        });
    }
}

/// Waits until the databases have been told to stop abandoned statements. Call it before exiting.
pub async fn wind_down() {
    drop(STOPPING.write().await);
}
