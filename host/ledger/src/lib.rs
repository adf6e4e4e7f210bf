//! The audit chain, proposals, grants and limits that processes share.
