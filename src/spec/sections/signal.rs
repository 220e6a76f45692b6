//! The `[signal]` section.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FilePath, OneOrMore};
use crate::numerics::units::{Distance, Quantity, Time};
use crate::physics::cosmology::Cosmology;
use crate::physics::parameter::{Declared, Domain};
use crate::physics::reionisation::Space;
use crate::physics::reionisation::nbody::LARGEST_MESH;
use crate::physics::signals::Formula;

/// Where signals come from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "model", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Signal {
    /// Steps in Lyman-α flux, ionisation and temperature, as in ARES. The parameters are `J_z0`, `X_z0`, `T_z0`,
    /// `J_dz`, `T_dz` and `X_dz`, with `J_ref` (default 11.69) and `T_ref` (default 1000 K).
    Tanh {},
    /// Heating, coupling and ionisation by early stars. The parameters are `fx_fxh`, `f_star`, `f_esc` and `N_alpha`.
    Physical {},
    /// The trough that EDGES fitted. The parameters are `amplitude` (K), `centre` and `width` (MHz) and `flatness`.
    FlattenedGaussian {},
    /// The power spectrum of a simulated box. The parameters are `zeta`, `M_min` (M☉) and `R_mfp` (default 20 Mpc).
    /// It reports `x_HI`, which may be a target; at further redshifts, `x_HI_2` and so on.
    ExcursionSet(ExcursionSet),
    /// A library of simulations. Its parameters are the columns that `[parameters]` declares.
    Table(Library),
    /// Your own simulator. Its parameters are all that no corruption takes.
    Command(Command),
}

/// The settings of a simulated box.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExcursionSet {
    /// When the box is seen. The spectra of several redshifts are joined end to end.
    pub redshift: OneOrMore<f64>,
    /// The comoving side of the box.
    #[serde(rename = "box")]
    pub side: Quantity<Distance>,
    /// The cells along a side of the grid that is ionised.
    #[schemars(range(min = 8, max = 8192))]
    pub cells: usize,
    /// Whether the gas is moved by its velocity along the line of sight.
    pub space: Space,
    /// Where the sources are.
    pub halos: Halos,
    /// For `n-body` haloes, the nodes along a side of the mesh, an even number. There is a particle to every second
    /// node. By default nodes are at most 0.07 Mpc apart, so that haloes of 1.09e9 M☉ are resolved.
    #[schemars(range(min = 16, max = LARGEST_MESH))]
    pub mesh: Option<usize>,
}

impl Default for ExcursionSet {
    fn default() -> Self {
        Self {
            redshift: OneOrMore::One(9.01),
            side: Quantity::new(215.0),
            cells: 128,
            space: Space::default(),
            halos: Halos::SubGrid,
            mesh: None,
        }
    }
}

/// Where a box's sources come from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Halos {
    /// A collapsed fraction that follows from the density, as in 21cmFAST.
    SubGrid,
    /// The friends-of-friends haloes of a particle-mesh simulation, as in ReionYuga.
    NBody,
    /// Your own grids. All their haloes shine, so there is no `M_min`.
    #[serde(untagged)]
    Grids(GridFiles),
    /// The files of a run of ReionYuga's N-body and friends-of-friends programs.
    #[serde(untagged)]
    ReionYuga(ReionYugaFiles),
}

impl Halos {
    /// Whether the universe is drawn from the seed, and not read from files.
    pub fn is_simulated(&self) -> bool {
        matches!(self, Self::SubGrid | Self::NBody)
    }
}

/// `.npy` cubes of `cells` a side, both in one unit of mass. For several redshifts, give lists.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GridFiles {
    /// The mass of all matter in each cell.
    pub matter: OneOrMore<FilePath>,
    /// The mass of the haloes in each cell.
    pub halo: OneOrMore<FilePath>,
}

/// The files of one run, whose box, redshift and cosmology the spec must state. For several redshifts, give lists.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReionYugaFiles {
    /// The particles: `output.nbody_*`.
    pub snapshot: OneOrMore<FilePath>,
    /// The haloes: `halo_catalogue_*`.
    pub catalogue: OneOrMore<FilePath>,
}

