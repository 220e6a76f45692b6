//! The training loop: epochs, validation, early stopping and checkpoints.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::checkpoint::{self, Progress};
use super::crew::Crew;
use super::loss::Objective;
use super::model::{CHUNK, Network, select, shapes};
use super::optimizer::Update;
use super::stack::Stack;
use super::{Epoch, Job, Monitor, Rows, TrainError};
use crate::numerics::random::permutation;

/// How long steps follow one another before the monitor is polled.
const BURST: Duration = Duration::from_millis(10);
/// A loss this many times that of the untrained network (plus one) has exploded.
const EXPLOSION: f64 = 100.0;
/// The epochs that an exploded loss is given to recover.
const RECOVERY: usize = 10;

/// Trains a network, and returns it with the losses of each epoch.
pub fn train(job: &Job, monitor: &mut dyn Monitor) -> Result<(Network, Vec<Epoch>), TrainError> {
    let mut run = Run::start(job, monitor)?;
    while !run.finished() {
        let epoch = run.progress.history.len();
        for &part in &part_order(job, epoch)[run.progress.parts..] {
            run.train_on(part)?;
        }
        run.end_epoch()?;
    }
    let Progress { history, best_epoch, .. } = &run.progress;
    if history.get(*best_epoch).is_some_and(|epoch| run.exploded(epoch)) {
        return Err(TrainError::Diverged { epoch: best_epoch + 1 });
    }
    let network = run.best.take().unwrap_or_else(|| lock(&run.stack).network.clone());
    Ok((network, run.progress.history))
}

fn part_order(job: &Job, epoch: usize) -> Vec<usize> {
    permutation(&mut job.stream.named("parts").row(epoch as u64), job.source.parts())
}

/// One part, copied only if it is not stored by rows.
fn load(job: &Job, part: usize) -> Option<Arc<Rows>> {
    let rows = job.source.part(part)?;
    if rows.inputs.is_standard_layout() && rows.targets.is_standard_layout() {
        return Some(rows);
    }
    let [inputs, targets] =
        [&rows.inputs, &rows.targets].map(|x| x.as_standard_layout().into_owned());
    Some(Arc::new(Rows { inputs, targets }))
}

fn lock(stack: &Mutex<Stack>) -> MutexGuard<'_, Stack> {
    stack.lock().expect("no step panics")
}

struct Run<'a> {
    job: &'a Job<'a>,
    monitor: &'a mut dyn Monitor,
    objective: Objective,
    /// Shared with the operation on dfdx's tape, which cannot borrow.
    stack: Arc<Mutex<Stack>>,
    /// The best weights so far, if the training may stop early.
    best: Option<Network>,
    progress: Progress,
    /// The part in memory, and its index.
    held: Option<(usize, Arc<Rows>)>,
    batch: usize,
    crew: Crew,
}

impl<'a> Run<'a> {
    fn start(job: &'a Job, monitor: &'a mut dyn Monitor) -> Result<Self, TrainError> {
        let training = job.training;
        let first = *part_order(job, 0).first().ok_or(TrainError::Stopped)?;
        let rows = load(job, first).ok_or(TrainError::Stopped)?;
        let shapes =
            shapes(rows.inputs.ncols(), job.layers, job.head.outputs(rows.targets.ncols()));
        let network = Network::random(&shapes, training.init, job.stream.named("weights"));
        let batch = training.batch.min(job.source.rows_per_part()).max(1);
        let mut best = (training.patience > 0).then(|| network.clone());
        let mut stack = Stack::new(network, batch, training.optimizer);
        Ok(Self {
            progress: checkpoint::restore(job, &mut stack, best.as_mut()).unwrap_or_default(),
            objective: Objective {
                head: job.head,
                clip: training.clip,
                device: Default::default(),
            },
            stack: Arc::new(Mutex::new(stack)),
            held: Some((first, rows)),
            crew: Crew::default(),
            job,
            monitor,
            best,
            batch,
        })
    }

    fn finished(&self) -> bool {
        let (done, patience) = (self.progress.history.len(), self.job.training.patience);
        done >= self.job.training.epochs
            || (patience > 0 && done > self.progress.best_epoch.saturating_add(patience))
    }

    fn exploded(&self, epoch: &Epoch) -> bool {
        epoch.loss > EXPLOSION * (self.progress.first_loss.abs() + 1.0)
    }

    fn diverged(&self) -> TrainError {
        TrainError::Diverged { epoch: self.progress.history.len() + 1 }
    }

    fn poll(&mut self) -> Result<(), TrainError> {
        let stop = self.monitor.stop_requested();
        if stop || self.monitor.checkpoint_due() {
            let best = self.best.as_mut();
            let state = checkpoint::save(self.job, &self.progress, &mut lock(&self.stack), best);
            self.monitor.save_checkpoint(state);
        }
        if stop { Err(TrainError::Stopped) } else { Ok(()) }
    }

