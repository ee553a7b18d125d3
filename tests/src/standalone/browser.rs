//! Headless Chromium, driven through WebDriver.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Server, is_installed, request};
use crate::{eventually, free_port};

/// Names a folder in which to keep a picture of each page that a test looks at.
const SCREENSHOTS: &str = "FIRSTFAULT_SCREENSHOTS";

pub struct Browser {
    _driver: Server,
    _folder: TempDir,
    session: String,
}

impl Browser {
    /// `None`, after saying so, if it is not installed.
    pub fn start() -> Option<Self> {
        let program = is_installed("chromedriver").then_some("chromedriver")?;
        let (folder, port) = (TempDir::new().expect("a temporary folder"), free_port());
        let mut command = Command::new(program);
        command.arg(format!("--port={port}")).env("HOME", folder.path()).env("TMPDIR", folder.path());
        let (mut driver, url) = (Server::start(&mut command), format!("http://127.0.0.1:{port}"));
        driver.until("chromedriver", |_| request("GET", &format!("{url}/status"), &[], b"").ok());
        // Chromium has no sandbox as root. No name resolves, so it reaches nothing beyond loopback.
        let arguments = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
        ];
        let wishes = json!({ "goog:chromeOptions": { "args": arguments }, "goog:loggingPrefs": { "browser": "SEVERE" } });
        let mut browser = Self { _driver: driver, _folder: folder, session: format!("{url}/session") };
        let opened = browser.command("", &json!({ "capabilities": { "alwaysMatch": wishes } }));
        browser.session += &format!("/{}", opened["sessionId"].as_str().expect("a session"));
        Some(browser)
    }

    #[track_caller]
    fn command(&self, path: &str, body: &Value) -> Value {
        let answer = request("POST", &format!("{}{path}", self.session), &[], body.to_string().as_bytes());
        answer.expect("chromedriver's answer").ok().json()["value"].take()
    }

    pub fn open(&self, url: &str) {
        self.command("/url", &json!({ "url": url }));
    }

    /// Opens `url` by way of the sign-in form.
    pub fn sign_in(&self, url: &str, token: &str) {
        self.open(url);
        self.fill("[name=token]", token);
        self.click("form button");
        self.await_text("nav", "Feed");
    }

    /// Runs the body of a function in the page.
    pub fn script(&self, script: &str) -> Value {
        self.command("/execute/sync", &json!({ "script": script, "args": [] }))
    }

    /// The visible text of each element that a CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = format!(
            "return [...document.querySelectorAll({selector:?})].map(e => e.innerText ?? e.textContent)"
        );
        serde_json::from_value(self.script(&script)).expect("a list of texts")
    }

    #[track_caller]
    pub fn await_text(&self, selector: &str, wanted: &str) -> String {
        let found = || self.texts(selector).into_iter().find(|text| text.contains(wanted));
        eventually(&format!("{selector} to show {wanted:?}"), found)
    }

    fn element(&self, selector: &str) -> String {
        let found = self.command("/element", &json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().and_then(|found| found.values().next()?.as_str());
        format!("/element/{}", id.expect("an element"))
    }

    pub fn fill(&self, selector: &str, text: &str) {
        self.command(&format!("{}/value", self.element(selector)), &json!({ "text": text }));
    }

    /// Finds and clicks in one step, since a live page may replace the element between two.
    pub fn click(&self, selector: &str) {
        self.script(&format!("document.querySelector({selector:?}).click()"));
    }

    /// Brings an element into view, and gives where its centre then is in the window.
    pub fn centre(&self, selector: &str) -> [f64; 2] {
        let script = format!(
            "const element = document.querySelector({selector:?}); element.scrollIntoView({{block: 'center'}});
             const box = element.getBoundingClientRect(); return [box.x + box.width / 2, box.y + box.height / 2]"
        );
        serde_json::from_value(self.script(&script)).expect("a point")
    }

    /// Clicks as a mouse does, on whatever is at that point. `count` is 2 for a double click's second.
    pub fn press(&self, [x, y]: [f64; 2], count: u32) {
        for step in ["mousePressed", "mouseReleased"] {
            let event = json!({ "type": step, "x": x, "y": y, "button": "left", "clickCount": count });
            self.devtools("Input.dispatchMouseEvent", &event);
        }
    }

    /// Sets the width of the page, to less than a window can have too.
    pub fn resize(&self, width: u32) {
        let screen = json!({ "width": width, "height": 850, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", &screen);
    }

    fn devtools(&self, command: &str, params: &Value) -> Value {
        self.command("/goog/cdp/execute", &json!({ "cmd": command, "params": params }))
    }

    /// Asserts that the page has logged no error and is not wider than the window, and keeps a
    /// picture of it if that is asked for.
    #[track_caller]
    pub fn inspect(&self, name: &str) {
        let log = self.command("/se/log", &json!({ "type": "browser" }));
        // The sign-in form comes with that status.
        let mut errors =
            log.as_array().into_iter().flatten().filter(|entry| !entry.to_string().contains("status of 401"));
        assert_eq!(errors.next(), None, "on the page {name}");
        assert_eq!(
            self.script("return document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{name} is too wide"
        );
        let Some(folder) = std::env::var_os(SCREENSHOTS) else { return };
        let size = "const box = document.body.getBoundingClientRect(); return {x: 0, y: 0, width: box.width, height: box.height, scale: 1}";
        let params = json!({ "captureBeyondViewport": true, "clip": self.script(size) });
        let shot = self.devtools("Page.captureScreenshot", &params);
        let picture = BASE64_STANDARD.decode(shot["data"].as_str().expect("a picture")).expect("base64");
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), picture)
            .expect("a screenshot");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = request("DELETE", &self.session, &[], b"");
    }
}
