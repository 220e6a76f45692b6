//! A periodic friends-of-friends halo finder (Davis et al. 1985).
//!
//! Positions become 32-bit fractions of the side, whose wrapping differences are exact and periodic.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::cloud::{Layers, counting_sort};

/// The fewest particles that make a halo.
pub const FEWEST_PARTICLES: u32 = 10;
/// Particles closer than this share of their mean spacing are friends.
const LINKING_LENGTH: f64 = 0.2;
/// The side of the cube in whole-number coordinates.
const SIDE: f64 = (1u64 << 32) as f64;

/// A catalogue of haloes. [`find_haloes`] puts the heaviest first.
#[derive(Clone, Debug, PartialEq)]
pub struct Haloes {
    /// How many particles each holds.
    pub sizes: Vec<u32>,
    /// Their centres of mass, as shares of the side from 0 to 1.
    pub positions: Vec<[f32; 3]>,
}

/// The groups of friends among particles at these positions, which are shares of the side from 0 to 1.
pub fn find_haloes(positions: &[[f32; 3]]) -> Haloes {
    let per_side = libm::cbrt(positions.len().max(1) as f64);
    let cells = per_side as usize;
    let layers = Layers::new(cells, positions.len(), |i| positions[i]);
    let groups = Groups((0..positions.len()).into_par_iter().map(AtomicUsize::new).collect());
    let reach = SIDE * LINKING_LENGTH / per_side;
    (0..cells).into_par_iter().for_each(|x| link_layer(&layers, cells, x, reach, &groups));

    let mut followers: Vec<(usize, usize)> = (0..positions.len())
        .into_par_iter()
        .map(|particle| (groups.leader(particle), particle))
        .filter(|(leader, particle)| leader != particle)
        .collect();
    followers.par_sort_unstable();
    let mut haloes: Vec<(u32, [f32; 3])> = followers
        .par_chunk_by(|a, b| a.0 == b.0)
        .filter(|group| group.len() + 1 >= FEWEST_PARTICLES as usize)
        .map(|group| (group.len() as u32 + 1, centre(layers.points(), group)))
        .collect();
    haloes.sort_by_key(|&(size, _)| Reverse(size));
    let (sizes, positions) = haloes.into_iter().unzip();
    Haloes { sizes, positions }
}

#[inline(always)]
fn whole(position: [f32; 3]) -> [u32; 3] {
    position.map(|share| (share * SIDE as f32) as i64 as u32)
}

#[inline(always)]
fn offset(from: [u32; 3], to: [u32; 3]) -> [i64; 3] {
    std::array::from_fn(|axis| (to[axis].wrapping_sub(from[axis]) as i32).into())
}

/// The centre of mass of a leader and its followers.
fn centre(positions: &[[f32; 3]], followers: &[(usize, usize)]) -> [f32; 3] {
    let leader = whole(positions[followers[0].0]);
    [0, 1, 2].map(|axis| {
        let offsets = followers.iter().map(|&(_, i)| offset(leader, whole(positions[i]))[axis]);
        let mean = offsets.sum::<i64>() / (followers.len() as i64 + 1);
        (f64::from(leader[axis].wrapping_add(mean as u32)) / SIDE) as f32
    })
}

