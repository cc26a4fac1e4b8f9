//! Runs scripts on ralab's pages in headless Chromium.

use std::fs;
use std::path::Path;
use std::process::Command;

/// Functions for the scripts. `expect` records a failure, and the script continues.
const PRELUDE: &str = "
    const all = (selector) => [...document.querySelectorAll(selector)], one = (selector) => all(selector)[0];
    const expect = (description, actual, expected = true) => {
        if (JSON.stringify(actual) !== JSON.stringify(expected)) failures.push(`${description}: ${JSON.stringify(actual)}`);
    };
    const goBack = () => new Promise((done) => { addEventListener('popstate', done, { once: true }); history.back(); });";

/// Opens `page` in a window that is 1280 pixels wide, runs `script` there, and asserts that its expectations hold.
pub fn assert_in_chromium(page: &Path, script: &str) {
    let probe = format!(
        "<script>(async () => {{
            const failures = [];
            addEventListener('error', (event) => failures.push(event.message));
            try {{ {PRELUDE} {script} }} catch (error) {{ failures.push(error.stack); }}
            document.body.replaceChildren(`@@${{failures.join('\\n')}}@@`);
        }})()</script>"
    );
    let probed_page = page.with_file_name("probed.html");
    fs::write(&probed_page, fs::read_to_string(page).unwrap().replace("</body>", &probe)).unwrap();
    // Chromium's sandbox refuses to start as root.
    let is_root = Command::new("id").arg("-u").output().is_ok_and(|id| id.stdout == b"0\n");
    let output = Command::new("chromium")
        .args(is_root.then_some("--no-sandbox"))
        .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"])
        .args(["--disable-background-networking", "--disable-component-update"])
        .args(["--window-size=1280,900", "--virtual-time-budget=5000", "--dump-dom"])
        .arg(format!("--user-data-dir={}", page.with_file_name("profile").display()))
        .arg(probed_page)
        .output()
        .expect("chromium is installed");
    let dom = String::from_utf8(output.stdout).unwrap();
    let failures = dom.split_once("<body>@@").and_then(|(_, rest)| rest.rsplit_once("@@"));
    let (failures, _) = failures.unwrap_or_else(|| panic!("the script did not finish:\n{dom:.2000}"));
    assert!(failures.is_empty(), "{failures}");
}
