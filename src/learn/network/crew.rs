//! Spreads one training over threads.

use std::time::Instant;

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The fewest multiply-adds that repay handing some of them to another thread.
const WORTH_SHARING: usize = 1 << 20;
/// The least gain for which more cores are kept busy.
const LEAST_SPEEDUP: f64 = 1.1;
/// The bursts from one trial of the slower way to the next.
const TRIAL_INTERVAL: u64 = 32;

/// Does some independent pieces of work, which together take so many multiply-adds.
pub fn share<T: Send>(
    threaded: bool,
    multiply_adds: usize,
    pieces: impl Iterator<Item = T>,
    work: impl Fn(T) + Sync,
) {
    if threaded && multiply_adds >= WORTH_SHARING {
        pieces.collect::<Vec<T>>().into_par_iter().with_max_len(1).for_each(&work);
    } else {
        pieces.for_each(work);
    }
}

/// The threads of one training.
///
/// They are a pool of their own: in a shared pool, a thread that waits microseconds for its
/// neighbour could take up some other job that lasts minutes.
#[derive(Default)]
pub struct Crew {
    pool: Option<ThreadPool>,
    pace: Pace,
}

impl Crew {
    /// Runs a burst of steps, which is told whether to [`share`] its work and returns the rows done.
    ///
    /// The burst runs alone if that has proved as fast, as it does when the other cores are busy.
    pub fn train(&mut self, threads: usize, burst: impl FnOnce(bool) -> usize + Send) {
        if threads < 2 {
            burst(false);
            return;
        }
        let (threaded, start) = (self.pace.next_is_threaded(), Instant::now());
        let rows = self.run(threads, threaded, burst);
        self.pace.record(threaded, start.elapsed().as_secs_f64() / rows as f64);
    }

    /// Runs other work in the way that has suited the steps.
    pub fn follow(&mut self, threads: usize, work: impl FnOnce(bool) + Send) {
        self.run(threads, threads > 1 && self.pace.threads_help(), work);
    }

    fn run<T: Send>(
        &mut self,
        threads: usize,
        threaded: bool,
        work: impl FnOnce(bool) -> T + Send,
    ) -> T {
        if threaded && self.pool.as_ref().is_none_or(|pool| pool.current_num_threads() != threads) {
            self.pool = ThreadPoolBuilder::new().num_threads(threads).build().ok();
        }
        match &self.pool {
            Some(pool) if threaded => pool.install(|| work(true)),
            _ => work(false),
        }
    }
}

/// The recent seconds per row, alone and with threads.
#[derive(Default)]
struct Pace {
    bursts: u64,
    alone: f64,
    threaded: f64,
}

impl Pace {
    fn threads_help(&self) -> bool {
        self.threaded * LEAST_SPEEDUP <= self.alone
    }

    /// Whether this burst tries the slower way again: often at first, then at regular intervals.
    fn is_trial(&self) -> bool {
        self.bursts.is_power_of_two() || self.bursts.is_multiple_of(TRIAL_INTERVAL)
    }

    fn next_is_threaded(&self) -> bool {
        self.bursts == 0 || (self.bursts > 1 && self.threads_help() != self.is_trial())
    }

    fn record(&mut self, threaded: bool, seconds: f64) {
        let weight = if self.is_trial() { 1.0 } else { 0.25 };
        let estimate = if threaded { &mut self.threaded } else { &mut self.alone };
        *estimate += weight * (seconds - *estimate);
        self.bursts += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_are_dropped_while_they_hinder_and_taken_up_again() {
        let mut pace = Pace::default();
        let mut threaded_bursts = |seconds_with_threads: f64| {
            let burst = |_: &usize| {
                let threaded = pace.next_is_threaded();
                pace.record(threaded, if threaded { seconds_with_threads } else { 1.0 });
                threaded
            };
            (0..300).filter(burst).count()
        };
        assert!(threaded_bursts(0.6) > 280);
        assert!(threaded_bursts(3.0) < 20);
        assert!(threaded_bursts(0.6) > 250);
    }
}
