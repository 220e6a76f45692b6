//! A network's weights, and its forward pass.

use ndarray::{Array2, ArrayD, ArrayView2, Axis};
use rayon::prelude::*;

use super::crew::share;
use super::{Activation, Init, Layer};
use crate::numerics::lanewise::{Add, Lanewise};
use crate::numerics::matmul::{Left, Product, Selection};
use crate::numerics::panels::{Line, PANEL, Panels, Place};
use crate::numerics::random::{Stream, fill_normal, uniform};

/// The rows that go through the network at once outside training.
pub(super) const CHUNK: usize = 128;
/// The most inputs of a saved network. Padding makes a narrow tensor far larger in memory.
const MOST_INPUTS: usize = 1 << 20;

/// One matrix product and what follows it. A residual block is two of these.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Shape {
    pub inputs: usize,
    pub outputs: usize,
    pub activation: Activation,
    /// Whether the previous product's input is added to this one's output.
    pub closes_block: bool,
}

pub(super) fn shapes(mut inputs: usize, layers: &[Layer], outputs: usize) -> Vec<Shape> {
    let linear = |inputs, outputs, closes_block| Shape {
        inputs,
        outputs,
        activation: Activation::Linear,
        closes_block,
    };
    let mut shapes = Vec::new();
    for &Layer { width, activation, residual } in layers {
        shapes.push(Shape { inputs, outputs: width, activation, closes_block: false });
        if residual {
            shapes.push(linear(width, inputs, true));
        } else {
            inputs = width;
        }
    }
    shapes.push(linear(inputs, outputs, false));
    shapes
}

/// A number for each weight and bias of one product.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Dense {
    pub shape: Shape,
    pub weights: Panels,
    pub bias: Panels,
}

impl Dense {
    pub fn zeros(shape: Shape) -> Self {
        let Shape { inputs, outputs, .. } = shape;
        Self { shape, weights: Panels::zeros(inputs, outputs), bias: Panels::zeros(1, outputs) }
    }
}

/// The input of a product, given the network's inputs and the outputs of all earlier products.
pub(super) fn input<'a>(inputs: Selection<'a>, earlier: &'a [Panels]) -> Left<'a> {
    earlier.last().map_or(Left::Rows(inputs), Left::Panels)
}

/// Adds a residual block's input to a piece of its output.
fn add_block_input(input: Left, Place { panel, row, width }: Place, out: &mut [Line]) {
    match input {
        Left::Panels(input) => Add.apply(width, [&input.panel(panel)[row..]], [out]),
        Left::Rows(input) => {
            for (row, out) in (row..).zip(out) {
                out.0.iter_mut().zip(&input.row(row)[panel * PANEL..]).for_each(|(y, x)| *y += x);
            }
        }
    }
}

/// Some rows of an array, which must be in standard layout.
pub(super) fn select<'a>(array: ArrayView2<'a, f32>, chosen: &'a [usize]) -> Selection<'a> {
    let values = array.to_slice().expect("the layout is standard");
    Selection { values, columns: array.ncols(), chosen }
}

/// A trained network.
#[derive(Clone, Debug, PartialEq)]
pub struct Network {
    pub(super) dense: Vec<Dense>,
}

impl Network {
    pub(super) fn random(shapes: &[Shape], init: Init, stream: Stream) -> Self {
        let draw = |(index, &shape): (usize, &Shape)| {
            let mut dense = Dense::zeros(shape);
            if init == Init::ZeroEnds && (shape.closes_block || index + 1 == shapes.len()) {
                return dense;
            }
            let mut generator = stream.row(index as u64);
            let limit = (6.0 / (shape.inputs + shape.outputs) as f64).sqrt();
            let mut values = vec![0.0; shape.outputs];
            for row in 0..shape.inputs {
                let scale = match init {
                    Init::Glorot | Init::ZeroEnds => {
                        values.fill_with(|| 2.0 * uniform(&mut generator) - 1.0);
                        limit
                    }
                    Init::Normal => {
                        fill_normal(&mut generator, &mut values);
                        0.05
                    }
                };
                let scaled: Vec<f32> = values.iter().map(|value| (scale * value) as f32).collect();
                dense.weights.set_row(row, &scaled);
            }
            dense
        };
        Self { dense: shapes.iter().enumerate().map(draw).collect() }
    }

    /// The number of inputs.
    pub fn input_width(&self) -> usize {
        self.dense[0].shape.inputs
    }

    /// The number of outputs.
    pub fn output_width(&self) -> usize {
        self.dense[self.dense.len() - 1].shape.outputs
    }

    /// The outputs for each row of inputs. A row's result never depends on the other rows.
    ///
    /// # Panics
    /// If the rows are not [`Self::input_width`] wide.
    pub fn predict(&self, inputs: ArrayView2<f32>) -> Array2<f32> {
        assert_eq!(inputs.ncols(), self.input_width(), "inputs of the wrong width");
        let (rows, width) = (inputs.nrows(), self.output_width());
        let all: Vec<usize> = (0..rows.min(CHUNK)).collect();
        let mut outputs = vec![0.0; rows * width];
        outputs.par_chunks_mut(CHUNK * width).enumerate().for_each_init(
            || self.workspace(all.len()),
            |values, (chunk, outputs)| {
                let (first, count) = (chunk * CHUNK, outputs.len() / width);
                let inputs = inputs.slice_axis(Axis(0), (first..first + count).into());
                let inputs = inputs.as_standard_layout();
                let last = self.forward(select(inputs.view(), &all), count, values, None, false);
                for (row, outputs) in outputs.chunks_mut(width).enumerate() {
                    last.copy_row(row, outputs);
                }
            },
        );
        Array2::from_shape_vec((rows, width), outputs).expect("the sizes agree")
    }

