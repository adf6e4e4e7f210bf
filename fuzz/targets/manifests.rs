//! Any manifest is refused, or keeps to its own tool names and can be shown to a person.

#![no_main]

use leine_policy::manifest::{HOST_TOOLS, Manifest, tool_prefix};
use leine_policy::text::visible_line;

libfuzzer_sys::fuzz_target!(|json: &[u8]| {
    let Ok(manifest) = Manifest::parse(json) else { return };
    for tool in &manifest.tools {
        assert!(tool.name.starts_with(&tool_prefix(&manifest.name)));
        assert!(!HOST_TOOLS.contains(&tool.name.as_str()));
    }
    for line in manifest.http.iter().flat_map(|service| service.describe()) {
        assert_eq!(visible_line(&line), line);
    }
    // A proposal stores its plugin's routes, and reads them again to commit.
    Manifest::parse(&serde_json::to_vec(&manifest).unwrap()).unwrap();
});
