//! The forms in which `predict` takes spectra.

use ndarray::{Axis, s, stack};

use crate::harness::{Project, number};
use crate::predict::{TROUGH, answers, predict, trained};

/// A trained project, its channels and one spectrum.
fn observed() -> (Project, Vec<f64>, Vec<f64>) {
    let project = trained(&format!("{TROUGH}models.main.kind = \"ridge\""));
    let channels =
        project.table("data/axis.csv").into_iter().map(|row| number(&row, "frequency [MHz]"));
    let spectrum = project.array("data/observed.npy").row(0).to_vec();
    (project, channels.collect(), spectrum)
}

fn joined(values: &[f64]) -> String {
    values.iter().map(f64::to_string).collect::<Vec<_>>().join(",")
}

#[test]
fn every_form_gives_the_same_answer() {
    let (project, channels, spectrum) = observed();
    let expected = number(&answers(&project, "data/observed.npy", &[])[1], "value");
    let assert_same = |file: &str, more: &[&str]| {
        let found = number(&answers(&project, file, more)[1], "value");
        assert!((found / expected - 1.0).abs() < 1e-6, "{found} for {expected}");
    };
    let pairs = || channels.iter().zip(&spectrum);
    let lines = |line: fn((&f64, &f64)) -> String| pairs().map(line).collect::<String>();
    let descending: String =
        pairs().rev().map(|(nu, t)| format!("{} {}\n", nu / 1e3, t * 1e3)).collect();
    let ecsv = "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: nu, unit: GHz, datatype: float64}\n# - {name: T, unit: mK, datatype: float64}\n";
    for text in [
        lines(|(nu, t)| format!("{nu:e} {t:e}\n")),
        lines(|(_, t)| format!("{t}\n")),
        format!("# Frequency [GHz] T [mK]\n{descending}"),
        format!("{ecsv}nu T\n{descending}"),
        format!(
            "\u{feff}Night 3\r\nNU;T\r\n{}",
            lines(|(nu, t)| format!("{nu};{t}\r\n").replace('.', ","))
        ),
        format!("freq,weight,T\n48,0,nan\n{}", lines(|(nu, t)| format!("{nu},1,{t}\n"))),
        format!("{}\n{}\n", joined(&channels), joined(&spectrum)),
        format!("name,{}\nfirst,{}\n", joined(&channels), joined(&spectrum)),
    ] {
        project.write("sky.txt", text);
        assert_same("sky.txt", &[]);
    }
    assert_eq!(answers(&project, "sky.txt", &[])[0]["spectrum"], "first");

    project
        .write("sky.txt", format!("nu,T_sky,T_res\n{}", lines(|(nu, t)| format!("{nu},{t},0\n"))));
    predict(&project, "sky.txt", &[]).exits(2).says(&["`T_sky`, `T_res`", "--column"]);
    assert_same("sky.txt", &["--column", "sky"]);

    let columns = stack![Axis(1), channels, spectrum];
    for array in [columns.slice(s![..;-1, ..]), columns.slice(s![.., 1..])] {
        project.write_array("sky.npy", &array.to_owned());
        assert_same("sky.npy", &[]);
    }
}

#[test]
fn other_channels_are_refused_with_advice() {
    let (project, channels, spectrum) = observed();
    let shifted: Vec<_> = channels.iter().map(|channel| channel + 0.1).collect();
    for (channels, cause) in [
        (&shifted[..], "a channel at 50.1 MHz"),
        (&channels[1..], "25 channels from 52 to 100 MHz"),
    ] {
        project.write(
            "sky.csv",
            format!("name,{}\na,{}\n", joined(channels), joined(&spectrum[..channels.len()])),
        );
        predict(&project, "sky.csv", &[]).exits(2).says(&["sky.csv", cause, "axis.file"]);
    }
    project.write_array("sky.npy", &ndarray::Array2::ones((3, 25)));
    predict(&project, "sky.npy", &[]).exits(2).says(&["[3, 25]", "26 channels", "axis.file"]);
    project.write("sky.txt", "# all in mK\n50 1\n52 2\n");
    predict(&project, "sky.txt", &[]).exits(2).says(&["line 1", "gives a unit"]);
}

#[test]
fn a_mistyped_channel_is_not_taken_for_a_parameter() {
    let spec = "parameters.x = {}\naxis.unit = \"MHz\"\nsignal = { model = \"table\", path = \"library.csv\", unit = \"K\" }";
    let project = Project::with(spec);
    let simulate = |header: &str| {
        project.write("library.csv", format!("{header}\n1,2,3,4,5\n2,3,4,5,6\n3,4,5,6,7\n"));
        project.call(&["simulate", "spec.toml", "--out", "out"])
    };
    for header in ["x,5O,60,70,80", "x,about 50,60,70,80", "x,#REF!,60,70,80", "x,O.5,60,70,80"] {
        simulate(header).exits(2).says(&["line 1, column 2", "looks like a channel"]);
    }
    simulate("x,50,sixty,70,80").exits(2).says(&["line 1, column 3"]);
    simulate("x,50,60,70,80.0.1").exits(2).says(&["line 1, column 5"]);
    for header in ["x,a0,60,70,80", "x,run 1,60,70,80", "x,21cm_flag,60,70,80", "x,60,70,80,y"] {
        simulate(header).success();
    }
}
