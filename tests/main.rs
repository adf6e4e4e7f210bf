//! The real binary, over stdio, against real servers.
