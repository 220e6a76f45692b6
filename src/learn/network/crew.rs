//! Spreads one training over threads.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The fewest multiply-adds that repay handing some of them to another thread.
const WORTH_SHARING: usize = 1 << 20;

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
}

impl Crew {
    /// Runs a burst of steps, telling it whether to [`share`] its work.
    pub fn run<T: Send>(&mut self, threads: usize, burst: impl FnOnce(bool) -> T + Send) -> T {
        if threads < 2 {
            return burst(false);
        }
        if self.pool.as_ref().is_none_or(|pool| pool.current_num_threads() != threads) {
            self.pool = ThreadPoolBuilder::new().num_threads(threads).build().ok();
        }
        let Some(pool) = &self.pool else { return burst(false) };
        pool.install(|| burst(true))
    }
}
