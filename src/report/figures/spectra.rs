//! Figures of spectra: the gallery, recovered spectra, a fit, and the field behind a power spectrum.

use plotters::style::RGBColor;

use super::{Detailed, subject};
use crate::report::data::*;
use crate::report::page::{Page, Section};
use crate::report::plot::*;
use crate::report::text;

const MAX_SEGMENTS: usize = 4;
/// Channels drawn of a fitted spectrum.
const MAX_FIT_CHANNELS: usize = 4096;
const MILLIKELVIN: f64 = 1e3;
/// Five steps of the cividis map, from ionised to neutral.
const SHADES: [RGBColor; 5] = [
    RGBColor(0, 34, 78),
    RGBColor(67, 78, 108),
    RGBColor(125, 124, 120),
    RGBColor(188, 174, 108),
    RGBColor(254, 232, 56),
];

/// One segment of an axis, and the unit in which its spectra are drawn.
#[derive(Clone, Copy)]
struct View<'a> {
    axis: &'a SpectrumAxis,
    segment: usize,
    /// Whether a global spectrum is drawn in mK.
    faint: bool,
    most_channels: usize,
}

impl<'a> View<'a> {
    fn each(axis: &'a SpectrumAxis) -> impl Iterator<Item = Self> + Clone {
        let segments = 0..axis.segments.len().clamp(1, MAX_SEGMENTS);
        segments.map(move |segment| Self {
            axis,
            segment,
            faint: true,
            most_channels: MAX_CHANNELS,
        })
    }

    /// The view in K, if these spectra are too bright for mK.
    fn suited_to(self, spectra: &[Numbers]) -> Self {
        Self {
            faint: !spectra
                .iter()
                .flat_map(|spectrum| spectrum.iter())
                .any(|value| value.abs() > 5.0),
            ..self
        }
    }

    fn is_power(self) -> bool {
        self.axis.kind == SpectrumKind::Power
    }

    fn panel(self, title: &str) -> Panel {
        let segment =
            self.axis.segments.get(self.segment).map(|name| text::plain(name)).unwrap_or_default();
        let y = match (self.is_power(), self.faint) {
            (true, _) => "Δ² [mK²]",
            (false, true) => "Temperature [mK]",
            (false, false) => "Temperature [K]",
        };
        let x = Axis::new(text::label(&self.axis.label)).log(self.is_power());
        Panel::new(
            crate::report::sweep::listed(&[title, &segment]),
            x,
            Axis::new(y).log(self.is_power()),
        )
    }

    fn curve(self, spectrum: &[f64]) -> Vec<Point> {
        let channels = &self.axis.values;
        let factor = if self.faint && !self.is_power() { MILLIKELVIN } else { 1.0 };
        let point = |i: usize| {
            Some((channels[i], factor * spectrum.get(self.segment * channels.len() + i)?))
        };
        spread_indices(channels.len(), self.most_channels).into_iter().filter_map(point).collect()
    }
}

/// What a caption must add about spectra on this axis.
fn caveats(axis: &SpectrumAxis) -> String {
    let log = if axis.kind == SpectrumKind::Power {
        " A log axis omits values that are not positive."
    } else {
        ""
    };
    match axis.segments.len() {
        ..=MAX_SEGMENTS => log.into(),
        count => format!("{log} These are the first {MAX_SEGMENTS} of {count} redshifts."),
    }
}

