//! The rows that a model learns from or is tested on, and their redraws.

use std::ops::Range;

use ndarray::{Array2, Axis};
use serde::Serialize;

use super::model::{Interface, Model, ModelPorts};
use super::observing::Observing;
use super::values::{Column, Named, Prior, Seed, Variable, row};
use crate::engine::{BLOCK_ROWS, Context, Error, Port, Result, Rows};
use crate::numerics::random::uniform;
use crate::physics::corruptions::Corruptor;

/// One side of a model, and where its rows come from.
#[derive(Clone, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Feed {
    Observed(Port),
    Signal(Port),
    Parameters(Vec<Variable>),
}

impl Feed {
    pub fn interface(&self) -> Interface {
        match self {
            Self::Observed(_) => Interface::Observed,
            Self::Signal(_) => Interface::Signal,
            Self::Parameters(variables) => Interface::Parameters(variables.clone()),
        }
    }

    pub fn variables(&self) -> &[Variable] {
        if let Self::Parameters(variables) = self { variables } else { &[] }
    }
}

/// How to observe the signals again.
#[derive(Clone, Serialize)]
pub struct Redraw {
    pub signal: Port,
    #[serde(flatten)]
    pub observing: Observing,
    /// The corruptions' parameters.
    pub parameters: Named<Prior>,
    #[serde(flatten)]
    pub seed: Seed,
    /// An emulator for fresh signals, and the priors of its inputs.
    pub emulator: Option<(ModelPorts, Named<Prior>)>,
}

/// Rows with one or two sides.
#[derive(Clone, Serialize)]
pub struct Examples {
    pub rows: usize,
    pub sides: Vec<Feed>,
    /// The factors of every variable among the sides.
    pub parameters: Named<Column>,
    pub redraw: Option<Redraw>,
}

/// Some of the rows within one block, in one draw. Draw 0 is the simulation itself.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub draw: usize,
    pub rows: &'a [u32],
}

/// The ascending `rows` in each of `draws`, block by block.
pub fn pieces(rows: &[u32], draws: Range<usize>) -> Vec<Piece<'_>> {
    let block = |row: &u32| *row as usize / BLOCK_ROWS;
    draws
        .flat_map(|draw| {
            rows.chunk_by(move |a, b| block(a) == block(b)).map(move |rows| Piece { draw, rows })
        })
        .collect()
}

/// [`Examples`] with their inputs open.
pub struct Reader<'a> {
    examples: &'a Examples,
    context: Context<'a>,
    parameters: Array2<f64>,
    spectra: Vec<Option<Rows<'a>>>,
    redraw: Option<(&'a Redraw, Rows<'a>, Corruptor, Option<Model>)>,
}

impl Examples {
    /// `parameters.NAME.…` for a setting of one of the sides' variables.
    pub fn spec_key(&self, setting: &str) -> Option<String> {
        let ["sides", side, "parameters", index, field] =
            setting.split('.').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let side = self.sides.get(side.parse::<usize>().ok()?)?;
        let variable = side.variables().get(index.parse::<usize>().ok()?)?;
        Some(format!("parameters.{}.{field}", variable.name))
    }

    pub fn open<'a>(&'a self, context: Context<'a>) -> Result<Reader<'a>> {
        let spectra = |feed: &Feed| match feed {
            Feed::Observed(port) | Feed::Signal(port) => context.rows(port).map(Some),
            Feed::Parameters(_) => Ok(None),
        };
        let redraw = |redraw: &'a Redraw| {
            let emulator =
                redraw.emulator.as_ref().map(|(ports, _)| ports.load(context)).transpose()?;
            Ok((
                redraw,
                context.rows(&redraw.signal)?,
                Corruptor::new(&redraw.observing.setup(context)?),
                emulator,
            ))
        };
        Ok(Reader {
            examples: self,
            context,
            parameters: self.parameters.read(context, self.rows)?,
            spectra: self.sides.iter().map(spectra).collect::<Result<_>>()?,
            redraw: self.redraw.as_ref().map(redraw).transpose()?,
        })
    }
}

