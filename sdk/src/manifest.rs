//! What a plugin says about itself.

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{Answer, Error, Result, schema};

/// The manifest's format. A Leine that reads only earlier ones refuses the plugin, and says why.
const FORMAT: u64 = 1;

/// The right without which a tool is not listed. Only a tool that needs to propose may do so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    SqlRead,
    SqlPropose,
    SqlExport,
    /// A capability in the connection's `read` or `ask`.
    Read(&'static str),
    /// A capability in the connection's `propose`.
    Propose(&'static str),
}

/// Implemented by the `Plugin` struct that [`plugin!`](crate::plugin) defines.
pub trait Plugin {
    fn manifest() -> Value;
    fn call(tool: &str, arguments: &str) -> Result<Answer>;
}

/// Declares the plugin, as a unit struct named `Plugin`.
///
/// Each tool is `(name, function, need, description)`. Its name starts with the plugin's name and
/// an underscore. A plugin that reaches a web service ends with `http: json!({ … })`, its routes.
#[macro_export]
macro_rules! plugin {
    (
        name: $name:expr,
        description: $description:expr,
        tools: [$(($tool:literal, $function:expr, $need:expr, $about:expr $(,)?)),* $(,)?]
        $(, http: $http:expr)? $(,)?
    ) => {
        pub struct Plugin;

        impl $crate::Plugin for Plugin {
            fn manifest() -> $crate::Value {
                let tools = vec![$($crate::__private::tool($tool, $function, $need, $about)),*];
                $crate::__private::manifest($name, $description, tools, None$(.or(Some($http)))?)
            }

            fn call(tool: &str, arguments: &str) -> $crate::Result<$crate::Answer> {
                match tool {
                    $($tool => $crate::__private::run($function, arguments),)*
                    _ => Err($crate::__private::unknown_tool(tool)),
                }
            }
        }

        #[cfg(target_family = "wasm")]
        #[allow(unsafe_code, reason = "the component's exports")]
        const _: () = {
            $crate::__private::bindings::export!(Plugin with_types_in $crate::__private::bindings);
        };
    };
}

pub fn tool<A: JsonSchema, R>(name: &str, _: fn(A) -> R, need: Need, description: &str) -> Value {
    json!({
        "name": name,
        "description": description,
        "input_schema": schema::of::<A>(),
        "needs": need,
    })
}

pub fn manifest(name: &str, description: &str, tools: Vec<Value>, http: Option<Value>) -> Value {
    let mut manifest = json!({ "format": FORMAT, "name": name, "description": description });
    manifest["tools"] = tools.into();
    if let Some(http) = http {
        manifest["http"] = http;
    }
    manifest
}

pub fn unknown_tool(tool: &str) -> Error {
    Error::Failed(format!("there is no tool `{tool}`"))
}
