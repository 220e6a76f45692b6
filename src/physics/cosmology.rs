//! A flat ΛCDM background and its linear matter spectrum. Lengths are comoving Mpc and masses M☉, without h.

mod transfer;

use std::f64::consts::PI;

use libm::{cbrt, exp, log, pow, sincos};
use serde::{Deserialize, Serialize};

use self::transfer::Shape;
use crate::numerics::math::{cube, square};
use crate::numerics::quadrature::simpson;
use crate::numerics::units::{Quantity, Temperature};

/// The rest frequency of the 21-cm line, in MHz.
pub const LINE_FREQUENCY: f64 = 1_420.405_751_77;
/// The speed of light, in km/s.
pub const LIGHT_SPEED: f64 = 299_792.458;
/// δc: the linear overdensity at which a sphere collapses, as 21cmFAST rounds it.
pub const COLLAPSE_THRESHOLD: f64 = 1.68;
/// The critical density over h², in M☉/Mpc³.
const CRITICAL_DENSITY: f64 = 2.775_366_27e11;

/// A flat universe of matter and a cosmological constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cosmology {
    /// The Hubble constant over 100 km/s/Mpc.
    pub h: f64,
    /// The density of matter today, over the critical density.
    pub omega_m: f64,
    /// The density of baryons today, over the critical density.
    pub omega_b: f64,
    /// The rms of today's linear density in spheres of 8 Mpc/h.
    pub sigma_8: f64,
    /// The slope of the primordial spectrum.
    pub n_s: f64,
    /// The temperature of the microwave background today.
    pub t_cmb: Quantity<Temperature>,
}

impl Cosmology {
    /// Planck 2015 as ARES has it: the default for global signals.
    pub const PLANCK_2015: Self = Self {
        h: 0.6774,
        omega_m: 0.3089,
        omega_b: 0.0486,
        sigma_8: 0.8159,
        n_s: 0.9667,
        t_cmb: Quantity::new(2.7255),
    };
    /// Planck 2013 as ReionYuga has it: the default for power spectra.
    #[allow(clippy::approx_constant, reason = "Ωm is near 1/π by chance")]
    #[expect(clippy::approx_constant, reason = "Ωm is near 1/π by chance")]
    pub const PLANCK_2013: Self = Self {
        h: 0.6704,
        omega_m: 0.3183,
        omega_b: 0.04902,
        sigma_8: 0.8347,
        n_s: 0.9619,
        t_cmb: Quantity::new(2.728),
    };

    /// E(z) = H(z)/H₀.
    pub fn expansion(&self, z: f64) -> f64 {
        (self.omega_m * cube(1.0 + z) + 1.0 - self.omega_m).sqrt()
    }

    /// H(z), in km/s/Mpc.
    pub fn hubble(&self, z: f64) -> f64 {
        100.0 * self.h * self.expansion(z)
    }

    /// The mean comoving density of matter, in M☉/Mpc³.
    pub fn matter_density(&self) -> f64 {
        self.omega_m * square(self.h) * CRITICAL_DENSITY
    }

    /// X: the comoving distance to redshift `z`.
    pub fn comoving_distance(&self, z: f64) -> f64 {
        simpson(0.0, log(1.0 + z), 200, |ln_scale| {
            LIGHT_SPEED * exp(ln_scale) / self.hubble(exp(ln_scale) - 1.0)
        })
    }

    /// Y: the comoving depth of 1 MHz of the line at redshift `z`.
    pub fn depth_per_frequency(&self, z: f64) -> f64 {
        LIGHT_SPEED * square(1.0 + z) / (self.hubble(z) * LINE_FREQUENCY)
    }

    /// T₀: the brightness of hot neutral gas at mean density, in mK.
    pub fn neutral_brightness(&self, z: f64) -> f64 {
        let h2 = square(self.h);
        27.0 * (self.omega_b * h2 / 0.023) * (0.015 * (1.0 + z) / (self.omega_m * h2)).sqrt()
    }

    /// ∫ da/(aE)³ up to redshift `z`, taken over √a so that the integrand is smooth.
    fn growth_integral(&self, z: f64) -> f64 {
        simpson(0.0, (1.0 + z).recip().sqrt(), 200, |root| {
            let a = square(root);
            2.0 * square(a) / cube((self.omega_m + (1.0 - self.omega_m) * cube(a)).sqrt())
        })
    }

