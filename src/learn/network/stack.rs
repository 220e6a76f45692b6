//! A network in training: its buffers, and the backward pass that updates it.

use super::crew::share;
use super::model::{CHUNK, Dense, Network, Shape, input, shapes};
use super::optimizer::Update;
use super::soap::{Soap, multiply};
use super::{Activation, Layer, Optimizer};
use crate::numerics::lanewise::{Add, Lanewise, Multiply};
use crate::numerics::matmul::{Left, Product, Selection, TILE, column_sums};
use crate::numerics::panels::{Line, PANEL, Panels, Place};
use crate::numerics::simd::has_wide_vectors;

/// The rows of a gradient that are held at once, in the fastest cache.
const SLAB: usize = 2 * TILE;

/// Everything that a step reads and writes, allocated once.
pub struct Stack {
    pub network: Network,
    /// The optimiser's sums of gradients and of their squares, for each product.
    pub moments: Vec<[Dense; 2]>,
    /// What SOAP keeps for each product; empty under another optimiser.
    pub soap: Vec<Soap>,
    /// Each product's output.
    pub values: Vec<Panels>,
    /// For each product, the activation's slopes, which the backward pass turns into the loss's
    /// gradient with respect to the sums.
    pub deltas: Vec<Panels>,
    /// The transposed weights of each product but the first, whose inputs need no gradient.
    transposes: Vec<Panels>,
    /// A copy of the batch's inputs, where reading them in place would be slower.
    gathered: Option<Panels>,
}

/// The bytes that training needs, without the data.
pub fn training_memory(
    inputs: usize,
    layers: &[Layer],
    outputs: usize,
    batch: usize,
    optimizer: Optimizer,
) -> u64 {
    let times = |copies: u64, rows, columns| Panels::bytes(rows, columns).saturating_mul(copies);
    let rows = batch.saturating_add(CHUNK);
    // The weights, two moments and the best weights; and all of these again in a checkpoint.
    let product = |Shape { inputs, outputs, .. }| {
        let soap = if optimizer == Optimizer::Soap { Soap::memory(inputs, outputs) } else { 0 };
        [soap, times(8, inputs + 1, outputs), times(1, outputs, inputs), times(2, rows, outputs)]
    };
    // dfdx holds several copies of the outputs and of their gradients.
    let ends = [times(1, batch, inputs), times(8, rows, outputs)];
    shapes(inputs, layers, outputs)
        .into_iter()
        .flat_map(product)
        .chain(ends)
        .fold(0, u64::saturating_add)
}

impl Stack {
    pub fn new(network: Network, batch: usize, optimizer: Optimizer) -> Self {
        let shapes = || network.dense.iter().map(|dense| dense.shape);
        // Narrow vectors pass over each input several times, and long rows evict each other from the cache.
        let inputs = network.dense[0].shape.inputs;
        Self {
            gathered: (!has_wide_vectors() && inputs > PANEL).then(|| Panels::zeros(batch, inputs)),
            moments: shapes().map(|shape| [Dense::zeros(shape), Dense::zeros(shape)]).collect(),
            soap: shapes()
                .filter(|_| optimizer == Optimizer::Soap)
                .map(|shape| Soap::new(shape.inputs, shape.outputs))
                .collect(),
            values: network.workspace(batch),
            deltas: shapes().map(|shape| Panels::zeros(batch, shape.outputs)).collect(),
            transposes: shapes().skip(1).map(|s| Panels::zeros(s.outputs, s.inputs)).collect(),
            network,
        }
    }

    /// Carries the last of the `deltas` back through the network, and updates every weight.
    pub fn backward(&mut self, examples: Selection, rows: usize, update: Update, threaded: bool) {
        for index in (0..self.deltas.len()).rev() {
            if index > 0 {
                self.propagate(index, rows, threaded);
            }
            self.update(index, examples, rows, update, threaded);
        }
    }

    /// Finds the deltas of the product before this one.
    fn propagate(&mut self, index: usize, rows: usize, threaded: bool) {
        let dense = &self.network.dense;
        let Shape { inputs, outputs, .. } = dense[index].shape;
        let transpose = &mut self.transposes[index - 1];
        share(threaded, 4 * inputs * outputs, transpose.pieces(outputs), |(place, out)| {
            dense[index].weights.transpose_into(place, out);
        });
        let opens_block = dense.get(index + 1).is_some_and(|next| next.shape.closes_block);
        let linear = dense[index - 1].shape.activation == Activation::Linear;
        let (earlier, later) = self.deltas.split_at_mut(index);
        let pieces = earlier[index - 1].pieces(rows);
        share(threaded, rows * inputs * outputs, pieces, |(Place { panel, row, width }, out)| {
            let (left, right, start) =
                (Left::Panels(&later[0]), transpose.panel(panel), &Line::ZERO);
            let gradient = |row, out: &mut [Line]| {
                Product { left, transposed: false, row, right, width, start }.write(out);
                if opens_block {
                    Add.apply(width, [&later[1].panel(panel)[row..]], [out]);
                }
            };
            if linear {
                return gradient(row, out);
            }
            let mut tile = [Line::ZERO; SLAB];
            for (row, slopes) in (row..).step_by(SLAB).zip(out.chunks_mut(SLAB)) {
                gradient(row, &mut tile[..slopes.len()]);
                Multiply.apply(width, [&tile], [slopes]);
            }
        });
    }

    /// Updates one product's weights: but for SOAP a tile at a time, so that their gradient is never stored.
    fn update(
        &mut self,
        index: usize,
        examples: Selection,
        rows: usize,
        update: Update,
        threaded: bool,
    ) {
        let (dense, [sums, squares]) = (&mut self.network.dense[index], &mut self.moments[index]);
        let (deltas, Shape { inputs, outputs, .. }) = (&self.deltas[index], dense.shape);
        let left = match &mut self.gathered {
            Some(gathered) if index == 0 => {
                (0..rows).for_each(|row| gathered.set_row(row, examples.row(row)));
                Left::Panels(gathered)
            }
            _ => input(examples, &self.values[..index]),
        };
        for (place, state) in together([&mut dense.bias, &mut sums.bias, &mut squares.bias]) {
            let gradient = column_sums(&deltas.panel(place.panel)[..rows]);
            update.for_biases().apply(place.width, &[gradient], state);
        }
        let state = [&mut dense.weights, &mut sums.weights, &mut squares.weights];
        if let Some(soap) = self.soap.get_mut(index) {
            multiply(left, true, (deltas, rows), &mut soap.gradient, threaded);
            return soap.step(update, state, threaded);
        }
        let pieces = together(state);
        share(threaded, rows * inputs * outputs, pieces, |(Place { panel, row, width }, state)| {
            let (right, start) = (&deltas.panel(panel)[..rows], &Line::ZERO);
            let [weights, sums, squares] = state.map(|lines| lines.chunks_mut(SLAB));
            let mut tile = [Line::ZERO; SLAB];
            for (row, (weights, (sums, squares))) in
                (row..).step_by(SLAB).zip(weights.zip(sums.zip(squares)))
            {
                let gradient = &mut tile[..weights.len()];
                Product { left, transposed: true, row, right, width, start }.write(gradient);
                update.apply(width, gradient, [weights, sums, squares]);
            }
        });
    }
}

/// The matching pieces of three matrices of one shape.
fn together(matrices: [&mut Panels; 3]) -> impl Iterator<Item = (Place, [&mut [Line]; 3])> {
    let [a, b, c] = matrices.map(|matrix| matrix.pieces(matrix.rows()));
    a.zip(b).zip(c).map(|(((place, a), (_, b)), (_, c))| (place, [a, b, c]))
}
