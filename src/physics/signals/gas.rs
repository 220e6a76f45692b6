//! From the state of the gas to its brightness temperature, as ARES (Mirocha 2014) computes it. Units are cgs.

use std::f64::consts::PI;
use std::sync::LazyLock;

use crate::numerics::interpolate::{Spline, linear};
use crate::numerics::math::{cube, square};
use crate::numerics::simd::vectorised;
use crate::physics::cosmology::Cosmology;
use crate::physics::data_rows;

// ARES's values, not newer CODATA ones, so that the two agree to a microkelvin.
const LINE_MHZ: f64 = 1420.4057;
pub const LIGHT_SPEED: f64 = 2.997_924_58e10;
pub const PLANCK: f64 = 6.626_068e-27;
pub const BOLTZMANN: f64 = 1.380_650_3e-16;
const GRAVITY: f64 = 6.673e-8;
pub const MPC: f64 = 3.085_68e24;
pub const HYDROGEN_MASS: f64 = 1.672_621_58e-24 + 9.109_381_88e-28;
pub const LYMAN_ALPHA_ENERGY: f64 = 0.75 * 2.179_871_9e-11;
const EINSTEIN_A: f64 = 2.85e-15;
const LINE_TEMPERATURE: f64 = 0.068;
pub const HELIUM_SHARE: f64 = 0.2453;

/// The frequencies that the thermal history covers, in MHz.
pub const BAND: (f64, f64) = (9.5, 1420.0);

/// De-excitation by hydrogen atoms, in cm³/s against K (Zygelman 2005; Furlanetto, Oh & Briggs 2006).
#[rustfmt::skip]
const ATOM_RATES: [[f64; 27]; 2] = [
    [1., 2., 4., 6., 8., 10., 15., 20., 25., 30., 40., 50., 60., 70., 80., 90., 100., 200., 300., 500., 700., 1e3, 2e3,
     3e3, 5e3, 7e3, 1e4],
    [1.38e-13, 1.43e-13, 2.71e-13, 6.60e-13, 1.47e-12, 2.88e-12, 9.10e-12, 1.78e-11, 2.73e-11, 3.67e-11, 5.38e-11,
     6.86e-11, 8.14e-11, 9.25e-11, 1.02e-10, 1.11e-10, 1.19e-10, 1.75e-10, 2.09e-10, 2.56e-10, 2.91e-10, 3.31e-10,
     4.27e-10, 4.97e-10, 6.03e-10, 6.87e-10, 7.87e-10],
];
/// The same by electrons (Furlanetto & Furlanetto 2007).
#[rustfmt::skip]
const ELECTRON_RATES: [[f64; 17]; 2] = [
    [1., 2., 5., 10., 20., 50., 100., 200., 500., 1e3, 2e3, 3e3, 5e3, 7e3, 1e4, 1.5e4, 2e4],
    [2.39e-10, 3.37e-10, 5.30e-10, 7.46e-10, 1.05e-9, 1.63e-9, 2.26e-9, 3.11e-9, 4.59e-9, 5.92e-9, 7.15e-9, 7.71e-9,
     8.17e-9, 8.32e-9, 8.37e-9, 8.29e-9, 8.11e-9],
];

/// A span of temperature over which both rates are straight lines, each as value at zero and slope.
struct RateSpan {
    from: f64,
    to: f64,
    lines: [[f64; 2]; 2],
}

static RATE_SPANS: LazyLock<Vec<RateSpan>> = LazyLock::new(|| {
    let mut edges = [&[f64::MIN, f64::MAX][..], &ATOM_RATES[0], &ELECTRON_RATES[0]].concat();
    edges.sort_by(f64::total_cmp);
    edges.dedup();
    let span = |edge: &[f64]| {
        let line = |knots: &[f64], rates: &[f64]| {
            let [low, high] = [edge[0], edge[1]].map(|temperature| temperature.clamp(0.0, 1e5));
            let slope = (linear(knots, rates, high) - linear(knots, rates, low)) / (high - low);
            [linear(knots, rates, low) - slope * low, slope]
        };
        RateSpan {
            from: edge[0],
            to: edge[1],
            lines: [
                line(&ATOM_RATES[0], &ATOM_RATES[1]),
                line(&ELECTRON_RATES[0], &ELECTRON_RATES[1]),
            ],
        }
    };
    edges.windows(2).map(span).collect()
});

/// H(z), in 1/s.
pub fn hubble_rate(cosmology: &Cosmology, z: f64) -> f64 {
    cosmology.hubble(z) * 1e5 / MPC
}

/// Today's critical density.
pub fn critical_density(cosmology: &Cosmology) -> f64 {
    3.0 * square(hubble_rate(cosmology, 0.0)) / (8.0 * PI * GRAVITY)
}

/// Hydrogen atoms per cm³ at redshift `z`.
pub fn hydrogen_density(cosmology: &Cosmology, z: f64) -> f64 {
    (1.0 - HELIUM_SHARE) * cosmology.omega_b * critical_density(cosmology) / HYDROGEN_MASS
        * cube(1.0 + z)
}

