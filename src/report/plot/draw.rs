//! Lays a figure out and draws it with plotters.

use std::io;

use plotters::coord::Shift;
use plotters::coord::cartesian::Cartesian2d;
use plotters::element::DashedPathElement;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::scale::Scale;
use super::{Figure, Mark, Panel, Point, Shape, Style, drawable};
use crate::report::text;

/// Plotters rounds to whole units, so each pixel is several of them.
const UNITS_PER_PIXEL: f64 = 10.0;
/// Plotters divides the size of a font by this.
const FONT_SHRINK: f64 = 1.24;
const LABEL_SIZE: f64 = 13.0;
const TICK_SIZE: f64 = 11.5;
const LEGEND_ROW: f64 = 19.0;
const LEGEND_SAMPLE: f64 = 32.0;
/// The length of a dash and of a gap for each pattern after the solid one, in pixels.
const DASHES: [(f64, f64); 6] =
    [(7.0, 4.0), (2.0, 3.0), (13.0, 4.0), (4.0, 7.0), (4.0, 2.0), (10.0, 9.0)];
/// The corners of each marker after the disc, in units of its radius.
const MARKERS: [&[Point]; 6] = [
    &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)],
    &[(0.0, -1.3), (1.2, 0.9), (-1.2, 0.9)],
    &[(0.0, -1.3), (1.2, 0.0), (0.0, 1.3), (-1.2, 0.0)],
    &[(0.0, 1.3), (1.2, -0.9), (-1.2, -0.9)],
    &[(1.3, 0.0), (-0.9, 1.2), (-0.9, -1.2)],
    &[(-1.3, 0.0), (0.9, 1.2), (0.9, -1.2)],
];

type Canvas<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;
type Position = (i32, i32);

fn units(pixels: f64) -> i32 {
    (pixels * UNITS_PER_PIXEL).round() as i32
}

fn at((x, y): Point) -> Position {
    (units(x), units(y))
}

/// A panel with its axes fitted.
struct Fitted<'a> {
    panel: &'a Panel,
    x: Scale,
    y: Scale,
}

impl<'a> Fitted<'a> {
    fn new(panel: &'a Panel, (width, height): (f64, f64)) -> Self {
        let points = panel
            .marks
            .iter()
            .flat_map(|mark| &mark.points)
            .filter(|p| drawable(p.0) && drawable(p.1));
        let room = |tick: &str| if panel.x.turned { 1.7 } else { text::width(tick) + 0.9 };
        let x = Scale::new(&panel.x, points.clone().map(|p| p.0), |tick| {
            room(tick) * TICK_SIZE / width
        });
        let y = Scale::new(&panel.y, points.map(|p| p.1), |_| 1.7 * TICK_SIZE / height);
        Self { panel, x, y }
    }

    /// The width of the numbers left of the frame.
    fn numbers_width(&self) -> f64 {
        let shown = self.y.ticks.iter().filter(|_| !self.panel.y.bare);
        shown.map(|tick| text::width(&tick.1) * TICK_SIZE).fold(0.0, f64::max)
    }

    /// The height of the numbers under the frame.
    fn numbers_height(&self) -> f64 {
        let turned = self.x.ticks.iter().filter(|_| self.panel.x.turned && !self.panel.x.bare);
        turned.map(|tick| text::width(&tick.1) * TICK_SIZE).fold(14.0, f64::max)
    }

    /// How far the last number under the frame sticks out to the right.
    fn overhang(&self, width: f64) -> f64 {
        let beyond = |tick: &(f64, String)| {
            0.5 * text::width(&tick.1) * TICK_SIZE - (1.0 - self.x.share(tick.0)) * width
        };
        self.x.ticks.iter().filter(|_| !self.panel.x.turned).map(beyond).fold(0.0, f64::max)
    }
}

