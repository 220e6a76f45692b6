//! Renders whole studies, both ordinary and awkward.

mod studies;

use std::collections::BTreeSet;

use studies::Maker;

use super::data::*;
use super::*;

fn each_study(maker: &mut Maker) -> [Study; 4] {
    [
        maker.sampling_study(2, 3),
        maker.posterior_study(&[10.0, 1000.0]),
        maker.posterior_study(&[10.0]),
        maker.power_study(),
    ]
}

fn paths(study: &Study) -> Vec<String> {
    render(study).into_iter().map(|file| file.0).collect()
}

/// Two cells of one model, with these scores in their trials.
fn duel(first: &[f64], second: &[f64]) -> Study {
    let run = |cell, trial, r2| {
        let scores = vec![Maker::new().score("holdout", "main", "mean", &[("r2", r2)])];
        Run { cell, trial, scores, ..Run::default() }
    };
    let trials = |cell, scores: &[f64]| {
        Vec::from_iter((0..).zip(scores).map(|(trial, &r2)| run(cell, trial, r2)))
    };
    let cells = ["random", "sobol"]
        .map(|text| Cell { values: vec![SweptValue { text: text.into(), number: None }] });
    let runs = [trials(0, first), trials(1, second)].concat();
    Study {
        keys: vec!["sampler.method".into()],
        cells: cells.into(),
        trials: first.len(),
        runs,
        ..Study::default()
    }
}

#[test]
fn the_answer_weighs_the_lead_against_the_spread() {
    let expected = "\
mean R² on each test, best first:
sampler.method  model          holdout
sobol           main   0.9100 ± 0.0100
random          main   0.8100 ± 0.0100

Best: method = sobol, with mean R² 0.9100 ± 0.0100 on test holdout (3 trials).
It leads the next (method = random) by 0.100. That exceeds the spread over trials (0.0100).
";
    assert_eq!(summary(&duel(&[0.80, 0.81, 0.82], &[0.90, 0.91, 0.92])), expected);
    assert!(
        summary(&duel(&[0.80, 0.90, 0.91], &[0.90, 0.91, 0.92]))
            .contains("do not separate the two")
    );
    assert!(render(&duel(&[0.8], &[0.9]))[0].1.contains("One trial cannot tell"));
}

#[test]
fn only_models_with_the_same_targets_compete() {
    let winners = |scores: &[(&str, &str, f64)]| {
        let score = |&(model, target, r2): &(&str, &str, f64)| {
            Maker::new().score("holdout", model, target, &[("r2", r2)])
        };
        let run = Run { scores: scores.iter().map(score).collect(), ..Run::default() };
        let ranking = headline(&Study { runs: vec![run], ..Study::default() }).unwrap().ranking;
        Vec::from_iter(ranking.into_iter().map(|contender| contender.model))
    };
    let split =
        [("easy", "a", 0.99), ("easy", "mean", 0.99), ("hard", "b", 0.5), ("hard", "mean", 0.5)];
    assert_eq!(winners(&[&split[..], &[("combined", "mean", 0.745)]].concat()), ["combined"]);
    let rivals = [
        ("ridge", "a", 0.5),
        ("ridge", "mean", 0.5),
        ("network", "a", 0.9),
        ("network", "mean", 0.9),
    ];
    assert_eq!(winners(&rivals), ["network", "ridge"]);
}

#[test]
fn spectra_are_ranked_by_their_lowest_error() {
    let score = |model, error| {
        Maker::new().score("holdout", model, "signal", &[("peak_relative_rmse", error)])
    };
    let run = Run { scores: vec![score("small", 0.02), score("large", 0.01)], ..Run::default() };
    assert_eq!(
        headline(&Study { runs: vec![run], ..Study::default() }).unwrap().ranking[0].model,
        "large"
    );
}

#[test]
fn sample_size_is_the_outermost_header() {
    let files = render(&Maker::new().sampling_study(2, 3));
    let table = &files.iter().find(|file| file.0 == "tables/holdout-r2.tex").unwrap().1;
    let outer =
        "{sampler.samples} & \\multicolumn{3}{c}{10000} & \\multicolumn{3}{c}{80000} \\\\\n";
    assert!(table.contains(&format!(
        "{outer}\\multicolumn{{2}}{{l}}{{sampler.method}} & \\multicolumn{{1}}{{c}}{{random}}"
    )));
    assert!(table.contains("main & J\\textsubscript{z0} & 0.9"), "{table}");
}

#[test]
fn the_sampling_papers_study_fits_whole() {
    let files = render(&Maker::new().sampling_study(3, 11));
    assert!(!files[0].1.contains("Left out"));
    assert_eq!(files.iter().filter(|file| file.0.starts_with("figures/predictions")).count(), 9);
}

