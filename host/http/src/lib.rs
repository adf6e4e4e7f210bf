//! The HTTP backend, which sends only requests that the policy built.