/// Joins the friends within one layer and the near edge of the next.
fn link_layer(layers: &Layers<3>, cells: usize, x: usize, reach: f64, groups: &Groups) {
    let (points, next) = (layers.points(), (x + 1) % cells);
    let mut members: Vec<usize> = Vec::new();
    layers.layer(x).for_each(|run| members.extend(run));
    // The margin covers the rounding with which points were filed.
    let edge = (next as f64 / cells as f64 + reach / SIDE + 1e-6) as f32;
    for run in layers.layer(next) {
        members.extend(run.filter(|&i| points[i][0] < edge));
    }

    let cell = |coordinate: u32| ((u64::from(coordinate) * cells as u64) >> 32) as usize;
    let mut sorted = vec![([0; 3], 0); members.len()];
    let home = |i: usize| {
        let [_, y, z] = whole(points[members[i]]);
        cell(y) * cells + cell(z)
    };
    let starts = counting_sort(&mut sorted, cells * cells, home, |i| {
        (whole(points[members[i]]), members[i])
    });
    let within = |y: usize, z: usize| starts[y * cells + z]..starts[y * cells + z + 1];

    let (step, limit) = (reach.ceil() as u32, (reach * reach).ceil() as u64);
    for (place, &(position @ [_, y, z], particle)) in sorted.iter().enumerate() {
        let link = |candidates: Range<usize>| {
            for &(other, friend) in &sorted[candidates] {
                if offset(position, other).iter().map(|d| (d * d) as u64).sum::<u64>() < limit {
                    groups.join(particle, friend);
                }
            }
        };
        // A cell is wider than two links, so each pair is met by looking only ahead and only nearby.
        let (row, row_ahead) = (cell(y), cell(y.wrapping_add(step)));
        let (behind, here, ahead) =
            (cell(z.wrapping_sub(step)), cell(z), cell(z.wrapping_add(step)));
        link(place + 1..within(row, ahead.max(here)).end);
        if ahead < here {
            link(within(row, ahead));
        }
        if row_ahead != row && behind <= ahead {
            link(within(row_ahead, behind).start..within(row_ahead, ahead).end);
        } else if row_ahead != row {
            link(within(row_ahead, behind));
            link(within(row_ahead, ahead));
        }
    }
}

/// Disjoint sets that threads join at once. Each particle points to an earlier one of its group, so
/// the leader is the group's first particle in whatever order the joins happen.
struct Groups(Vec<AtomicUsize>);

impl Groups {
    #[inline(always)]
    fn leader(&self, mut particle: usize) -> usize {
        loop {
            let parent = self.0[particle].load(Relaxed);
            let grandparent = self.0[parent].load(Relaxed);
            if parent == grandparent {
                return parent;
            }
            self.0[particle].store(grandparent, Relaxed);
            particle = grandparent;
        }
    }

    #[inline(always)]
    fn join(&self, mut a: usize, mut b: usize) {
        loop {
            (a, b) = (self.leader(a), self.leader(b));
            let (first, last) = (a.min(b), a.max(b));
            if first == last || self.0[last].compare_exchange(last, first, Relaxed, Relaxed).is_ok()
            {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::random::{Stream, uniform};
    use crate::physics::reionisation::cloud::wrap;

    /// The sizes of the haloes, from every pair of particles.
    fn sizes_by_flooding(positions: &[[f32; 3]]) -> Vec<u32> {
        let reach = LINKING_LENGTH / libm::cbrt(positions.len() as f64);
        let friends = |a: [f32; 3], b: [f32; 3]| {
            let gaps = [0, 1, 2].map(|axis| f64::from(a[axis]) - f64::from(b[axis]));
            gaps.map(|gap| gap - gap.round()).iter().map(|gap| gap * gap).sum::<f64>()
                < reach * reach
        };
        let (mut left, mut sizes) = (positions.to_vec(), Vec::new());
        while let Some(first) = left.pop() {
            let (mut open, mut size) = (vec![first], 0);
            while let Some(member) = open.pop() {
                open.extend(left.extract_if(.., |other| friends(member, *other)));
                size += 1;
            }
            sizes.extend((size >= FEWEST_PARTICLES).then_some(size));
        }
        sizes.sort_by_key(|&size| Reverse(size));
        sizes
    }

    #[test]
    fn clumps_across_faces_and_corners_match_a_search_of_all_pairs() {
        for (seed, count) in [0, 1, 12, 26, 100, 700, 2000].into_iter().enumerate() {
            let mut generator = Stream::new(seed as u64, 0, "test").row(0);
            let width = 0.7 / libm::cbrt(count as f64);
            let mut clump = [0.0; 3];
            let mut particle = |i: usize| {
                if i % 40 == 39 {
                    clump = clump.map(|_| (2.0 * uniform(&mut generator)).min(1.0));
                }
                clump.map(|centre| wrap((centre + width * (uniform(&mut generator) - 0.5)) as f32))
            };
            let mut positions: Vec<_> = (0..count).map(&mut particle).collect();
            positions.iter_mut().take(1).for_each(|corner| *corner = [1.0; 3]);
            let sizes = sizes_by_flooding(&positions);
            assert!(count < 100 || !sizes.is_empty());
            assert_eq!(find_haloes(&positions).sizes, sizes, "{count} particles");
        }
    }
}
