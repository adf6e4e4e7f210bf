//! What the sandbox alone enforces, with real guests and fake doors.
#![cfg(test)]

mod cache;
mod calls;
mod loading;
mod logs;
mod misbehaviour;
mod support;