    fn fetch(&mut self, part: usize) -> Result<Arc<Rows>, TrainError> {
        self.held.take_if(|(index, _)| *index != part);
        if self.held.is_none() {
            self.held = load(self.job, part).map(|rows| (part, rows));
        }
        let Some((_, rows)) = &self.held else {
            // A source gives up when a stop is requested, and the work so far must not be lost.
            self.poll()?;
            return Err(TrainError::Stopped);
        };
        Ok(rows.clone())
    }

    /// Takes the steps that remain on one part.
    fn train_on(&mut self, part: usize) -> Result<(), TrainError> {
        let rows = self.fetch(part)?;
        let Job { training, source, stream, .. } = *self.job;
        let epoch = self.progress.history.len() as u64;
        let mut generator = stream.named("rows").numbered(epoch).row(part as u64);
        let order = permutation(&mut generator, rows.inputs.nrows());
        let per_epoch = source.parts() * source.rows_per_part().div_ceil(self.batch);
        let steps = (per_epoch as u64).saturating_mul(training.epochs as u64);
        while self.progress.rows < order.len() {
            self.poll()?;
            let Self { objective, stack, progress, batch, .. } = self;
            self.crew.train(self.monitor.threads(), |threaded| {
                let (start, first) = (Instant::now(), progress.rows);
                while progress.rows < order.len() {
                    let order = &order[progress.rows..];
                    let count = order.len().min(*batch);
                    let update = Update::new(training, progress.steps, steps);
                    let loss = objective.step(stack, &rows, order, count, update, threaded);
                    if progress.steps == 0 {
                        progress.first_loss = loss;
                    }
                    progress.steps += 1;
                    progress.rows += count;
                    progress.loss_sum += loss * count as f64;
                    if !loss.is_finite() || start.elapsed() > BURST {
                        break;
                    }
                }
                progress.rows - first
            });
            if !self.progress.loss_sum.is_finite() {
                return Err(self.diverged());
            }
        }
        (self.progress.parts, self.progress.rows) = (self.progress.parts + 1, 0);
        Ok(())
    }

    fn validate(&mut self, rows: &Rows) -> Result<f64, TrainError> {
        let (inputs, targets) =
            (rows.inputs.as_standard_layout(), rows.targets.as_standard_layout());
        let all: Vec<usize> = (0..rows.inputs.nrows()).collect();
        let mut values = lock(&self.stack).network.workspace(all.len().min(CHUNK));
        let (mut chunks, mut sum) = (all.chunks(CHUNK), 0.0);
        while chunks.len() > 0 {
            self.poll()?;
            let Self { objective, stack, .. } = self;
            self.crew.follow(self.monitor.threads(), |threaded| {
                let start = Instant::now();
                for chosen in &mut chunks {
                    let examples = select(inputs.view(), chosen);
                    let outputs = lock(stack).network.forward(
                        examples,
                        chosen.len(),
                        &mut values,
                        None,
                        threaded,
                    );
                    let loss = objective.score(outputs, select(targets.view(), chosen));
                    sum += loss * chosen.len() as f64;
                    if start.elapsed() > BURST {
                        break;
                    }
                }
            });
        }
        Ok(sum / all.len() as f64)
    }

    fn end_epoch(&mut self) -> Result<(), TrainError> {
        let Job { training, source, validation, .. } = *self.job;
        let validation = validation.filter(|rows| rows.inputs.nrows() > 0);
        let epoch = Epoch {
            loss: self.progress.loss_sum / (source.parts() * source.rows_per_part()) as f64,
            validation_loss: validation.map(|rows| self.validate(rows)).transpose()?,
        };
        let watched = |epoch: &Epoch| epoch.validation_loss.unwrap_or(epoch.loss);
        let recent = self.progress.history.iter().chain([&epoch]).rev().take(RECOVERY);
        let lost = recent.filter(|epoch| self.exploded(epoch)).count() == RECOVERY;
        let network = &lock(&self.stack).network;
        if lost || !watched(&epoch).is_finite() || !network.is_finite() {
            return Err(self.diverged());
        }
        let Progress { history, best_epoch, parts, loss_sum, .. } = &mut self.progress;
        let improved = history.get(*best_epoch).is_none_or(|best| watched(&epoch) < watched(best));
        if improved || self.best.is_none() {
            *best_epoch = history.len();
            self.best.iter_mut().for_each(|best| best.clone_from(network));
        }
        history.push(epoch);
        (*parts, *loss_sum) = (0, 0.0);
        self.monitor.epoch(history.len(), training.epochs, epoch.loss, epoch.validation_loss);
        Ok(())
    }
}
