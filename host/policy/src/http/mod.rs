//! Routes that a plugin declares, and the requests that the host builds from them.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Service {}
