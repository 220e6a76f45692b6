//! A trained model with its scalers, and its two files.

use ndarray::{Array2, ArrayD, ArrayView2, IxDyn};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use super::values::Variable;
use crate::engine::{Context, Error, Port, StageId};
use crate::learn::network::{Head, Layer, Network, Training};
use crate::learn::posterior::{self, Mixture};
use crate::learn::regressors::{Fitted, Regressor};
use crate::learn::scaling::{ScaleError, Scaler, Step};
use crate::physics::axis::Axis;
use crate::spec::sections::Kind;

/// The format of a saved model.
pub const FORMAT: u32 = 1;
/// The file that describes a model.
pub const DESCRIPTION_FILE: &str = "model.json";
/// The file that holds its arrays.
pub const TENSOR_FILE: &str = "model.safetensors";

/// What a model takes or gives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Interface {
    /// A corrupted spectrum.
    Observed,
    /// A clean spectrum.
    Signal,
    /// Parameters, each on its scored scale.
    #[serde(untagged)]
    Parameters(Vec<Variable>),
}

impl Interface {
    /// Its parameters, which a spectrum has none of.
    pub fn variables(&self) -> &[Variable] {
        if let Self::Parameters(variables) = self { variables } else { &[] }
    }

    /// Whether it is a spectrum.
    pub fn is_spectrum(&self) -> bool {
        !matches!(self, Self::Parameters(_))
    }

    /// The number of values in a row.
    pub fn width(&self, axis: &Axis) -> usize {
        if self.is_spectrum() { axis.width() } else { self.variables().len() }
    }

    /// Rows of natural values on the scored scale.
    pub fn scored(&self, mut rows: Array2<f64>) -> Array2<f64> {
        self.variables()
            .iter()
            .zip(rows.columns_mut())
            .for_each(|(variable, mut column)| column.mapv_inplace(|value| variable.scored(value)));
        rows
    }
}

/// What was trained, with every choice that depended on the data.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Learner {
    /// A dense network.
    Network {
        /// Its hidden layers.
        layers: Vec<Layer>,
        /// What its outputs mean.
        head: Head,
        /// How it was trained.
        training: Training,
        /// How many more times each training row was drawn.
        redraws: usize,
        /// Whether redraws took their signals from an emulator.
        emulated: bool,
    },
    /// Another regressor.
    Regressor(Regressor),
}

/// The contents of [`DESCRIPTION_FILE`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    /// The format of both files.
    pub format: u32,
    /// The method.
    pub kind: Kind,
    /// What it takes.
    pub inputs: Interface,
    /// What it gives.
    pub targets: Interface,
    /// The steps that prepare inputs. Their arrays are named `inputs.0.offset` and so on.
    pub input_scaler: Vec<Step>,
    /// The steps that prepare targets, named `targets.0.offset` and so on. A posterior has none.
    pub target_scaler: Vec<Step>,
    /// What lies between the two.
    pub learner: Learner,
    /// For a posterior, the factor by which validation rows widened it along each parameter.
    pub widening: Vec<f64>,
    /// The channels of its spectra.
    pub axis: Axis,
}

/// The part of a model that was fitted.
pub enum Weights {
    /// A network's.
    Network(Network),
    /// Another regressor's.
    Regressor(Fitted),
}

/// A trained model.
pub struct Model {
    /// What it is.
    pub description: Description,
    pub(super) input_scaler: Scaler,
    pub(super) target_scaler: Option<Scaler>,
    pub(super) weights: Weights,
}

/// Arrays by name, in a safetensors file.
pub(super) struct Tensors<'a>(SafeTensors<'a>);

