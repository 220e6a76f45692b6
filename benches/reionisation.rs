//! Times the 3-D simulators, and prints one line of JSON per job.
//!
//! `cargo bench --bench reionisation -- --help` lists the jobs and options.

use std::hint::black_box;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use spinflip::numerics::math::linspace;
use spinflip::numerics::random::Stream;
use spinflip::physics::cosmology::Cosmology;
use spinflip::physics::reionisation::friends::find_haloes;
use spinflip::physics::reionisation::resolved::{self, Structure};
use spinflip::physics::reionisation::spectrum::{Shells, resolved_range};
use spinflip::physics::reionisation::{Error, Sources, Space, Volume, lagrangian, nbody, subgrid};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// The paper's ranges of ζ and M_min, and the points of its grid along each.
const ZETA: (f64, f64, usize) = (18.0, 200.0, 41);
const M_MIN: (f64, f64, usize) = (1.09e9, 1.19e11, 28);
const R_MFP: f64 = 20.0;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Job {
    /// Initial conditions and 2LPT, in a box of 215 Mpc.
    Density,
    /// Sub-grid spectra on the 41 × 28 grid.
    Grid,
    /// Sub-grid spectra at 1148 Hammersley points.
    Hammersley,
    /// The same, with R_mfp between 10 and 60 Mpc as a third parameter.
    HammersleyMfp,
    /// An N-body run on a mesh of twice the cells, with nodes 0.07 Mpc apart.
    NBody,
    /// Friends-of-friends on its particles.
    Friends,
    /// One spectrum from its haloes.
    HaloPoint,
    /// Spectra from its haloes on the 41 × 28 grid.
    HaloGrid,
}

/// Times the 3-D simulators.
#[derive(Parser)]
struct Options {
    /// The jobs to time [default: all].
    #[arg(long, value_delimiter = ',')]
    job: Vec<Job>,
    /// The cells along a side of the ionisation grid.
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(32..))]
    cells: u16,
    /// The threads to use.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Measure in real space, not in redshift space as both peers do.
    #[arg(long)]
    real_space: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn wants(&self, jobs: &[Job]) -> bool {
        self.job.is_empty() || jobs.iter().any(|job| self.job.contains(job))
    }

    fn space(&self) -> Space {
        if self.real_space { Space::Real } else { Space::Redshift }
    }

    fn volume(&self, side: f64) -> Volume {
        Volume { cosmology: Cosmology::PLANCK_2013, redshift: 9.01, side, cells: self.cells.into() }
    }

    /// Does the work, and reports its time if the job was asked for.
    fn time<T>(&self, job: Job, points: usize, work: impl FnOnce() -> T) -> T {
        let (cpu_start, wall_start) = (cpu_seconds(), Instant::now());
        let result = black_box(work());
        let wall = wall_start.elapsed().as_secs_f64();
        if self.wants(&[job]) {
            let line = serde_json::json!({
                "job": job.to_possible_value().expect("no job is hidden").get_name(),
                "cells": self.cells,
                "threads": self.threads,
                "space": self.space(),
                "points": points,
                "cpu_seconds": cpu_seconds() - cpu_start,
                "wall_seconds": wall,
            });
            println!("{line}");
        }
        result
    }
}

/// The user and system time of all threads so far, to the system's clock tick.
fn cpu_seconds() -> f64 {
    let mut system = System::new().expect("a supported system");
    let own = sysinfo::get_current_pid().expect("a process id");
    let wanted = ProcessRefreshKind::nothing().with_cpu();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, wanted);
    system.process(own).map_or(f64::NAN, |process| process.accumulated_cpu_time() as f64 / 1e3)
}

/// The rows of a job. M_min is spaced in its logarithm, which gives more ionised and so slower rows.
fn design(job: Job) -> Vec<Sources> {
    let row = |zeta: f64, m_min: f64, r_mfp: f64| Sources {
        zeta: ZETA.0 + zeta * (ZETA.1 - ZETA.0),
        m_min: M_MIN.0 * libm::pow(M_MIN.1 / M_MIN.0, m_min),
        r_mfp,
    };
    let radical_inverse = |i: usize, base: usize| {
        let digits = (0..12).map(|place| (i / base.pow(place) % base, base.pow(place + 1)));
        digits.map(|(digit, unit)| digit as f64 / unit as f64).sum::<f64>()
    };
    let (zetas, m_mins) = (linspace(0.0, 1.0, ZETA.2), linspace(0.0, 1.0, M_MIN.2));
    let count = zetas.len() * m_mins.len();
    let point = |i: usize| match job {
        Job::Grid | Job::HaloGrid => row(zetas[i % ZETA.2], m_mins[i / ZETA.2], R_MFP),
        Job::HaloPoint => Sources { zeta: 23.21, m_min: M_MIN.0, r_mfp: R_MFP },
        _ => {
            let r_mfp =
                if job == Job::Hammersley { R_MFP } else { 10.0 + 50.0 * radical_inverse(i, 3) };
            row(i as f64 / count as f64, radical_inverse(i, 2), r_mfp)
        }
    };
    (0..if job == Job::HaloPoint { 1 } else { count }).map(point).collect()
}

fn quiet(_: usize, _: usize) {}

fn time_subgrid(options: &Options, stream: &Stream) -> Result<(), Error> {
    let volume = options.volume(215.0);
    let density = options.time(Job::Density, 1, || lagrangian::density(&volume, stream, &quiet));
    for job in [Job::Grid, Job::Hammersley, Job::HammersleyMfp] {
        if options.wants(&[job]) {
            let design = design(job);
            options.time(job, design.len(), || {
                let shells = Shells::covering(&volume, [0.17, 0.35])?;
                subgrid::spectra(&volume, density.view(), options.space(), &shells, &design, &quiet)
            })?;
        }
    }
    Ok(())
}

fn time_resolved(options: &Options, stream: &Stream) -> Result<(), Error> {
    let mesh = 2 * usize::from(options.cells);
    let volume = options.volume(0.07 * mesh as f64);
    let particles =
        options.time(Job::NBody, 1, || nbody::simulate(&volume, mesh, stream, &quiet))?;
    let haloes = options.time(Job::Friends, 1, || find_haloes(&particles.positions));
    for job in [Job::HaloPoint, Job::HaloGrid] {
        if options.wants(&[job]) {
            let (design, structure) = (design(job), Structure::Particles(&particles, &haloes));
            options.time(job, design.len(), || {
                // Every shell, as ReionYuga measures them.
                let shells = Shells::covering(&volume, resolved_range(&volume))?;
                resolved::spectra(&volume, structure, options.space(), &shells, &design, &quiet)
            })?;
        }
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (options, stream) = (Options::parse(), Stream::new(1, 0, "benchmark"));
    rayon::ThreadPoolBuilder::new().num_threads(options.threads).build()?.install(|| {
        if options.wants(&[Job::Density, Job::Grid, Job::Hammersley, Job::HammersleyMfp]) {
            time_subgrid(&options, &stream)?;
        }
        if options.wants(&[Job::NBody, Job::Friends, Job::HaloPoint, Job::HaloGrid]) {
            time_resolved(&options, &stream)?;
        }
        Ok::<_, Error>(())
    })?;
    Ok(())
}
