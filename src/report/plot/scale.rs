//! Chooses the ends of an axis and ticks whose labels do not collide.

use std::ops::Range;

use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged};

use super::{Axis, drawable, extent, padded};
use crate::report::text;

/// A log axis leaves out what lies this many decades below its top.
const MOST_DECADES: f64 = 16.0;

type Ticks = Vec<(f64, String)>;

/// An axis fitted to its data.
#[derive(Clone)]
pub struct Scale {
    log: bool,
    /// The ends, as logarithms on a log axis.
    ends: (f64, f64),
    /// A minor tick has no text.
    pub ticks: Ticks,
}

impl Scale {
    /// The scale of `axis` around `values`. `room` gives the share of the axis that a tick's label needs.
    pub fn new(
        axis: &Axis,
        values: impl Iterator<Item = f64> + Clone,
        room: impl Fn(&str) -> f64,
    ) -> Self {
        let values = values.chain(axis.reach.into_iter().flat_map(|(low, high)| [low, high]));
        let positive = extent(values.clone().filter(|&value| value > 1e-150)).filter(|_| axis.log);
        let ends = match (axis.range, positive) {
            (Some(range), _) => padded(range, 0.0),
            (None, Some((low, high))) => {
                let top = libm::log10(high);
                padded((libm::log10(low).max(top - MOST_DECADES), top), 0.05)
            }
            (None, None) => padded(extent(values).unwrap_or((0.0, 1.0)), 0.05),
        };
        let mut scale =
            Self { log: positive.is_some() && axis.range.is_none(), ends, ticks: Vec::new() };
        let apart = |a: &(f64, String), b: &(f64, String)| {
            (scale.share(b.0) - scale.share(a.0)).abs() >= 0.5 * (room(&a.1) + room(&b.1))
        };
        let fits = |ticks: &Ticks| {
            ticks.len() <= 8 && ticks.windows(2).all(|pair| apart(&pair[0], &pair[1]))
        };
        let mut ticks = axis.ticks.clone();
        if ticks.is_empty() {
            let mut choices = if scale.log { scale.log_choices() } else { Vec::new() };
            if !scale.log || ends.1 - ends.0 < 1.5 {
                choices.extend(linear_choices(scale.range(), axis.whole));
            }
            let best = choices.iter().find(|ticks| ticks.len() >= 2 && fits(ticks));
            ticks = best
                .or(choices.iter().rfind(|ticks| !ticks.is_empty()))
                .cloned()
                .unwrap_or_default();
        }
        ticks.retain(|tick| scale.shows(tick.0));
        ticks.dedup_by(|next, kept| !apart(kept, next));
        if scale.log && axis.ticks.is_empty() && ends.1 - ends.0 < 7.0 {
            let minor = scale.multiples(&[1, 2, 3, 4, 5, 6, 7, 8, 9], 1);
            ticks.extend(minor.into_iter().map(|(value, _)| (value, String::new())));
        }
        scale.ticks = ticks;
        scale
    }

    /// How far along the axis a value lies, from 0 to 1.
    pub fn share(&self, value: f64) -> f64 {
        (if self.log { libm::log10(value) } else { value } - self.ends.0)
            / (self.ends.1 - self.ends.0)
    }

    /// Whether a value lies on the axis.
    pub fn shows(&self, value: f64) -> bool {
        drawable(value) && (-1e-9..=1.0 + 1e-9).contains(&self.share(value))
    }

    /// Ticks for a log axis, from dense to sparse.
    fn log_choices(&self) -> Vec<Ticks> {
        let spacings: [(&[i32], i32); 6] =
            [(&[1, 2, 5], 1), (&[1], 1), (&[1], 2), (&[1], 3), (&[1], 4), (&[1], 6)];
        let choices = spacings.iter().map(|(digits, stride)| self.multiples(digits, *stride));
        choices
            .filter(|ticks| ticks.len() >= if self.ends.1 - self.ends.0 < 1.5 { 3 } else { 1 })
            .collect()
    }

    /// Each of `digits` times every `stride`-th power of ten.
    fn multiples(&self, digits: &[i32], stride: i32) -> Ticks {
        let spelled_out = self.ends.0 > -3.0 && self.ends.1 < 4.0;
        let tick = |power: i32, digit: i32| {
            let value = f64::from(digit) * libm::exp10(power.into());
            let label = match digit {
                _ if spelled_out => text::fixed(value, (-power).max(0) as usize),
                1 => text::power_of_ten(power),
                _ => format!("{digit}×{}", text::power_of_ten(power)),
            };
            (value, label)
        };
        let powers = (self.ends.0.floor() as i32..=self.ends.1.floor() as i32)
            .filter(|power| power % stride == 0);
        powers
            .flat_map(|power| digits.iter().map(move |&d| tick(power, d)))
            .filter(|t| self.shows(t.0))
            .collect()
    }
}

/// Ticks at round numbers, from dense to sparse.
fn linear_choices(range: Range<f64>, whole: bool) -> Vec<Ticks> {
    let top = text::exponent(range.start.abs().max(range.end.abs()));
    let common = if (-3..=4).contains(&top) { 0 } else { top };
    let finest =
        (text::exponent(range.end - range.start) - 1).max(if whole { 0 } else { i32::MIN });
    let ticks = |power: i32, digit: f64| {
        let step = digit * libm::exp10(power.into());
        let indices =
            (range.start / step - 1e-9).ceil() as i64..=(range.end / step + 1e-9).floor() as i64;
        let label = |value: f64| {
            let digits =
                text::fixed(value / libm::exp10(common.into()), (common - power).max(0) as usize);
            match common {
                0 => digits,
                _ if value == 0.0 => "0".into(),
                _ => format!("{digits}×{}", text::power_of_ten(common)),
            }
        };
        // Nine are enough to show that a choice is too dense.
        indices
            .take(9)
            .map(|index| index as f64 * step)
            .map(|value| (value, label(value)))
            .collect()
    };
    (finest..finest + 2)
        .flat_map(|power| [1.0, 2.0, 5.0].map(|digit| ticks(power, digit)))
        .collect()
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (from, to): (i32, i32)) -> i32 {
        from + (self.share(*value).clamp(0.0, 1.0) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.iter().map(|tick| tick.0).collect()
    }

    fn range(&self) -> Range<f64> {
        if self.log {
            libm::exp10(self.ends.0)..libm::exp10(self.ends.1)
        } else {
            self.ends.0..self.ends.1
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(values: [f64; 2], log: bool) -> String {
        let scale = Scale::new(&Axis::new("").log(log), values.into_iter(), |text| {
            (text::width(text) + 1.0) / 18.0
        });
        let labels = scale
            .ticks
            .iter()
            .filter(|tick| !tick.1.is_empty())
            .map(|tick| text::terminal(&tick.1));
        labels.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn ticks_are_round_and_distinct() {
        assert_eq!(labels([0.027, 0.030], false), "0.027 0.028 0.029 0.030");
        assert_eq!(labels([0.0, 3e10], false), "0 1e10 2e10 3e10");
        assert_eq!(labels([0.17, 0.35], true), "0.20 0.25 0.30 0.35");
        assert_eq!(labels([0.1, 1000.0], true), "0.1 1 10 100 1000");
        assert_eq!(labels([0.0, 0.0], true), "-1.0 -0.5 0.0 0.5 1.0");
    }
}