#[test]
fn each_kind_of_data_gets_its_figures_and_no_others() {
    let expected = "report.html tables/holdout-r2.tex tables/holdout-relative-rmse.tex figures/spectra.svg \
        figures/components.svg figures/ionisation-slice.svg figures/predictions-holdout-main.svg \
        figures/recovered-holdout-denoiser.svg";
    assert_eq!(paths(&Maker::new().power_study()).join(" "), expected);
    let posterior = paths(&Maker::new().posterior_study(&[10.0, 1000.0])).join(" ");
    for kind in ["ranking", "score-against", "forecast", "loss", "coverage", "ranks", "corner"] {
        assert!(posterior.contains(&format!("figures/{kind}")), "{kind}");
    }
    assert!(!render(&Study::default())[0].1.contains("<h2"));
}

#[test]
fn the_same_study_gives_the_same_bytes() {
    assert!(
        each_study(&mut Maker::new()).iter().all(|study| render(study) == render(&study.clone()))
    );
}

#[test]
fn awkward_numbers_leave_no_trace() {
    let distortions: [fn(f64) -> f64; 9] = [
        |_| 0.0,
        |_| 3.0,
        |_| f64::NAN,
        |x| -x,
        |x| x * 1e305,
        |x| x * 1e135,
        |x| x * 1e-310,
        |x| 1.0 + x * 1e-15,
        |x| [f64::NAN, f64::INFINITY, 0.0, -x, x, x, x][(x.to_bits() % 7) as usize],
    ];
    let short = [0, 1, 2].map(|longest| (longest, (|x| x) as fn(f64) -> f64));
    for (longest, distort) in distortions.map(|distort| (12, distort)).into_iter().chain(short) {
        let mut maker = Maker::new();
        (maker.longest, maker.distort) = (longest, distort);
        let mut outputs = vec![fit_figure(&maker.fit()), corner_figure(&maker.posterior(3))];
        outputs.extend(
            each_study(&mut maker)
                .iter()
                .flat_map(|study| [summary(study), render(study).swap_remove(0).1]),
        );
        for output in outputs {
            assert!(!["NaN", "inf", "2147483"].iter().any(|trace| output.contains(trace)));
        }
    }
    assert!(fit_figure(&Fit::default()).ends_with("</svg>\n"));
    assert!(corner_figure(&Posterior::default()).ends_with("</svg>\n"));
}

#[test]
fn users_text_stays_text() {
    let mut maker = Maker::new();
    (maker.longest, maker.suffix) = (5, "<i>&\\input{../x}%\u{1b}\u{1}".into());
    for mut study in each_study(&mut maker) {
        study.failures.push(Failure { label: maker.suffix.clone(), message: maker.suffix.clone() });
        assert!(!summary(&study).contains(['\u{1b}', '\u{1}']));
        let files = render(&study);
        assert!(files[0].1.contains("example&lt;i&gt;&amp;\\input"));
        assert_eq!(BTreeSet::from_iter(files.iter().map(|file| &file.0)).len(), files.len());
        for (path, contents) in &files {
            assert!(
                path.chars().all(|c| c.is_ascii_alphanumeric() || "-./".contains(c))
                    && !path.contains("..")
            );
            assert!(
                !contents.contains("<i>")
                    && !contents.contains(|c: char| c.is_control() && c != '\n'),
                "{path}"
            );
            assert_eq!(contents.matches("<tspan").count(), contents.matches("</tspan>").count());
            assert!(
                !(path.ends_with(".tex")
                    && (contents.contains("\\input") || contents.contains("x\\}%")))
            );
        }
    }
}

#[test]
fn a_huge_study_stays_small_and_says_so() {
    let mut study = Maker::new().sampling_study(3334, 1);
    for run in &mut study.runs[..20] {
        run.evaluations = vec![run.evaluations[0].clone(); 10];
    }
    study.failures = vec![Failure { label: "train".into(), message: "<".repeat(5000) }; 1000];
    study.spec = "key = \"value\"\n".repeat(100_000);
    let files = render(&study);
    assert!(files.iter().map(|file| file.1.len()).sum::<usize>() < 5_000_000);
    assert!(
        files[0].1.contains("the best 27 of 10002 cells")
            && files[0].1.contains("Left out to keep")
    );
    assert!(summary(&study).lines().count() < 20);
}

#[test]
fn values_that_are_not_finite_survive_json() {
    let json = serde_json::to_string(&Numbers(vec![0.1, f64::INFINITY])).unwrap();
    let back: Numbers = serde_json::from_str(&json).unwrap();
    assert!(back[0] == 0.1 && back[1].is_nan());
}