pub fn add_gallery(page: &mut Page, Detailed { run, origin, .. }: &Detailed) {
    let Some(Gallery { axis, signals, observed, foregrounds, noise }) = &run.gallery else {
        return;
    };
    let most = MAX_GALLERY_SPECTRA / View::each(axis).count();
    let bundle = |panel: &mut Panel, view: View, spectra: &[Numbers], colour: RGBColor| {
        for spectrum in spectra.iter().take(most) {
            panel.add(Shape::Line, Style::solid(colour).faint(), view.curve(spectrum));
        }
    };
    let kinds = [("Signal", signals), ("Observed", observed)];
    let kinds = Vec::from_iter(kinds.into_iter().filter(|kind| !kind.1.is_empty()));
    let panels = View::each(axis).flat_map(|view| {
        kinds.iter().map(move |(title, spectra)| {
            let view = view.suited_to(spectra);
            let mut panel = view.panel(title);
            bundle(&mut panel, view, spectra, PALETTE[0]);
            panel
        })
    });
    let caption =
        format!("{} of the simulated spectra.{}{origin}", signals.len().min(most), caveats(axis));
    let figure =
        Figure { columns: kinds.len().max(1), frame: (360.0, 250.0), ..Figure::grid(panels, 1.0) };
    page.figure(Section::Spectra, "spectra", &caption, figure);

    if foregrounds.is_empty() && noise.is_empty() {
        return;
    }
    let noise = &noise[..noise.len().min(PALETTE.len() - 2)];
    let panel = |view: View| {
        let mut panel = view.panel("");
        // Where a global signal crosses zero or fades, it would otherwise stretch the axis over many empty decades.
        let size = |signal: &Numbers| {
            let floor = 1e-4 * signal.iter().fold(0.0, |peak: f64, value| peak.max(value.abs()));
            signal
                .iter()
                .map(|value| if value.abs() < floor { f64::NAN } else { value.abs() })
                .collect()
        };
        let sizes = Vec::from_iter(signals.iter().take(most / 3).map(size));
        bundle(&mut panel, view, &sizes, PALETTE[0]);
        bundle(&mut panel, view, &foregrounds[..foregrounds.len().min(most / 3)], PALETTE[1]);
        for (index, level) in noise.iter().enumerate() {
            panel.add(Shape::Line, noise_style(index), view.curve(&level.values));
        }
        if !view.is_power() {
            panel.y = Axis::new("|Temperature| [mK]").log(true);
        }
        panel
    };
    let mut figure = Figure::grid(View::each(axis).map(panel), 0.8).with_key(
        Shape::Line,
        Style::series(0),
        "signal",
    );
    if !foregrounds.is_empty() {
        figure = figure.with_key(Shape::Line, Style::solid(PALETTE[1]), "foreground");
    }
    for (index, level) in noise.iter().enumerate() {
        figure = figure.with_key(Shape::Line, noise_style(index), text::plain(&level.name));
    }
    let caption = format!(
        "The size of the signal beside what corrupts it; noise is drawn at 1σ.{}{origin}",
        caveats(axis)
    );
    page.figure(Section::Spectra, "components", &caption, figure);
}

/// Black first, and never the colour of the signal or the foreground.
fn noise_style(index: usize) -> Style {
    Style { pattern: index + 1, ..Style::solid(PALETTE[[6, 2, 3, 4, 5][index]]) }
}

pub fn add_recoveries(page: &mut Page, Detailed { run, tag, origin }: &Detailed) {
    for Evaluation { test, model, recovery, .. } in &run.evaluations {
        let Some(Recovery { axis, truth, recovered, error_label, errors, baseline_errors }) =
            recovery
        else {
            continue;
        };
        let true_style = |colour| Style { opacity: 0.4, weight: 2.2, ..Style::solid(colour) };
        let recovered_style = |colour| Style { pattern: 1, weight: 0.9, ..Style::solid(colour) };
        let panel = |view: View| {
            let view = view.suited_to(truth);
            let mut panel = view.panel("");
            for ((truth, recovered), colour) in
                truth.iter().zip(recovered).zip(PALETTE).take(MAX_RECOVERED_SPECTRA)
            {
                panel.add(Shape::Line, true_style(colour), view.curve(truth));
                panel.add(Shape::Line, recovered_style(colour), view.curve(recovered));
            }
            panel
        };
        let mut panels: Vec<Panel> =
            View::each(axis).filter(|_| !truth.is_empty()).map(panel).collect();
        let errors = &errors[..errors.len().min(MAX_POINTS)];
        let error_style = Style { weight: 0.6, ..Style::series(0) };
        let baseline_style = Style { weight: 0.6, opacity: 0.5, pattern: 1, colour: GREY };
        if !errors.is_empty() {
            let y =
                Axis::new(text::label(error_label)).log(errors.iter().all(|&error| error != 0.0));
            let mut panel = Panel::new("", Axis::new("Test spectrum").whole(), y);
            for (style, shown) in [(baseline_style, &baseline_errors[..]), (error_style, errors)] {
                let places = (1..=errors.len()).map(|place| place as f64);
                panel.add(Shape::Markers, style, places.zip(shown.iter().copied()));
            }
            panels.push(panel);
        }
        let figure = Figure::grid(panels, 0.75)
            .with_key(Shape::Line, true_style(GREY), "true")
            .with_key(Shape::Line, recovered_style(GREY), "recovered")
            .with_key(Shape::Markers, error_style, "model's error")
            .with_key(Shape::Markers, baseline_style, "mean spectrum's error");
        let (subject, count, caveats) = (subject(model, test), errors.len(), caveats(axis));
        let caption = format!(
            "Some spectra recovered by {subject}, and its error on {count} test spectra beside that of \
             always predicting the mean spectrum.{caveats}{origin}"
        );
        page.figure(
            Section::Recovery,
            &format!("recovered {test} {model} {tag}"),
            &caption,
            figure,
        );
    }
}

