//! Headless Chromium, driven through its DevTools protocol on a pair of pipes.
//!
//! `LEINE_TEST_CHROMIUM` names another browser than `chromium`. With `LEINE_TEST_SCREENSHOTS`,
//! pictures of the views go into that folder.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use leine_testkit::{PATIENCE, eventually};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    tab: Option<Value>,
    last_id: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn open(url: &str) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let mut command = Command::new("sh");
        // Chromium reads commands from descriptor 3 and answers on 4.
        command.args([
            "-c",
            r#"exec "${LEINE_TEST_CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null"#,
            "sh",
        ]);
        command.args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (output, (sender, messages)) =
            (BufReader::new(process.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            let mut parts = output.split(0).map_while(Result::ok);
            parts.try_for_each(|part| sender.send(serde_json::from_slice(&part).unwrap()))
        });
        let mut browser = Self { process, messages, tab: None, last_id: 0, _profile: profile };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.tab = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        let window = json!({"width": 1200, "height": 660, "deviceScaleFactor": 1, "mobile": false});
        browser.call("Emulation.setDeviceMetricsOverride", window);
        browser.call("Page.navigate", json!({"url": url}));
        eventually("the page has loaded", || {
            browser.evaluate("location.port != '' && document.readyState == 'complete'") == true
        });
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(tab) = &self.tab {
            request["sessionId"] = tab.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{request}\0")
            .expect("chromium is not running");
        loop {
            let mut message =
                self.messages.recv_timeout(PATIENCE).expect("chromium does not answer");
            if message["id"] == self.last_id {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
        }
    }

    pub fn evaluate(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script}))["result"]["value"].take()
    }

    pub fn text(&mut self) -> String {
        self.evaluate("document.body.innerText").as_str().unwrap().into()
    }

    /// Waits until the page is idle and a condition in JavaScript holds.
    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        let start = Instant::now();
        while self.evaluate(&format!("document.body.ariaBusy != 'true' && ({condition})")) != true {
            assert!(start.elapsed() < PATIENCE, "gave up on {condition}:\n{}", self.text());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn sees(&mut self, text: &str) -> &mut Self {
        self.wait_until(&format!("document.body.innerText.includes({})", json!(text)));
        self
    }

    /// Clicks the first button that has `label` in its text.
    #[track_caller]
    pub fn click(&mut self, label: &str) -> &mut Self {
        self.wait_until(&format!(
            "[...document.querySelectorAll('button:enabled')].filter(it => it.innerText.includes({})).some(it => !it.click())",
            json!(label)
        ));
        self
    }

    /// Presses keys one by one, wherever the focus is. A carriage return is Enter.
    pub fn types(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars().map(String::from) {
            let name = if key == "\r" { "Enter" } else { &key };
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": "keyDown", "key": name, "text": key}),
            );
        }
        self
    }

    pub fn screenshot(&mut self, name: &str) -> &mut Self {
        let Some(folder) = std::env::var_os("LEINE_TEST_SCREENSHOTS") else { return self };
        for scheme in ["dark", "light"] {
            let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
            self.call("Emulation.setEmulatedMedia", json!({"features": features}));
            let picture = self.call("Page.captureScreenshot", json!({}));
            let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).unwrap();
            std::fs::write(Path::new(&folder).join(format!("{name}-{scheme}.png")), png).unwrap();
        }
        self
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It shuts down, with its children, once its input ends.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
