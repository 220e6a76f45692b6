//! Describes a figure as panels of marks, which `draw` turns into SVG.

pub mod contour;
mod draw;
mod scale;

use plotters::style::RGBColor;

/// A position in the units of the data.
pub type Point = (f64, f64);

/// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const PALETTE: [RGBColor; 7] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(0, 0, 0),
];
/// For guides and references.
pub const GREY: RGBColor = RGBColor(90, 90, 90);
/// For the range that chance allows.
pub const PALE_GREY: RGBColor = RGBColor(222, 222, 222);

/// The panels drawn in one grid.
pub const MAX_PANELS: usize = 16;

/// Whether a value can be drawn, and its square and differences stay finite.
pub fn drawable(value: f64) -> bool {
    value.abs() < 1e150
}

/// The least and greatest drawable value.
pub fn extent(values: impl IntoIterator<Item = f64>) -> Option<(f64, f64)> {
    let values = values.into_iter().filter(|&value| drawable(value));
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The outline of a histogram whose equal bins span `range`.
pub fn steps(range: (f64, f64), heights: &[f64]) -> Vec<Point> {
    let edge = |i: usize| range.0 + (range.1 - range.0) * i as f64 / heights.len() as f64;
    let tops = heights
        .iter()
        .enumerate()
        .flat_map(|(i, &height)| [(edge(i), height), (edge(i + 1), height)]);
    [(range.0, 0.0)].into_iter().chain(tops).chain([(range.1, 0.0)]).collect()
}

/// How many of the values fall in each of `bins` equal parts of `range`.
pub fn histogram(values: &[f64], range: (f64, f64), bins: usize) -> Vec<f64> {
    let mut counts = vec![0.0; bins];
    for value in values.iter().filter(|value| (range.0..=range.1).contains(value)) {
        counts[(((value - range.0) / (range.1 - range.0) * bins as f64) as usize).min(bins - 1)] +=
            1.0;
    }
    counts
}

/// The range with `margin` of its length added at each end, and some length if it has none.
pub fn padded((low, high): (f64, f64), margin: f64) -> (f64, f64) {
    let size = low.abs().max(high.abs());
    let pad = match high - low {
        _ if size < 1e-150 => 1.0,
        length if length <= 1e-9 * size => 0.05 * size,
        length => margin * length,
    };
    (low - pad, high + pad)
}

/// How a mark looks.
#[derive(Clone, Copy)]
pub struct Style {
    pub colour: RGBColor,
    pub opacity: f64,
    /// A line's width or a marker's radius, relative to the usual.
    pub weight: f64,
    /// Picks the dashes and the marker; 0 is a solid line and a disc.
    pub pattern: usize,
}

impl Style {
    pub fn solid(colour: RGBColor) -> Self {
        Self { colour, opacity: 1.0, weight: 1.0, pattern: 0 }
    }

    /// The style of the `index`-th series, which differs from the others in more than colour.
    pub fn series(index: usize) -> Self {
        Self { pattern: index, ..Self::solid(PALETTE[index % PALETTE.len()]) }
    }

    /// A thin dashed line to compare data with.
    pub fn guide() -> Self {
        Self { weight: 0.7, pattern: 1, ..Self::solid(GREY) }
    }

    /// Thin and translucent, for one among many.
    pub fn faint(self) -> Self {
        Self { opacity: 0.55, weight: 0.55, ..self }
    }
}

/// What a mark makes of its points.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A line, broken where a point cannot be drawn.
    Line,
    Markers,
    /// A line with markers.
    Trend,
    /// A filled polygon.
    Area,
}

/// One thing drawn in a panel.
pub struct Mark {
    shape: Shape,
    style: Style,
    points: Vec<Point>,
}

/// One axis of a panel.
#[derive(Clone, Default)]
pub struct Axis {
    pub label: String,
    /// Honoured if any value is positive; the others are then left out.
    pub log: bool,
    /// The exact ends. By default they enclose the marks.
    pub range: Option<(f64, f64)>,
    /// Values to enclose besides the marks, which gives several panels one scale.
    pub reach: Option<(f64, f64)>,
    /// Named positions, in place of round numbers.
    pub ticks: Vec<(f64, String)>,
    /// Whether only whole numbers get ticks.
    pub whole: bool,
    /// Whether the label and numbers are left out.
    pub bare: bool,
    /// Whether the ticks' labels under a horizontal axis read upwards, so that more fit.
    pub turned: bool,
}

impl Axis {
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), ..Self::default() }
    }

    pub fn log(self, log: bool) -> Self {
        Self { log, ..self }
    }

    pub fn over(self, range: (f64, f64)) -> Self {
        Self { range: Some(range), ..self }
    }

    pub fn whole(self) -> Self {
        Self { whole: true, ..self }
    }
}

/// One pair of axes and what is drawn in them.
pub struct Panel {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    marks: Vec<Mark>,
}

impl Panel {
    pub fn new(title: impl Into<String>, x: Axis, y: Axis) -> Self {
        Self { title: title.into(), x, y, marks: Vec::new() }
    }

    pub fn add(&mut self, shape: Shape, style: Style, points: impl IntoIterator<Item = Point>) {
        self.marks.push(Mark { shape, style, points: points.into_iter().collect() });
    }
}

/// A grid of panels under a legend.
pub struct Figure {
    /// Row by row; `None` leaves a gap.
    pub panels: Vec<Option<Panel>>,
    pub columns: usize,
    /// The width and height inside each panel's frame, in pixels.
    pub frame: (f64, f64),
    /// Whether the panels nearly touch, and only the outer ones have labels.
    pub packed: bool,
    pub legend: Vec<(Shape, Style, String)>,
}

impl Figure {
    /// Up to [`MAX_PANELS`] panels in even rows that fit a page's width. `aspect` is height over width.
    pub fn grid(panels: impl IntoIterator<Item = Panel>, aspect: f64) -> Self {
        let panels: Vec<_> = panels.into_iter().take(MAX_PANELS).map(Some).collect();
        let columns = panels.len().div_ceil(panels.len().div_ceil(4).max(1)).max(1);
        let width = [400.0, 340.0, 225.0, 165.0][columns - 1];
        Self { panels, columns, frame: (width, width * aspect), packed: false, legend: Vec::new() }
    }

    pub fn with_key(mut self, shape: Shape, style: Style, text: impl Into<String>) -> Self {
        self.legend.push((shape, style, text.into()));
        self
    }
}
