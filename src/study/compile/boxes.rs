//! Checks the boxes of an `excursion-set` signal, and adds their stages.

use super::Trial;
use super::dataset::{TEST, TRAINING, label};
use crate::engine::StageId;
use crate::files::FileError;
use crate::physics::reionisation::{self, Volume, nbody, resolved, spectrum, subgrid};
use crate::spec::Fault;
use crate::spec::sections::{ExcursionSet, Halos, Spec};
use crate::study::box_files::{check_catalogue, check_grid, check_snapshot};
use crate::study::files::Files;
use crate::study::stages::excursion::{DENSITY, Density, Ionise, Matter};
use crate::study::stages::nbody::{Evolve, FindHaloes, Mesh, POSITIONS, SIZES, VELOCITIES};
use crate::study::values::{Column, Named};

/// The box at one redshift.
pub struct Universe {
    volume: Volume,
    route: Route,
}

enum Route {
    SubGrid,
    NBody { mesh: usize },
    Files(Matter),
}

impl Universe {
    /// The box at each redshift, with its files checked.
    pub fn all(
        spec: &Spec,
        settings: &ExcursionSet,
        files: &mut Files,
    ) -> Result<Vec<Self>, Fault> {
        let universe = |(index, &redshift): (usize, &f64)| {
            let (side, cells) = (settings.side.value(), settings.cells);
            let volume = Volume { cosmology: spec.background(), redshift, side, cells };
            let universe = Self { route: route(settings, index, &volume, files)?, volume };
            match universe.particles() {
                Some(count) if count < (cells as u64).pow(3) => Err(Fault::new(
                    "signal.cells",
                    format!(
                        "{cells}³ cells are more than the {count} particles can fill; use at most {}",
                        libm::cbrt(count as f64 + 0.5) as u64
                    ),
                )),
                _ => Ok(universe),
            }
        };
        settings.redshift.all().iter().enumerate().map(universe).collect()
    }

    fn particles(&self) -> Option<u64> {
        match &self.route {
            Route::SubGrid => None,
            Route::NBody { mesh } => Some(nbody::particle_count(*mesh)),
            Route::Files(matter) => matter.particles(),
        }
    }

    /// Refuses haloes that are too light for the particles, or too heavy to be sub-grid.
    pub fn check_m_min(&self, m_min: f64) -> Result<(), reionisation::Error> {
        match self.particles() {
            Some(count) => resolved::check_m_min(&self.volume, count, m_min),
            None => subgrid::check_m_min(&self.volume, m_min),
        }
    }
}

/// Where the haloes at the redshift with this index come from.
fn route(
    settings: &ExcursionSet,
    index: usize,
    volume: &Volume,
    files: &mut Files,
) -> Result<Route, Fault> {
    let at = |field| move |error: FileError| Fault::new(format!("signal.halos.{field}"), error);
    Ok(match &settings.halos {
        Halos::SubGrid => Route::SubGrid,
        Halos::NBody => Route::NBody { mesh: settings.mesh.expect("resolving fills in the mesh") },
        Halos::Grids(paths) => {
            let mut check = |field, paths: &[_]| {
                check_grid(files, &paths[index], volume.cells).map_err(at(field))
            };
            let (matter, all) = check("matter", paths.matter.all())?;
            let (halo, collapsed) = check("halo", paths.halo.all())?;
            if collapsed >= all {
                let cause = format!(
                    "sums to {collapsed:.3e}, but all matter to {all:.3e}; haloes are a part of it, in the same unit"
                );
                return Err(at("halo")(FileError::new(&halo, cause)));
            }
            Route::Files(Matter::Grids { matter, halo })
        }
        Halos::ReionYuga(paths) => {
            let (snapshot, header) = check_snapshot(files, &paths.snapshot.all()[index], volume)
                .map_err(at("snapshot"))?;
            let catalogue = check_catalogue(files, &paths.catalogue.all()[index], &header)
                .map_err(at("catalogue"))?;
            Route::Files(Matter::ReionYuga { snapshot, catalogue, count: header.particles })
        }
    })
}

/// What scores are worth when the tests lie in the universe of the training rows.
fn shared_universe(spec: &Spec, settings: &ExcursionSet) -> String {
    let risk = if spec.corruptions.draws_noise() {
        ""
    } else {
        " Without random noise a model can learn that field's own bumps, and fail in any other universe."
    };
    let remedy = match spec.tests.iter().find(|(_, test)| test.own_density) {
        Some((name, _)) => format!(" Test `{name}` has a field of its own."),
        None if settings.halos.is_simulated() => {
            " A test with `own_density = true` has a field of its own.".to_owned()
        }
        None => String::new(),
    };
    format!(
        "Tests and training share one density field, so the scores leave out cosmic variance.{risk}{remedy}"
    )
}

impl Trial<'_> {
    /// The stage that gives the shells' spectra at each redshift.
    pub(super) fn boxes(
        &mut self,
        test: &str,
        settings: &ExcursionSet,
        rows: usize,
        own_density: bool,
        parameters: &Named<Column>,
    ) -> Result<Vec<StageId>, Fault> {
        let (inputs, mut stages) = (self.inputs, Vec::new());
        let span = <[f64; 2]>::from(inputs.axis.span());
        self.note(shared_universe(self.spec, settings));
        for universe @ Universe { volume, .. } in &inputs.boxes {
            spectrum::check_range(volume, span).map_err(|error| {
                Fault::new("axis", error)
                    .help("narrow the axis, or change `signal.box` or `signal.cells`")
            })?;
            let masses = inputs.priors.get("M_min").into_iter().flat_map(|prior| prior.bounds());
            for m_min in masses {
                universe
                    .check_m_min(m_min)
                    .map_err(|error| Fault::new("parameters.M_min", error))?;
            }
            self.note(format!(
                "The {} channels are interpolated from {} independent shells of the box.",
                inputs.axis.values.len(),
                spectrum::independent_shells(volume, span)
            ));
            let task = Ionise {
                signal: *volume,
                space: settings.space,
                matter: self.matter(universe, if own_density { test } else { "" }),
                span,
                rows,
                parameters: parameters.clone(),
                longest_path: inputs.priors["R_mfp"].bounds()[1],
            };
            let name = self.at_redshift(label("signal/shells", test), volume.redshift);
            stages.push(self.add(&name, task));
        }
        Ok(stages)
    }

    /// Adds the stages that make the universe of a test or, without a name, of the training rows.
    fn matter(&mut self, universe: &Universe, test: &str) -> Matter {
        let (seed, purpose) = (self.seed, if test.is_empty() { TRAINING } else { TEST });
        let signal @ Volume { cosmology, redshift, side, .. } = universe.volume;
        let [density, particles, haloes] = ["density", "particles", "halos"]
            .map(|kind| self.at_redshift(label(kind, test), redshift));
        match universe.route {
            Route::SubGrid => Matter::SubGrid {
                density: self.add(&density, Density { signal, seed, purpose }).output(DENSITY),
            },
            Route::NBody { mesh } => {
                let (signal, count) =
                    (Mesh { cosmology, redshift, side, mesh }, nbody::particle_count(mesh));
                let run = self.add(&particles, Evolve { signal, seed, purpose });
                let finder = FindHaloes { positions: run.output(POSITIONS), particles: count };
                let found = self.add(&haloes, finder);
                Matter::NBody {
                    particles: [POSITIONS, VELOCITIES].map(|name| run.output(name)),
                    halos: [SIZES, POSITIONS].map(|name| found.output(name)),
                    count,
                }
            }
            Route::Files(ref matter) => matter.clone(),
        }
    }
}
