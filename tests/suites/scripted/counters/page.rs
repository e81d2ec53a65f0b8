//! The HTML page, as a real browser draws it.

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result};
use ferry_tests::{Build, Device, Finish, command};
use serde_json::{Value, json};

use super::{HABITS, under_profiler};

/// Goes first in the page, and leaves what it has seen in the title.
const PROBE: &str = r#"<script>
const errors = [];
addEventListener("error", event => errors.push(event.message));
addEventListener("load", () => {
  const all = selector => [...document.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  const kernel = all("details").find(it => it.firstChild.textContent.startsWith("across_rows"));
  kernel.open = true;
  const lines = [...kernel.querySelectorAll(".code")];
  const heat = line => Number(getComputedStyle(line).backgroundColor.match(/[\d.]+/g)[3]);
  const hottest = lines.reduce((a, b) => (heat(b) > heat(a) ? b : a));
  const plot = box(document.querySelector(".roofline svg"));
  const isInside = it => it.width > 0 && it.left > plot.left && it.right < plot.right && it.top > plot.top && it.bottom < plot.bottom;
  const isOnRoof = it => all(".roof").some(roof => {
    roof.style.strokeWidth = 4;
    return roof.isPointInStroke(new DOMPoint(it.cx.baseVal.value, it.cy.baseVal.value));
  });
  const chart = document.getElementById("chart");
  document.title = JSON.stringify({
    errors,
    hottest: hottest.textContent.split("//")[0].trim(),
    waste: [...hottest.parentNode.querySelectorAll(".waste")].map(it => it.textContent),
    showsLoop: lines.some(it => it.textContent.includes("i < N; i++")),
    hasPoints: all(".point").length > 9,
    pointsFit: all(".point circle").every(it => isInside(box(it)) && isOnRoof(it)),
    hasTimeline: chart.getContext("2d").getImageData(0, 0, chart.width, chart.height).data.some(it => it),
    scrollsSideways: document.documentElement.scrollWidth > innerWidth,
  });
});
</script>"#;

#[test]
fn a_browser_shows_the_heat_of_lines_and_the_roofline() -> Result<()> {
    let mut run = under_profiler(
        &Build::new(HABITS, Device::Amdgpu),
        &["--counters", "--html", "page.html"],
    )?;
    run.succeed()?;
    let path = run.folder().join("page.html");
    fs::write(&path, fs::read_to_string(&path)?.replacen("<head>", &format!("<head>{PROBE}"), 1))?;

    let mut browser = command("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--no-first-run",
        "--window-size=900,700",
        "--dump-dom",
    ]);
    browser.args([
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    // Chromium has no sandbox for root.
    browser.args((path.metadata()?.uid() == 0).then_some("--no-sandbox"));
    browser.arg(format!("--user-data-dir={}", run.folder().join("browser").display()));
    let document = browser.arg(&path).succeed()?.stdout;
    let title = document.split_once("<title>").and_then(|it| it.1.split_once("</title>"));
    let seen: Value = serde_json::from_str(title.context("the page has no title")?.0)?;
    let expected = json!({
        "errors": [], "hottest": "a[i][j] += 1;", "waste": ["131 k"], "showsLoop": true,
        "hasPoints": true, "pointsFit": true, "hasTimeline": true, "scrollsSideways": false,
    });
    assert_eq!(seen, expected);
    Ok(())
}