/// The rows of a piece, out of their block.
pub fn select(array: &Rows, rows: &[u32]) -> Result<Array2<f64>> {
    let block = array.block(rows[0] as usize / BLOCK_ROWS)?;
    let mut values = Vec::with_capacity(rows.len() * block.ncols());
    rows.iter()
        .for_each(|&index| values.extend_from_slice(row(&block, index as usize % BLOCK_ROWS)));
    Ok(Array2::from_shape_vec((rows.len(), block.ncols()), values).expect("the rows are whole"))
}

impl Reader<'_> {
    /// Each side of a piece. Parameters are on their scored scale. Redraws keep the real signals unless `may_emulate`.
    pub fn read(&self, piece: Piece, may_emulate: bool) -> Result<Vec<Array2<f64>>> {
        self.context.proceed()?;
        let mut parameters = self
            .parameters
            .select(Axis(0), &piece.rows.iter().map(|&index| index as usize).collect::<Vec<_>>());
        let mut redrawn = if piece.draw > 0 {
            self.redraw(piece, may_emulate, &mut parameters)?.map(Some)
        } else {
            [None, None]
        };
        let side = |(feed, spectra): (&Feed, &Option<Rows>)| match (feed, spectra) {
            (Feed::Parameters(variables), _) => Ok(Array2::from_shape_fn(
                (piece.rows.len(), variables.len()),
                |(index, variable)| {
                    let factor = |name: &String| {
                        parameters[[
                            index,
                            self.examples
                                .parameters
                                .position(name)
                                .expect("every factor has a column"),
                        ]]
                    };
                    variables[variable]
                        .scored(variables[variable].factors.iter().map(factor).product())
                },
            )),
            (_, spectra) => {
                let fresh = &mut redrawn[usize::from(matches!(feed, Feed::Observed(_)))];
                let is_shared = matches!(
                    self.examples.sides[..],
                    [Feed::Observed(_), Feed::Observed(_)] | [Feed::Signal(_), Feed::Signal(_)]
                );
                let fresh = if is_shared { fresh.clone() } else { fresh.take() };
                fresh.map_or_else(
                    || select(spectra.as_ref().expect("spectra are open"), piece.rows),
                    Ok,
                )
            }
        };
        self.examples.sides.iter().zip(&self.spectra).map(side).collect()
    }

    /// The signals and observations of a redraw. The parameters that it draws anew are written to `parameters`.
    fn redraw(
        &self,
        piece: Piece,
        may_emulate: bool,
        parameters: &mut Array2<f64>,
    ) -> Result<[Array2<f64>; 2]> {
        let (redraw, signals, corruptor, emulator) =
            self.redraw.as_ref().expect("only redrawn examples have further draws");
        let stream = redraw.seed.stream("redraw").numbered(piece.draw as u64);
        let mut generators: Vec<_> =
            piece.rows.iter().map(|&index| stream.row(index.into())).collect();
        let mut draw = |priors: &Named<Prior>| {
            let drawn =
                Array2::from_shape_fn((piece.rows.len(), priors.0.len()), |(index, prior)| {
                    priors.0[prior].1.at(uniform(&mut generators[index]))
                });
            for (name, column) in priors.names().zip(drawn.columns()) {
                self.examples
                    .parameters
                    .position(name)
                    .into_iter()
                    .for_each(|place| parameters.column_mut(place).assign(&column));
            }
            drawn
        };
        let corrupting = draw(&redraw.parameters);
        let signals = match emulator.as_ref().zip(redraw.emulator.as_ref()).filter(|_| may_emulate)
        {
            Some((model, (_, priors))) => model
                .predict(model.description.inputs.scored(draw(priors)).view())
                .map_err(|error| Error::Failed(error.to_string()))?,
            None => select(signals, piece.rows)?,
        };
        let mut observed = Array2::zeros(signals.dim());
        for (index, (mut spectrum, generator)) in
            observed.rows_mut().into_iter().zip(&mut generators).enumerate()
        {
            corruptor.observe(
                row(&corrupting, index),
                row(&signals, index),
                generator,
                spectrum.as_slice_mut().expect("rows are contiguous"),
            );
        }
        Ok([signals, observed])
    }
}