/// The unit of a file's or a simulator's values.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ValueUnit {
    /// Kelvin, for global signals.
    K,
    /// Millikelvin, for global signals.
    #[serde(rename = "mK")]
    MilliKelvin,
    /// Square millikelvin, for Δ².
    #[serde(rename = "mK2")]
    SquareMilliKelvin,
}

impl ValueUnit {
    /// As a spec writes it.
    pub fn name(self) -> &'static str {
        ["K", "mK", "mK2"][self as usize]
    }

    /// How many of it make the unit that spinflip works in.
    pub fn per_base(self) -> f64 {
        if self == Self::MilliKelvin { 1e3 } else { 1.0 }
    }
}

/// The settings of a library of simulations.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Library {
    /// A table with a row for each simulation, or a folder as `simulate` writes it; one for each redshift.
    /// Columns with names are parameters, and columns headed by a number are channels in the axis's unit.
    pub path: OneOrMore<FilePath>,
    /// The unit of its spectra. A folder's are in K or mK².
    pub unit: Option<ValueUnit>,
    /// For power spectra, the redshift of each path.
    pub redshift: Option<OneOrMore<f64>>,
}

/// The settings of a user's simulator.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Command {
    /// The program and its first arguments. It is run without a shell in this file's folder, with three more
    /// arguments: `parameters.csv`, `axis.csv` and `out.npy`.
    #[schemars(length(min = 1))]
    pub run: Vec<String>,
    /// The files whose content decides its results, besides those that `run` names. An edit to one reruns it.
    #[serde(default)]
    pub depends: Vec<FilePath>,
    /// The unit of the spectra that it writes.
    pub unit: ValueUnit,
    /// For power spectra, the redshifts whose spectra it joins end to end.
    pub redshift: Option<OneOrMore<f64>>,
    /// The rows given to one call. Each call is cached on its own.
    #[serde(default = "rows_per_call")]
    #[schemars(range(min = 1, max = 100_000))]
    pub block: usize,
    /// How long one call may take. There is no limit by default.
    pub timeout: Option<Quantity<Time>>,
}

fn rows_per_call() -> usize {
    64
}

impl Signal {
    /// The model, if it is a formula of its parameters.
    pub fn formula(&self, cosmology: Cosmology) -> Option<Formula> {
        match self {
            Self::Tanh {} => Some(Formula::Tanh(cosmology)),
            Self::Physical {} => Some(Formula::Physical(cosmology)),
            Self::FlattenedGaussian {} => Some(Formula::FlattenedGaussian),
            Self::ExcursionSet(_) | Self::Table(_) | Self::Command(_) => None,
        }
    }

    /// Its parameters, unless they are whatever the spec declares.
    pub fn parameters(&self, cosmology: Cosmology) -> Option<Vec<Declared>> {
        match self {
            Self::ExcursionSet(ExcursionSet { halos, .. }) => {
                let m_min = Declared::new("M_min", "M☉", Domain::Positive);
                let declared = [
                    Some(Declared::new("zeta", "", Domain::Positive)),
                    (!matches!(halos, Halos::Grids(_))).then_some(m_min),
                    Some(Declared::new("R_mfp", "Mpc", Domain::Positive).or(20.0)),
                ];
                Some(declared.into_iter().flatten().collect())
            }
            _ => self.formula(cosmology).map(|formula| formula.parameters()),
        }
    }

    /// The redshifts of its power spectra, if it states any.
    pub fn redshifts(&self) -> &[f64] {
        match self {
            Self::ExcursionSet(ExcursionSet { redshift, .. })
            | Self::Table(Library { redshift: Some(redshift), .. })
            | Self::Command(Command { redshift: Some(redshift), .. }) => redshift.all(),
            _ => &[],
        }
    }

    /// The names of what it reports besides spectra, one for each redshift.
    pub fn reported(&self) -> Vec<String> {
        let count = if matches!(self, Self::ExcursionSet(_)) { self.redshifts().len() } else { 0 };
        (1..=count)
            .map(|number| if number == 1 { "x_HI".to_owned() } else { format!("x_HI_{number}") })
            .collect()
    }
}