    /// The linear growth factor D, with D(0) = 1.
    pub fn growth(&self, z: f64) -> f64 {
        self.expansion(z) * self.growth_integral(z) / self.growth_integral(0.0)
    }

    /// 21cmFAST's fit to [`Self::growth`] (Liddle et al. 1996).
    pub fn fitted_growth(&self, z: f64) -> f64 {
        const OMEGA_RADIATION: f64 = 8.6e-5;
        let suppression = |omega: f64| {
            2.5 * omega / (1.0 / 70.0 + omega * (209.0 - omega) / 140.0 + pow(omega, 4.0 / 7.0))
        };
        let total = square(self.expansion(z)) + OMEGA_RADIATION * square(square(1.0 + z));
        suppression(self.omega_m * cube(1.0 + z) / total) / (suppression(self.omega_m) * (1.0 + z))
    }

    /// d ln D / d ln a.
    pub fn growth_rate(&self, z: f64) -> f64 {
        let expansion = self.expansion(z);
        square(1.0 + z) / (cube(expansion) * self.growth_integral(z))
            - 1.5 * self.omega_m * cube(1.0 + z) / square(expansion)
    }

    /// Today's linear matter spectrum, normalised to σ₈.
    pub fn linear_power(&self, transfer: Transfer) -> LinearPower {
        let mut power =
            LinearPower { shape: Shape::new(self, transfer), cosmology: *self, amplitude: 1.0 };
        power.amplitude = square(self.sigma_8 / power.sigma_of_radius(8.0 / self.h));
        power
    }
}

/// A fit to the matter transfer function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transfer {
    /// Eisenstein & Hu (1998), with baryon wiggles: ReionYuga's.
    Eh98,
    /// Eisenstein & Hu (1998), without baryon wiggles.
    NoWiggle,
    /// Eisenstein & Hu (1999), without neutrinos: 21cmFAST's default.
    Eh99,
}

/// The linear matter spectrum at z = 0.
#[derive(Clone, Copy, Debug)]
pub struct LinearPower {
    shape: Shape,
    cosmology: Cosmology,
    amplitude: f64,
}

impl LinearPower {
    /// P(k), in Mpc³.
    pub fn at(&self, k: f64) -> f64 {
        self.amplitude * pow(k, self.cosmology.n_s) * square(self.shape.at(k))
    }

    /// The rms density in spheres of this radius.
    pub fn sigma_of_radius(&self, radius: f64) -> f64 {
        let per_ln_x = |x: f64| cube(x / radius) * self.at(x / radius) * square(top_hat(x));
        // The window oscillates at a fixed period in x = kR, so beyond its first lobe the steps are even in x.
        let smooth = simpson(log(1e-5 * radius), log(3.0), 200, |ln_x| per_ln_x(exp(ln_x)));
        let ringing = simpson(3.0, 200.0, 500, |x| per_ln_x(x) / x);
        ((smooth + ringing) / (2.0 * PI * PI)).sqrt()
    }

    /// The rms density in spheres that hold this mass on average.
    pub fn sigma_of_mass(&self, mass: f64) -> f64 {
        self.sigma_of_radius(cbrt(3.0 * mass / (4.0 * PI * self.cosmology.matter_density())))
    }
}

/// The share of matter in haloes above the mass whose linear rms density is `sigma` at the time.
///
/// This is Sheth & Tormen's mass function with the constants of Jenkins et al. (2001), as in 21cmFAST.
pub fn collapsed_fraction(sigma: f64) -> f64 {
    let (amplitude, a, p) = (0.353, 0.73f64, 0.175);
    let lowest = a.sqrt() * COLLAPSE_THRESHOLD / sigma;
    let per_ln_nu = |nu: f64| nu * (1.0 + pow(nu, -2.0 * p)) * exp(-0.5 * nu * nu);
    let highest = (square(lowest) + 50.0).sqrt();
    amplitude * (2.0 / PI).sqrt() * simpson(log(lowest), log(highest), 100, |x| per_ln_nu(exp(x)))
}

/// W(kR): the Fourier transform of a uniform sphere.
pub fn top_hat(x: f64) -> f64 {
    if x < 0.01 {
        return 1.0 - x * x / 10.0;
    }
    let (sin, cos) = sincos(x);
    3.0 * (sin - x * cos) / cube(x)
}
