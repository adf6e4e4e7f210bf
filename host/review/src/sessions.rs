//! Which tabs are unlocked.
//!
//! A tab keeps its token in memory and sends it as a header, which no other site can make it do.
//! A cookie would also go to every other port on loopback, where the agent can listen.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

/// The oldest tab is forgotten beyond this many.
const MOST_TABS: usize = 16;

pub struct Sessions<P> {
    idle: Duration,
    tabs: Mutex<VecDeque<Tab<P>>>,
}

struct Tab<P> {
    /// Hashed, so that the time a comparison takes says nothing about the token.
    key: [u8; 32],
    proof: Option<Arc<P>>,
    /// The wall clock, because the monotonic one stands still while a laptop sleeps.
    active: SystemTime,
}

impl<P> Sessions<P> {
    pub fn new(idle: Duration) -> Self {
        Self { idle, tabs: Mutex::default() }
    }

    pub fn open(&self, proof: P, now: SystemTime) -> Result<String, getrandom::Error> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)?;
        let token = hex::encode(random);
        let mut tabs = self.tabs.lock();
        tabs.truncate(MOST_TABS - 1);
        tabs.push_front(Tab { key: key(&token), proof: Some(Arc::new(proof)), active: now });
        Ok(token)
    }

    /// The proof for something that the person does, which keeps the tab unlocked.
    pub fn act(&self, token: &str, now: SystemTime) -> Option<Arc<P>> {
        self.with_tab(token, now, |tab| {
            tab.active = now;
            tab.proof.clone()
        })?
    }

    /// Looking does not count as activity. A token that was never issued gives `None`.
    pub fn is_unlocked(&self, token: &str, now: SystemTime) -> Option<bool> {
        self.with_tab(token, now, |tab| tab.proof.is_some())
    }

    pub fn lock(&self, token: &str, now: SystemTime) {
        self.with_tab(token, now, |tab| tab.proof = None);
    }

    fn with_tab<T>(
        &self,
        token: &str,
        now: SystemTime,
        visit: impl FnOnce(&mut Tab<P>) -> T,
    ) -> Option<T> {
        let mut tabs = self.tabs.lock();
        for tab in tabs.iter_mut() {
            let apart = now.duration_since(tab.active).unwrap_or_else(|back| back.duration());
            tab.proof.take_if(|_| apart >= self.idle);
        }
        let key = key(token);
        tabs.iter_mut().find(|tab| tab.key == key).map(visit)
    }
}

fn key(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn acting_keeps_a_tab_unlocked_and_looking_does_not() {
        let sessions = Sessions::new(Duration::from_secs(10));
        let token = sessions.open((), at(0)).unwrap();
        assert!(sessions.act(&token, at(9)).is_some());
        assert_eq!(sessions.is_unlocked(&token, at(18)), Some(true));
        assert!(sessions.act(&token, at(19)).is_none());
        assert_eq!(sessions.is_unlocked(&token, at(20)), Some(false));
    }

    #[test]
    fn setting_the_clock_back_locks() {
        let sessions = Sessions::new(Duration::from_secs(10));
        let token = sessions.open((), at(3600)).unwrap();
        assert!(sessions.act(&token, at(0)).is_none());
    }

    #[test]
    fn the_oldest_tab_is_forgotten() {
        let sessions = Sessions::new(Duration::from_secs(10));
        let tokens: Vec<_> = (0..=MOST_TABS).map(|_| sessions.open((), at(0)).unwrap()).collect();
        assert_eq!(sessions.is_unlocked(&tokens[0], at(0)), None);
        assert_eq!(sessions.is_unlocked(&tokens[1], at(0)), Some(true));
    }
}