pub fn add_slice(page: &mut Page, Detailed { run, origin, .. }: &Detailed) {
    let Some(Slice { box_size, neutral_fraction: field, caption }) = &run.slice else { return };
    let cells = spread_indices(field.len(), MAX_SLICE_SIDE);
    if cells.is_empty() || !drawable(*box_size) || *box_size <= 0.0 {
        return;
    }
    let (size, side) = (*box_size, cells.len());
    let axis = |name: &str| Axis::new(format!("{name} [Mpc]")).over((0.0, size));
    let mut panel = Panel::new("", axis("x"), axis("y"));
    let value = |x: usize, y: usize| field[cells[y]].get(cells[x]).copied().unwrap_or(f64::NAN);
    let mut legend = Vec::new();
    for (index, shade) in SHADES.into_iter().enumerate() {
        let [from, to] = [index, index + 1].map(|step| step as f64 / SHADES.len() as f64);
        let outline = match index {
            0 => {
                vec![(0.0, 0.0), (side as f64, 0.0), (side as f64, side as f64), (0.0, side as f64)]
            }
            _ => contour::region(side, side, from, value),
        };
        let cell = size / side as f64;
        panel.add(
            Shape::Area,
            Style::solid(shade),
            outline.into_iter().map(|(x, y)| (x * cell, y * cell)),
        );
        let name = if index == 0 { text::symbol("x_HI ") } else { String::new() };
        legend.push((Shape::Area, Style::solid(shade), format!("{name}{from:.1}–{to:.1}")));
    }
    let caption = format!(
        "Neutral fraction in a slice through the box: {}.{origin}",
        text::sentence(caption, 500)
    );
    let figure = Figure { legend, frame: (480.0, 480.0), ..Figure::grid([panel], 1.0) };
    page.figure(Section::Spectra, "ionisation slice", &caption, figure);
}

/// An SVG of the data with the fitted model, the fitted signal alone, and the residual.
pub fn fit_figure(fit: &Fit) -> String {
    let residual: Numbers =
        fit.data.iter().zip(fit.model.iter()).map(|(data, model)| data - model).collect();
    let views = Vec::from_iter(
        View::each(&fit.axis).map(|view| View { most_channels: MAX_FIT_CHANNELS, ..view }),
    );
    let (data_style, model_style) =
        (Style { weight: 0.55, ..Style::series(0) }, Style::solid(PALETTE[1]));
    let mut rows: [Vec<Option<Panel>>; 3] = Default::default();
    for view in &views {
        let whole = view.suited_to(std::slice::from_ref(&fit.data));
        let mut panel = whole.panel("Data and fitted model");
        panel.add(Shape::Markers, data_style, whole.curve(&fit.data));
        panel.add(Shape::Line, Style { weight: 0.8, ..model_style }, whole.curve(&fit.model));
        rows[0].push(Some(panel));

        let mut panel = view.panel("Fitted signal");
        panel.add(Shape::Line, model_style, view.curve(&fit.signal));
        rows[1].push(Some(panel));

        let view = view.suited_to(std::slice::from_ref(&residual));
        let mut panel = view.panel("Residual: data − model");
        panel.y.log = false;
        let noise =
            Vec::from_iter(view.curve(&fit.noise).into_iter().filter(|point| drawable(point.1)));
        let band = noise.iter().copied().chain(noise.iter().rev().map(|&(x, sigma)| (x, -sigma)));
        panel.add(Shape::Area, Style::solid(PALE_GREY), band);
        let ends =
            extent(fit.axis.values.iter().copied()).map(|(from, to)| [(from, 0.0), (to, 0.0)]);
        panel.add(Shape::Line, Style::guide(), ends.into_iter().flatten());
        panel.add(Shape::Markers, data_style, view.curve(&residual));
        rows[2].push(Some(panel));
    }
    let mut legend = vec![
        (Shape::Markers, data_style, "data".into()),
        (Shape::Line, model_style, "model".into()),
    ];
    legend.extend(
        (!fit.noise.is_empty()).then(|| (Shape::Area, Style::solid(PALE_GREY), "±1σ noise".into())),
    );
    let frame = (if views.len() == 1 { 480.0 } else { 280.0 }, 150.0);
    Figure {
        panels: rows.into_iter().flatten().collect(),
        columns: views.len(),
        frame,
        packed: false,
        legend,
    }
    .svg()
}