impl<'a> Tensors<'a> {
    pub fn write(doubles: &[(String, ArrayD<f64>)], singles: &[(String, ArrayD<f32>)]) -> Vec<u8> {
        fn raw<T: bytemuck::Pod>(
            kind: Dtype,
            (name, array): &(String, ArrayD<T>),
        ) -> (&String, Dtype, &[usize], Vec<u8>) {
            (
                name,
                kind,
                array.shape(),
                bytemuck::cast_slice(&array.iter().copied().collect::<Vec<_>>()).to_vec(),
            )
        }
        let arrays: Vec<_> = doubles
            .iter()
            .map(|named| raw(Dtype::F64, named))
            .chain(singles.iter().map(|named| raw(Dtype::F32, named)))
            .collect();
        let views = arrays.iter().map(|(name, kind, shape, bytes)| {
            (
                name.as_str(),
                TensorView::new(*kind, shape.to_vec(), bytes).expect("the shape is the array's"),
            )
        });
        safetensors::serialize(views, None).expect("the arrays are whole")
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self, String> {
        SafeTensors::deserialize(bytes)
            .map(Self)
            .map_err(|error| format!("{TENSOR_FILE} is damaged: {error}"))
    }

    fn array<T: bytemuck::Pod>(&self, name: &str, kind: Dtype) -> Option<ArrayD<T>> {
        let view = self.0.tensor(name).ok().filter(|view| view.dtype() == kind)?;
        ArrayD::from_shape_vec(IxDyn(view.shape()), bytemuck::pod_collect_to_vec(view.data())).ok()
    }

    pub fn scaler(&self, prefix: &str, steps: &[Step]) -> Result<Scaler, String> {
        Scaler::from_parts(steps, &|name| self.array(&format!("{prefix}{name}"), Dtype::F64))
    }
}

/// Reads JSON whose `format` field must be `known`; a newer one is refused by name.
pub fn versioned<T: serde::de::DeserializeOwned>(
    file: &str,
    bytes: &[u8],
    known: u32,
) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    let damaged = |error: serde_json::Error| format!("{file} is damaged: {error}");
    match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.format {
        format if format == known => serde_json::from_slice(bytes).map_err(damaged),
        format => Err(format!(
            "{file} has format {format}, but this spinflip reads format {known}; upgrade it"
        )),
    }
}