/// What sources have done to the gas by the redshift of one channel.
pub struct Sources {
    /// The temperature above that of gas left alone, in K.
    pub heating: f64,
    /// The Lyman-α intensity, in photons /s /cm² /Hz /sr.
    pub lyman_alpha: f64,
    /// The neutral share of the volume.
    pub neutral: f64,
}

/// Channels are worked in groups that stay in the first-level cache.
pub const GROUP: usize = 64;
/// One value for each channel of a group.
pub type Lanes = [f64; GROUP];

/// The gas without sources, in one group of channels.
pub struct Channels {
    pub redshift: Lanes,
    temperature: Lanes,
    electrons: Lanes,
    background: Lanes,
    coupling_per_rate: Lanes,
    coupling_per_photon: Lanes,
    hot_brightness: Lanes,
}

/// The gas without sources, along an axis.
pub struct Gas(pub Vec<Channels>);

impl Gas {
    pub fn new(cosmology: &Cosmology, frequencies: &[f64]) -> Self {
        let history = data_rows::<3>(include_str!("../data/thermal-history.csv"));
        let [redshifts, temperatures, electrons] =
            [0, 1, 2].map(|column| history.iter().map(|row| row[column]).collect::<Vec<_>>());
        let temperature = Spline::new(redshifts.clone(), temperatures);
        let background = |z: f64| cosmology.t_cmb.value() * (1.0 + z);
        let cross_section =
            8.0 * PI * square(PLANCK * LIGHT_SPEED / LYMAN_ALPHA_ENERGY) * 5e7 / 9.0;
        let brightness = 3.0 * PLANCK * cube(LIGHT_SPEED) * EINSTEIN_A
            / (32.0 * PI * BOLTZMANN * square(LINE_MHZ * 1e6));
        let group = |frequencies: &[f64]| {
            let z: Lanes = std::array::from_fn(|lane| {
                LINE_MHZ / frequencies[lane.min(frequencies.len() - 1)] - 1.0
            });
            Channels {
                redshift: z,
                temperature: z.map(|z| temperature.at(z)),
                electrons: z.map(|z| linear(&redshifts, &electrons, z)),
                background: z.map(background),
                coupling_per_rate: z.map(|z| {
                    hydrogen_density(cosmology, z) * LINE_TEMPERATURE / (EINSTEIN_A * background(z))
                }),
                coupling_per_photon: z
                    .map(|z| cross_section * LINE_TEMPERATURE / (EINSTEIN_A * background(z))),
                hot_brightness: z.map(|z| {
                    brightness * hydrogen_density(cosmology, z)
                        / (hubble_rate(cosmology, z) * (1.0 + z))
                }),
            }
        };
        Self(frequencies.chunks(GROUP).map(group).collect())
    }

    /// Writes δT_b in K. `sources` is given a group of channels with its number, and a lane in it.
    #[inline(always)]
    pub fn brightness(
        &self,
        spectrum: &mut [f64],
        sources: impl Fn(&Channels, usize, usize) -> Sources,
    ) {
        let spans = RATE_SPANS.as_slice();
        vectorised(
            #[inline(always)]
            move || {
                for (group, (gas, out)) in self.0.iter().zip(spectrum.chunks_mut(GROUP)).enumerate()
                {
                    let [mut temperature, mut photons, mut neutral, mut rate, mut brightness] =
                        [[0.0; GROUP]; 5];
                    for lane in 0..GROUP {
                        let state = sources(gas, group, lane);
                        (temperature[lane], photons[lane], neutral[lane]) = (
                            gas.temperature[lane] + state.heating,
                            state.lyman_alpha,
                            state.neutral,
                        );
                    }
                    // Neighbouring channels have like temperatures, so few spans apply. Positive numbers are
                    // ordered as their bits, whose least and greatest can be found with vectors.
                    let bits = temperature.iter().map(|value| value.to_bits().cast_signed());
                    let [coldest, hottest] =
                        [bits.clone().fold(i64::MAX, i64::min), bits.fold(0, i64::max)]
                            .map(|bits| f64::from_bits(bits.cast_unsigned()));
                    let first = spans.partition_point(|span| span.to < coldest);
                    for span in spans[first..].iter().take_while(|span| span.from <= hottest) {
                        let [atoms, electrons] = span.lines;
                        for lane in 0..GROUP {
                            let within = atoms[0]
                                + atoms[1] * temperature[lane]
                                + gas.electrons[lane]
                                    * (electrons[0] + electrons[1] * temperature[lane]);
                            rate[lane] =
                                if temperature[lane] >= span.from { within } else { rate[lane] };
                        }
                    }
                    for lane in 0..GROUP {
                        let coupling = gas.coupling_per_rate[lane] * rate[lane]
                            + gas.coupling_per_photon[lane] * photons[lane];
                        let contrast = coupling * (temperature[lane] - gas.background[lane])
                            / ((1.0 + coupling) * temperature[lane]);
                        brightness[lane] = gas.hot_brightness[lane] * neutral[lane] * contrast;
                    }
                    out.copy_from_slice(&brightness[..out.len()]);
                }
            },
        );
    }
}