impl Figure {
    /// The figure as an SVG document.
    pub fn svg(&self) -> String {
        let (frame, packed) = (self.frame, self.packed);
        let panels: Vec<_> =
            self.panels.iter().map(|panel| Some(Fitted::new(panel.as_ref()?, frame))).collect();
        let widest = |measure: &dyn Fn(&Fitted) -> f64| {
            panels.iter().flatten().map(measure).fold(0.0, f64::max)
        };
        let numbers =
            (widest(&|fitted| fitted.numbers_width()), widest(&|fitted| fitted.numbers_height()));
        let (left, bottom) = (numbers.0 + 30.0, numbers.1 + 32.0);
        let right = widest(&|fitted| fitted.overhang(frame.0)).max(6.0) + 4.0;
        let top = if panels.iter().flatten().any(|fitted| !fitted.panel.title.is_empty()) {
            24.0
        } else {
            9.0
        };
        let gap = if packed { (6.0, 6.0) } else { (left + right, top + bottom) };
        let pitch = (frame.0 + gap.0, frame.1 + gap.1);
        let width = (left + pitch.0 * self.columns as f64 - gap.0 + right).ceil();
        let keys = self.legend_layout(left.min(60.0), width - 4.0);
        let top = top + keys.last().map_or(0.0, |(place, _)| place.1 + 11.0);
        let height = (top + pitch.1 * panels.len().div_ceil(self.columns).max(1) as f64 - gap.1
            + bottom)
            .ceil();

        let mut svg = String::new();
        let draw = |canvas: Canvas| -> Drawn {
            canvas.fill(&WHITE)?;
            for ((shape, style, _), ((x, y), entry)) in self.legend.iter().zip(&keys) {
                draw_key(&canvas, *shape, *style, (*x, *y))?;
                write(&canvas, entry, (x + LEGEND_SAMPLE, *y), font(LABEL_SIZE, HPos::Left))?;
            }
            for (index, fitted) in panels.iter().enumerate() {
                let Some(fitted) = fitted else { continue };
                let (column, row) = ((index % self.columns) as f64, (index / self.columns) as f64);
                let corner = (left + column * pitch.0, top + row * pitch.1);
                draw_panel(&canvas, fitted, corner, self, numbers)?;
            }
            canvas.present()
        };
        let size = (units(width) as u32, units(height) as u32);
        draw(SVGBackend::with_string(&mut svg, size).into_drawing_area())
            .expect("writing to a string cannot fail");
        finish(&svg, width, height)
    }

    /// The place and text of each entry of the legend, in rows between `left` and `right`.
    fn legend_layout(&self, left: f64, right: f64) -> Vec<(Point, String)> {
        let (mut x, mut y) = (left, 12.0);
        let place = |(_, _, entry): &(Shape, Style, String)| {
            let entry = text::fitted(entry, (right - left - LEGEND_SAMPLE) / LABEL_SIZE);
            let width = LEGEND_SAMPLE + text::width(&entry) * LABEL_SIZE;
            if x > left && x + width > right {
                (x, y) = (left, y + LEGEND_ROW);
            }
            let placed = ((x, y), entry);
            x += width + 14.0;
            placed
        };
        self.legend.iter().map(place).collect()
    }
}

/// Gives the drawing its size in pixels, its font and its scripts, and drops attributes that state a default.
fn finish(drawing: &str, width: f64, height: f64) -> String {
    let body = drawing.split_once('\n').map_or("", |(_, body)| body);
    let defaults = [
        " opacity=\"1\"",
        " stroke=\"none\"",
        " stroke-width=\"1\"",
        " font-family=\"sans-serif\"",
    ];
    let body =
        defaults.iter().fold(text::svg_scripts(body), |body, default| body.replace(default, ""));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {} {}\" \
         font-family=\"Helvetica, Arial, sans-serif\" stroke-linejoin=\"round\">\n{body}",
        units(width),
        units(height)
    )
}

fn font(size: f64, anchor: HPos) -> TextStyle<'static> {
    TextStyle::from(("sans-serif", size * UNITS_PER_PIXEL * FONT_SHRINK).into_font())
        .pos(Pos::new(anchor, VPos::Center))
}

fn write(canvas: &Canvas, words: &str, place: Point, style: TextStyle) -> Drawn {
    if words.is_empty() {
        Ok(())
    } else {
        canvas.draw_text(&text::for_svg(words), &style, at(place))
    }
}

/// A centred label, made smaller and then shorter until it fits in `room`.
fn caption(words: &str, room: f64) -> (String, TextStyle<'static>) {
    let size = (room / text::width(words)).floor().clamp(10.0, LABEL_SIZE);
    (text::fitted(words, room / size), font(size, HPos::Center))
}

