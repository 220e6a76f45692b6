//! The report in a browser, and a spec's text in every kind of file.

use crate::harness::{Output, Project, SMALL, parse_csv};

const HOSTILE: &str = r"=1+1 <script>alert(1)</script> & \input{x} 100%";

/// Every kind of figure of a global signal, with hostile text as title, unit and swept value.
fn study() -> Project {
    let project = Project::with(SMALL);
    project.call(&["simulate", "spec.toml", "--out", HOSTILE.replace('/', "").as_str()]).success();
    project.call(&["simulate", "spec.toml", "--out", "plain", "--set", "seed=4"]).success();
    let spec = format!(
        r#"description = '{HOSTILE}'
        trials = 3
        parameters = {{ J_z0 = {{ unit = '{HOSTILE}' }}, X_z0 = {{}} }}
        axis.unit = "MHz"
        signal.model = "table"
        corruptions.noise = {{ model = "white", sigma = "1 mK" }}
        models.main = {{ kind = "posterior", layers = [], training.epochs = 3 }}
        models.clean = {{ kind = "ridge", targets = "signal" }}
        sweep = {{ "signal.path" = ['{}', "plain"] }}"#,
        HOSTILE.replace('/', "")
    );
    project.write("spec.toml", spec);
    project.run(&["--out", "out"]);
    project
}

#[test]
fn a_specs_text_stays_text() {
    let project = study();
    for (name, bytes) in project.files("out") {
        let text = String::from_utf8_lossy(&bytes);
        match name.rsplit('.').next().unwrap() {
            "html" | "svg" => assert!(!text.contains("<script"), "{name}"),
            "tex" => assert!(!text.contains(r"\input{") && !text.contains("100%"), "{name}"),
            _ => {}
        }
    }
    assert!(project.read("out/report.html").contains("&lt;script&gt;alert(1)"));
    assert!(project.read("out/tables/holdout-r2.tex").contains("textbackslash"));
    let cell = &parse_csv(&project.read("out/metrics.csv"))[0]["signal.path"];
    assert!(cell.starts_with("'=1+1"), "{cell}");
}

/// Lists what is wrong with the page that it is appended to.
const PROBE: &str = r#"<script>
const faults = [];
addEventListener("error", event => faults.push(event.message ?? `cannot load ${event.target.src}`), true);
document.querySelectorAll("details").forEach(fold => fold.open = true);
const figures = [...document.querySelectorAll("figure > svg")];
for (const figure of figures) {
    const frame = figure.getBoundingClientRect(), path = figure.parentNode.querySelector("a").getAttribute("href");
    if (frame.width < 100 || frame.height < 50) faults.push(`${path} has no size`);
    for (const text of figure.querySelectorAll("text")) {
        const box = text.getBoundingClientRect();
        const spill = Math.max(frame.left - box.left, box.right - frame.right, frame.top - box.top, box.bottom - frame.bottom);
        if (spill > 2) faults.push(`${path} cuts off "${text.textContent}"`);
    }
    document.body.appendChild(new Image()).src = path;
}
addEventListener("load", () => document.body.textContent = `${figures.length} figures; faults: [${faults}]`);
</script>"#;

#[test]
#[ignore = "needs Chromium"]
fn a_browser_draws_every_figure_whole() {
    let sampled = Project::with(&format!(
        "trials = 3\n{SMALL}\n[sweep]\nsampler.method = [\"sobol\", \"random\"]\nsampler.samples = [100, 200]"
    ));
    sampled.run(&["--out", "out"]);
    for project in [sampled, study()] {
        project.write("out/probed.html", project.read("out/report.html") + PROBE);
        let page = format!("file://{}", project.path("out/probed.html").display());
        let mut browser = project.command_of(
            "chromium".as_ref(),
            &[
                "--headless",
                "--disable-gpu",
                "--disable-quic",
                "--no-first-run",
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
                "--user-data-dir=profile",
                "--window-size=1200,900",
                "--dump-dom",
                &page,
            ],
        );
        // Chromium does not start as root with its sandbox on.
        browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let document = Output::of(&mut browser).success().stdout;
        let (figures, body) = (project.files("out/figures").len(), document.split("<body>").last());
        assert!(figures > 8);
        assert_eq!(
            body.unwrap().split("</body>").next().unwrap(),
            format!("{figures} figures; faults: []")
        );
    }
}
