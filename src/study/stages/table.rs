//! Takes parameters and signals from a user's tables.

use serde::Serialize;

use super::{array_profile, fill_block};
use crate::engine::{
    BLOCK_ROWS, Context, Error, Hashed, Outputs, Profile, Result, Task, Work, block_range,
};
use crate::numerics::interpolate::{Spline, resample_power};
use crate::study::files::Spectra;
use crate::study::observing::KeyedAxis;
use crate::study::values::{Named, row};

/// Columns that were read from a file, in the place of a design.
#[derive(Serialize)]
pub struct GivenColumns {
    pub parameters: Named<Hashed<Vec<f64>>>,
}

impl Task for GivenColumns {
    fn profile(&self) -> Profile {
        Profile {
            disk: self.parameters.values().map(|column| 8 * column.len() as u64).sum(),
            ..Profile::light("sample", 1)
        }
    }

    fn start<'a>(&'a self, _: Context<'a>) -> Result<Work<'a>> {
        self.parameters
            .0
            .iter()
            .fold(Outputs::default(), |outputs, (name, column)| outputs.numbers(name, column))
            .done()
    }
}

/// A library's spectra, moved onto the axis.
#[derive(Serialize)]
pub struct TableSignal {
    /// One for each redshift.
    pub spectra: Vec<Hashed<Spectra>>,
    pub axis: KeyedAxis,
    pub rows: usize,
}

impl Task for TableSignal {
    fn profile(&self) -> Profile {
        array_profile("signal", 1, self.rows, self.axis.width())
    }

    fn start<'a>(&'a self, context: Context<'a>) -> Result<Work<'a>> {
        let onto = &self.axis.values;
        let make = move |block| {
            let rows = block_range(block, self.rows);
            let read = self.spectra.iter().map(|spectra| {
                spectra.rows(rows.clone()).map_err(|error| Error::Failed(error.to_string()))
            });
            let tabulated = read.collect::<Result<Vec<_>>>()?;
            context.check_sources()?;
            let fill = |index: usize, spectrum: &mut [f64]| {
                for ((spectra, tabulated), segment) in
                    self.spectra.iter().zip(&tabulated).zip(spectrum.chunks_mut(onto.len()))
                {
                    let (from, values) = (&spectra.channels, row(tabulated, index % BLOCK_ROWS));
                    if from.len() == onto.len()
                        && from.iter().zip(onto).all(|(a, b)| (a - b).abs() <= 1e-12 * b)
                    {
                        segment.copy_from_slice(values);
                    } else if self.axis.unit.is_wavenumber() {
                        segment.copy_from_slice(&resample_power(from, values, onto));
                    } else {
                        let spline = Spline::new(from.clone(), values.to_vec());
                        segment
                            .iter_mut()
                            .zip(onto)
                            .for_each(|(value, &channel)| *value = spline.at(channel));
                    }
                }
            };
            fill_block(rows, self.axis.width(), fill, |_| {
                "mend or drop that row of `signal.path`".to_owned()
            })
        };
        Ok(Work::Blocks { rows: self.rows, make: Box::new(make) })
    }
}