impl Model {
    /// The contents of [`DESCRIPTION_FILE`] and [`TENSOR_FILE`].
    pub fn save(&self) -> [Vec<u8>; 2] {
        let named = |prefix: &'static str, scaler: &Scaler| {
            scaler
                .tensors()
                .into_iter()
                .map(move |(name, array)| (format!("{prefix}.{name}"), array))
        };
        let scalers: Vec<_> = named("inputs", &self.input_scaler)
            .chain(self.target_scaler.iter().flat_map(|scaler| named("targets", scaler)))
            .collect();
        let weights = match &self.weights {
            Weights::Network(network) => network.tensors(),
            Weights::Regressor(fitted) => fitted.tensors(),
        };
        [
            serde_json::to_vec_pretty(&self.description).expect("a description is plain data"),
            Tensors::write(&scalers, &weights),
        ]
    }

    /// The inverse of [`Self::save`]. Files that do not fit together are refused.
    pub fn load(description: &[u8], tensors: &[u8]) -> Result<Self, String> {
        let (description, tensors): (Description, _) =
            (versioned(DESCRIPTION_FILE, description, FORMAT)?, Tensors::read(tensors)?);
        let single = |name: &str| tensors.array(name, Dtype::F32);
        let (weights, widths, components) = match &description.learner {
            Learner::Network { layers, head, .. } => {
                let network = Network::from_tensors(layers, &single)?;
                let widths = [network.input_width(), network.output_width()];
                (
                    Weights::Network(network),
                    widths,
                    if let Head::Mixture { components } = head { Some(*components) } else { None },
                )
            }
            Learner::Regressor(regressor) => {
                let fitted = Fitted::from_tensors(regressor, &single)?;
                let widths = [fitted.input_width(), fitted.output_width()];
                (Weights::Regressor(fitted), widths, None)
            }
        };
        let input_scaler = tensors.scaler("inputs.", &description.input_scaler)?;
        let target_scaler = components
            .is_none()
            .then(|| tensors.scaler("targets.", &description.target_scaler))
            .transpose()?;
        let [inputs, targets] =
            [&description.inputs, &description.targets].map(|side| side.width(&description.axis));
        let targets_fit = match (&target_scaler, components) {
            (Some(scaler), _) => {
                [scaler.input_width(), scaler.output_width()] == [targets, widths[1]]
            }
            (_, components) => {
                let sized = |count: usize| {
                    (1..=widths[1]).contains(&count)
                        && posterior::outputs(targets, count) == widths[1]
                };
                !description.targets.is_spectrum()
                    && (1..=widths[1]).contains(&targets)
                    && description.widening.len() == targets
                    && components.is_some_and(sized)
            }
        };
        if !targets_fit
            || [input_scaler.input_width(), input_scaler.output_width()] != [inputs, widths[0]]
            || description.axis.values.len() < 2
        {
            return Err(format!("the widths in {DESCRIPTION_FILE} and {TENSOR_FILE} do not agree"));
        }
        Ok(Self { description, input_scaler, target_scaler, weights })
    }

    fn outputs(&self, inputs: ArrayView2<f64>) -> Result<Array2<f32>, ScaleError> {
        let scaled = self.input_scaler.transform(inputs)?.mapv(|value| value as f32);
        Ok(match &self.weights {
            Weights::Network(network) => network.predict(scaled.view()),
            Weights::Regressor(fitted) => fitted.predict(scaled.view()),
        })
    }

    /// The targets of each row; for a posterior, their means.
    pub fn predict(&self, inputs: ArrayView2<f64>) -> Result<Array2<f64>, ScaleError> {
        self.answer(inputs).map(|(values, _)| values)
    }

    /// [`Self::predict`], and for a posterior each row's distribution.
    pub fn answer(
        &self,
        inputs: ArrayView2<f64>,
    ) -> Result<(Array2<f64>, Vec<Mixture>), ScaleError> {
        let outputs = self.outputs(inputs)?;
        if let Some(scaler) = &self.target_scaler {
            return Ok((scaler.invert(outputs.mapv(f64::from).view()), Vec::new()));
        }
        let variables = self.description.targets.variables();
        let mixture = |row: ndarray::ArrayView1<f32>| {
            Mixture::new(&row.to_vec(), variables.len(), &self.description.widening)
        };
        let mixtures: Vec<_> = outputs.rows().into_iter().map(mixture).collect();
        let means = Array2::from_shape_fn((mixtures.len(), variables.len()), |(row, index)| {
            variables[index].scored_range().at(mixtures[row].unit_mean(index))
        });
        Ok((means, mixtures))
    }
}

impl Variable {
    /// A scored value in the unbounded space where posteriors live.
    pub fn to_normal(&self, scored: f64) -> f64 {
        posterior::to_normal(self.scored_range().position(scored))
    }

    /// The inverse of [`Self::to_normal`], which never leaves the range.
    pub fn bounded(&self, normal: f64) -> f64 {
        self.scored_range().at(posterior::to_unit(normal))
    }

    /// The ends of the central 68% and 95% intervals of its `dimension` of a posterior, on the scored scale.
    pub fn limits(&self, posterior: &Mixture, dimension: usize) -> [f64; 4] {
        posterior
            .quantiles(dimension, [0.16, 0.84, 0.025, 0.975])
            .map(|normal| self.bounded(normal))
    }
}

/// The names of [`Variable::limits`].
pub const LIMITS: [&str; 4] = ["low68", "high68", "low95", "high95"];

/// A model's two files, as a stage's inputs.
#[derive(Clone, Serialize)]
pub(super) struct ModelPorts {
    pub description: Port,
    pub tensors: Port,
}

impl ModelPorts {
    pub fn of(stage: StageId) -> Self {
        Self { description: stage.output(DESCRIPTION_FILE), tensors: stage.output(TENSOR_FILE) }
    }

    pub fn load(&self, context: Context) -> crate::engine::Result<Model> {
        Model::load(&context.bytes(&self.description)?, &context.bytes(&self.tensors)?)
            .map_err(Error::Failed)
    }
}
