//! Keeps recently used values in memory, by content hash.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use super::Hash;

/// A bounded map that forgets its oldest entry first.
pub(super) struct Recent<T> {
    budget: usize,
    held: Mutex<Held<T>>,
}

struct Held<T> {
    values: HashMap<Hash, Arc<T>>,
    order: VecDeque<(Hash, usize)>,
    bytes: usize,
}

impl<T> Recent<T> {
    pub fn new(budget: usize) -> Self {
        Self {
            budget,
            held: Mutex::new(Held { values: HashMap::new(), order: VecDeque::new(), bytes: 0 }),
        }
    }

    pub fn get(&self, hash: Hash) -> Option<Arc<T>> {
        self.held.lock().expect("no holder panics").values.get(&hash).cloned()
    }

    pub fn insert(&self, hash: Hash, value: T, bytes: usize) -> Arc<T> {
        let value = Arc::new(value);
        let mut held = self.held.lock().expect("no holder panics");
        if bytes <= self.budget && held.values.insert(hash, Arc::clone(&value)).is_none() {
            held.order.push_back((hash, bytes));
            held.bytes += bytes;
            while held.bytes > self.budget {
                let (oldest, size) = held.order.pop_front().expect("what is counted is listed");
                held.values.remove(&oldest);
                held.bytes -= size;
            }
        }
        value
    }
}