/// `numbers` is the room for the ticks' labels left of the frame and under it.
fn draw_panel(
    canvas: &Canvas,
    fitted: &Fitted,
    (left, top): Point,
    figure: &Figure,
    numbers: Point,
) -> Drawn {
    let Fitted { panel, x, y } = fitted;
    let (width, height) = figure.frame;
    let (right, bottom) = (left + width, top + height);
    let pixels = (units(left)..units(right), units(bottom)..units(top));
    let coordinates = Cartesian2d::<Scale, Scale>::new(x.clone(), y.clone(), pixels);
    for Mark { shape, style, points } in &panel.marks {
        // An area may reach beyond the frame, which then cuts it off.
        let hidden = |p: &Point| match shape {
            Shape::Area => !(drawable(p.0) && drawable(p.1)),
            _ => !(x.shows(p.0) && y.shows(p.1)),
        };
        for piece in points.split(hidden).filter(|piece| !piece.is_empty()) {
            draw_mark(
                canvas,
                *shape,
                *style,
                piece.iter().map(|point| coordinates.translate(point)).collect(),
            )?;
        }
    }

    let ink = BLACK.stroke_width(units(0.8) as u32);
    let rule = |from: Point, to: Point| canvas.draw(&PathElement::new([at(from), at(to)], ink));
    let length = |tick: &str| if tick.is_empty() { 2.2 } else { 4.2 };
    let outline = [
        (left, top),
        (right, top),
        (right, bottom),
        (left, bottom),
        (left, top),
        (left + 1.0, top),
    ];
    canvas.draw(&PathElement::new(outline.map(at), ink))?;
    for (value, tick) in &x.ticks {
        let place = left + x.share(*value) * width;
        rule((place, bottom), (place, bottom - length(tick)))?;
        if panel.x.bare || (figure.packed && right - place < 6.0) {
            continue;
        }
        let (drop, style) = match panel.x.turned {
            true => (5.0, font(TICK_SIZE, HPos::Right).transform(FontTransform::Rotate270)),
            false => (12.0, font(TICK_SIZE, HPos::Center)),
        };
        write(canvas, tick, (place, bottom + drop), style)?;
    }
    for (value, tick) in &y.ticks {
        let place = bottom - y.share(*value) * height;
        rule((left, place), (left + length(tick), place))?;
        let crowds_neighbour = figure.packed && place - top < 6.0;
        if !(panel.y.bare || crowds_neighbour) {
            write(canvas, tick, (left - 5.0, place + 1.0), font(TICK_SIZE, HPos::Right))?;
        }
    }

    let spare = if figure.packed { 0.0 } else { 14.0 };
    let (title, style) = caption(&panel.title, width + spare);
    write(canvas, &title, (left + 0.5 * width, top - 10.0), style)?;
    if !panel.x.bare {
        let (label, style) = caption(&panel.x.label, width + spare);
        write(canvas, &label, (left + 0.5 * width, bottom + numbers.1 + 17.0), style)?;
    }
    if !panel.y.bare {
        let (label, style) = caption(&panel.y.label, height + spare);
        let numbers =
            if figure.packed || figure.columns == 1 { numbers.0 } else { fitted.numbers_width() };
        write(
            canvas,
            &label,
            (left - numbers - 17.0, top + 0.5 * height),
            style.transform(FontTransform::Rotate270),
        )?;
    }
    Ok(())
}

fn draw_key(canvas: &Canvas, shape: Shape, style: Style, (x, y): Point) -> Drawn {
    let end = x + LEGEND_SAMPLE - 6.0;
    if shape == Shape::Area {
        let corners = [(x + 6.0, y - 6.0), (end, y - 6.0), (end, y + 5.0), (x + 6.0, y + 5.0)];
        return draw_mark(canvas, shape, style, corners.map(at).into());
    }
    if shape != Shape::Markers {
        draw_mark(canvas, Shape::Line, style, vec![at((x, y)), at((end, y))])?;
    }
    if shape != Shape::Line {
        draw_mark(canvas, Shape::Markers, style, vec![at((0.5 * (x + end), y))])?;
    }
    Ok(())
}

fn draw_mark(canvas: &Canvas, shape: Shape, style: Style, mut positions: Vec<Position>) -> Drawn {
    let colour = style.colour.mix(style.opacity);
    let variant = (style.pattern % (DASHES.len() + 1)).checked_sub(1);
    positions.dedup();
    if shape == Shape::Area {
        return canvas.draw(&Polygon::new(positions, colour.filled()));
    }
    // A line through one point would be invisible.
    if shape != Shape::Line || positions.len() == 1 {
        let radius = 3.4 * style.weight;
        for &(x, y) in &positions {
            let corner = |&(dx, dy): &Point| (x + units(dx * radius), y + units(dy * radius));
            match variant {
                None => canvas.draw(&Circle::new((x, y), units(radius), colour.filled()))?,
                Some(i) => canvas
                    .draw(&Polygon::new(Vec::from_iter(MARKERS[i].iter().map(corner)), colour))?,
            }
        }
    }
    let stroke = colour.stroke_width(units(1.5 * style.weight) as u32);
    match variant.map(|i| DASHES[i]) {
        _ if shape == Shape::Markers || positions.len() == 1 => Ok(()),
        None => canvas.draw(&PathElement::new(positions, stroke)),
        Some((dash, gap)) => {
            canvas.draw(&DashedPathElement::new(positions, units(dash), units(gap), stroke))
        }
    }
}