    pub(super) fn is_finite(&self) -> bool {
        let matrices = self.dense.iter().flat_map(|dense| [&dense.weights, &dense.bias]);
        let finite = |line: &Line| line.0.iter().fold(true, |all, value| all & value.is_finite());
        matrices.flat_map(Panels::lines).all(finite)
    }

    /// Room for each product's output.
    pub(super) fn workspace(&self, rows: usize) -> Vec<Panels> {
        self.dense.iter().map(|dense| Panels::zeros(rows, dense.shape.outputs)).collect()
    }

    /// Fills a workspace from the first `rows` examples, and `slopes` for each activation that is
    /// not linear. Returns the outputs.
    pub(super) fn forward<'a>(
        &self,
        examples: Selection,
        rows: usize,
        values: &'a mut [Panels],
        mut slopes: Option<&mut [Panels]>,
        threaded: bool,
    ) -> &'a Panels {
        for (index, dense) in self.dense.iter().enumerate() {
            let (earlier, later) = values.split_at_mut(index);
            let left = input(examples, earlier);
            let Shape { inputs, outputs, activation, closes_block } = dense.shape;
            let mut slopes = slopes.as_mut().map(|slopes| slopes[index].pieces(rows));
            let pieces = later[0].pieces(rows);
            let pieces = pieces.map(|piece| (piece, slopes.as_mut().and_then(Iterator::next)));
            share(threaded, rows * inputs * outputs, pieces, |((place, out), slopes)| {
                let Place { panel, row, width } = place;
                let (right, start) = (dense.weights.panel(panel), &dense.bias.panel(panel)[0]);
                Product { left, transposed: false, row, right, width, start }.write(out);
                if closes_block {
                    add_block_input(input(examples, &earlier[..index - 1]), place, out);
                }
                match slopes {
                    _ if activation == Activation::Linear => {}
                    Some((_, slopes)) => activation.apply(width, [], [out, slopes]),
                    None => activation.apply(width, [], [out]),
                }
            });
        }
        &values[values.len() - 1]
    }

    /// The weights by name: `layers.N.weight` of shape `[inputs, outputs]`, and `layers.N.bias`.
    ///
    /// N counts matrix products, so a residual block takes two numbers and the output layer the last.
    pub fn tensors(&self) -> Vec<(String, ArrayD<f32>)> {
        let named = |(index, dense): (usize, &Dense)| {
            let bias = dense.bias.to_array().remove_axis(Axis(0));
            [
                (name(index, "weight"), dense.weights.to_array().into_dyn()),
                (name(index, "bias"), bias.into_dyn()),
            ]
        };
        self.dense.iter().enumerate().flat_map(named).collect()
    }

    /// The network that gave these [`Self::tensors`], or what is wrong with them.
    pub fn from_tensors(
        layers: &[Layer],
        tensor: &dyn Fn(&str) -> Option<ArrayD<f32>>,
    ) -> Result<Self, String> {
        let get = |name: &str| tensor(name).ok_or_else(|| format!("tensor `{name}` is missing"));
        let length = |name: &str| Ok::<_, String>(*get(name)?.shape().first().unwrap_or(&0));
        let matrix = |name: &str, shape: &[usize]| {
            let array = get(name)?;
            if array.is_empty() {
                return Err(format!("tensor `{name}` is empty"));
            } else if array.shape() != shape {
                return Err(format!(
                    "tensor `{name}` has shape {:?}, not {shape:?}",
                    array.shape()
                ));
            } else if !array.iter().all(|value| value.is_finite()) {
                return Err(format!("tensor `{name}` holds a value that is not finite"));
            }
            let columns = shape[shape.len() - 1];
            let array = array.to_shape((array.len() / columns, columns)).expect("the sizes agree");
            Ok(Panels::from_array(array.view()))
        };
        let last = layers.len() + layers.iter().filter(|layer| layer.residual).count();
        let inputs = length(&name(0, "weight"))?;
        if inputs > MOST_INPUTS {
            return Err(format!(
                "tensor `layers.0.weight` has {inputs} rows; the limit is {MOST_INPUTS}"
            ));
        }
        let shapes = shapes(inputs, layers, length(&name(last, "bias"))?);
        let read = |(index, shape): (usize, Shape)| {
            let weights = matrix(&name(index, "weight"), &[shape.inputs, shape.outputs])?;
            Ok(Dense { shape, weights, bias: matrix(&name(index, "bias"), &[shape.outputs])? })
        };
        let dense = shapes.into_iter().enumerate().map(read).collect::<Result<_, String>>()?;
        let surplus = name(last + 1, "bias");
        match tensor(&surplus) {
            Some(_) => Err(format!("tensor `{surplus}` belongs to no layer")),
            None => Ok(Self { dense }),
        }
    }
}

fn name(index: usize, part: &str) -> String {
    format!("layers.{index}.{part}")
}
