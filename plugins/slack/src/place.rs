//! A channel and thread, from ids or from the links that people paste.

use leine_sdk::{Error, Result};

pub struct Place {
    pub channel: String,
    pub thread: Option<String>,
}

impl Place {
    pub fn new(channel: &str, thread: Option<&str>) -> Result<Self> {
        let place =
            from_link(channel).unwrap_or(Self { channel: channel.trim().into(), thread: None });
        let Some(thread) = thread.map(str::trim).filter(|thread| !thread.is_empty()) else {
            return Ok(place);
        };
        match from_link(thread) {
            None => Ok(Self { thread: Some(timestamp(thread)), ..place }),
            Some(linked) if linked.channel == place.channel && linked.thread.is_some() => {
                Ok(linked)
            }
            Some(_) => Err(Error::failed(format!(
                "`thread` does not link to a message in `{}`; give the channel that it is in",
                place.channel
            ))),
        }
    }
}

/// Reads `…/archives/CHANNEL/pDIGITS`. A link to a reply names its thread in `thread_ts`.
fn from_link(link: &str) -> Option<Place> {
    let (_, rest) = link.trim().split_once("/archives/")?;
    let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut parts = path.split('/').filter(|part| !part.is_empty());
    let channel = parts.next()?.to_owned();
    let parent = query.split('&').find_map(|pair| pair.strip_prefix("thread_ts="));
    Some(Place { channel, thread: parent.or(parts.next()).map(timestamp) })
}

/// Links drop the dot, and without it Slack posts a reply to the whole channel.
fn timestamp(text: &str) -> String {
    let digits = text.trim_start_matches('p');
    match digits.len() == 16 && digits.bytes().all(|b| b.is_ascii_digit()) {
        true => format!("{}.{}", &digits[..10], &digits[10..]),
        false => text.to_owned(),
    }
}
