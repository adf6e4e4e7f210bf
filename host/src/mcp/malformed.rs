//! The replies to messages that cannot be read, or that would take too much memory to read.

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

/// Each takes some hundred bytes once it is parsed.
const MOST_VALUES: usize = 20_000;

fn values(json: &[u8]) -> usize {
    let (mut values, mut is_in_text, mut is_escaped) = (0, false, false);
    for byte in json {
        values += usize::from(!is_in_text && b",[{".contains(byte));
        is_in_text ^= *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
    }
    values
}

pub fn require_small(json: &[u8]) -> Result<(), ErrorData> {
    if json.len() > MOST_VALUES && values(json) > MOST_VALUES {
        let message = format!("a message may hold at most {MOST_VALUES} JSON values");
        return Err(ErrorData::invalid_request(message, None));
    }
    Ok(())
}

/// The error does not quote the message.
pub fn parse(json: &[u8]) -> Result<ClientJsonRpcMessage, ErrorData> {
    require_small(json)?;
    serde_json::from_slice(json).map_err(|error| match error.is_data() {
        true => ErrorData::invalid_request("this is no request of MCP", None),
        false => ErrorData::parse_error(
            format!(
                "the message is no valid JSON at byte {}; half a surrogate pair is none either",
                error.column()
            ),
            None,
        ),
    })
}

/// What can be made out before the first fault.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    has_id: bool,
    has_method: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key::<String>()? {
            self.has_id |= key == "id";
            self.has_method |= key == "method";
            match &*key {
                "id" => self.id = members.next_value()?,
                _ => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

/// None for a notification, which never gets one.
pub fn reply(json: &[u8], error: ErrorData) -> Option<ServerJsonRpcMessage> {
    let mut envelope = Envelope::default();
    let is_whole =
        serde_json::Deserializer::from_slice(json).deserialize_map(&mut envelope).is_ok();
    let is_notification = is_whole && envelope.has_method && !envelope.has_id;
    (!is_notification).then(|| ServerJsonRpcMessage::error(error, envelope.id))
}
