//! A manifest's patterns, compiled once.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use regex::{Regex, RegexBuilder};

const MOST_KEPT: usize = 256;

static COMPILED: Mutex<BTreeMap<String, Arc<Regex>>> = Mutex::new(BTreeMap::new());

/// `pattern`, made to match only a whole value.
pub(super) fn whole(pattern: &str) -> Option<Arc<Regex>> {
    let compiled = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = compiled().get(pattern) {
        return Some(known.clone());
    }
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(1 << 18).build().ok();
    // Compiled alone first, or `a)|(b` would slip out of the anchors.
    build(pattern)?;
    let anchored = Arc::new(build(&format!("^(?s:{pattern})$"))?);
    let mut compiled = compiled();
    if compiled.len() == MOST_KEPT {
        compiled.clear();
    }
    compiled.insert(pattern.to_owned(), anchored.clone());
    Some(anchored)
}
