//! Traces the region where a grid of values exceeds a level, by marching squares.

use std::collections::BTreeMap;

use super::Point;

/// A grid point's column and row.
type Node = (i32, i32);

/// One polygon, in units of grid cells, that covers wherever `value(column, row)` exceeds `level`.
///
/// Values stand at the centres of cells. The loops are joined by bridges of no width, and those around holes run
/// the other way, so SVG's fill rule leaves the holes empty.
pub fn region(
    columns: usize,
    rows: usize,
    level: f64,
    value: impl Fn(usize, usize) -> f64,
) -> Vec<Point> {
    let (columns, rows) = (columns as i32, rows as i32);
    let at = |(x, y): Node| {
        let within = (0..columns).contains(&x) && (0..rows).contains(&y);
        if within { value(x as usize, y as usize) } else { f64::NAN }
    };
    // A crossing is named by the nodes inside and outside; each leads to the next along its loop.
    let mut next: BTreeMap<(Node, Node), (Node, Node)> = BTreeMap::new();
    for y in -1..rows {
        for x in -1..columns {
            let corners = [(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)];
            let inside = corners.map(|corner| at(corner) > level);
            for exit in (0..4).filter(|&i| inside[i] && !inside[(i + 1) % 4]) {
                if let Some(entry) = (exit + 2..exit + 5).map(|i| i % 4).find(|&i| inside[i]) {
                    next.insert(
                        (corners[exit], corners[(exit + 1) % 4]),
                        (corners[entry], corners[(entry + 3) % 4]),
                    );
                }
            }
        }
    }
    let position = |(inner, outer): (Node, Node)| {
        let share = (at(inner) - level) / (at(inner) - at(outer));
        let share = if share.is_finite() { share } else { 0.5 };
        let along = |from: i32, to: i32| f64::from(from) + 0.5 + share * f64::from(to - from);
        (along(inner.0, outer.0), along(inner.1, outer.1))
    };
    let (mut outline, mut starts) = (Vec::new(), Vec::new());
    while let Some((&first, _)) = next.first_key_value() {
        starts.push(position(first));
        outline.push(position(first));
        let mut crossing = first;
        while let Some(following) = next.remove(&crossing) {
            outline.push(position(following));
            crossing = following;
        }
    }
    outline.extend(starts.into_iter().rev());
    outline
}

/// The area inside a polygon.
#[cfg(test)]
pub fn area(outline: &[Point]) -> f64 {
    let edges = outline.iter().zip(outline.iter().cycle().skip(1));
    edges.map(|(a, b)| 0.5 * (a.0 * b.1 - a.1 * b.0)).sum::<f64>().abs()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_keeps_its_hole() {
        let ring = region(60, 60, -5.0, |x, y| {
            -(libm::hypot(x as f64 - 30.0, y as f64 - 30.0) - 20.0).abs()
        });
        let exact = std::f64::consts::PI * (25.0 * 25.0 - 15.0 * 15.0);
        assert!((area(&ring) / exact - 1.0).abs() < 0.005);
    }
}
