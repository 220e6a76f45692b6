//! Keeps a cache within its budget.

use std::collections::HashMap;
use std::time::SystemTime;

use super::{Area, Cache, Record};
use crate::engine::{Hash, Result};

/// Eviction frees this share of the budget, so that it is not needed again at once.
const HEADROOM: f64 = 0.2;
/// How often a process measures the cache while it stores a whole budget, since others store too.
const MEASUREMENTS: u64 = 16;

impl Cache {
    /// Evicts objects if `incoming` more bytes would come near the budget.
    pub(super) fn make_room(&self, incoming: u64) -> Result<()> {
        let mut allowance = self.allowance.lock().expect("no holder panics");
        if let Some(left) = allowance.and_then(|left| left.checked_sub(incoming)) {
            *allowance = Some(left);
            return Ok(());
        }
        self.create().map_err(|error| self.unwritable(&error))?;
        let step = self.budget / MEASUREMENTS;
        if self.size() + incoming + step > self.budget {
            let keep = ((self.budget as f64 * (1.0 - HEADROOM)) as u64).saturating_sub(incoming);
            // One large output must not drive out all the small ones; `trim` weighs it against them.
            self.evict(keep.max(self.budget / 2));
        }
        *allowance = Some(step);
        Ok(())
    }

    /// Brings the cache within its budget, if this process has written to it.
    pub fn trim(&self) {
        if self.allowance.lock().expect("no holder panics").is_some() && self.size() > self.budget {
            self.evict(self.budget);
        }
    }

    fn size(&self) -> u64 {
        self.usage().values().map(|usage| usage.bytes).sum()
    }

    /// Removes what is large, old and cheap to recompute, until `keep` bytes remain.
    fn evict(&self, keep: u64) {
        for file in self.files(Area::Partial).iter().filter(|file| file.is_abandoned()) {
            let _ = std::fs::remove_file(&file.path);
        }
        let mut costs: HashMap<Hash, f64> = HashMap::new();
        for key in self.names(Area::Records) {
            if let Ok(Some(record)) = self.read_sealed::<Record>(Area::Records, key) {
                costs.extend(record.outputs.into_values().map(|hash| (hash, record.seconds)));
            }
        }
        let now = SystemTime::now();
        let mut objects = self.files(Area::Objects);
        objects.sort_by_cached_key(|file| {
            let age = now.duration_since(file.modified).unwrap_or_default().as_secs_f64();
            // An object without a record is one that a running stage is about to record.
            let cost = file.name.and_then(|hash| costs.get(&hash)).unwrap_or(&1.0);
            std::cmp::Reverse((file.bytes as f64 * (age + 60.0) / (cost + 0.01)) as u64)
        });
        let mut size = self.size();
        for file in objects {
            // A file that another process has just evicted is gone all the same.
            if size > keep && (std::fs::remove_file(&file.path).is_ok() || !file.path.exists()) {
                size = size.saturating_sub(file.bytes);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn large_old_and_cheap_objects_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path().into(), 1 << 20);
        let add = |fill: u8, bytes: usize, days: u64, seconds: f64| {
            let hash = cache.store(&vec![fill; bytes]).unwrap();
            let record =
                Record { outputs: [(String::new(), hash)].into(), blocks: Vec::new(), seconds };
            cache.write_sealed(Area::Records, hash, &record).unwrap();
            let path = cache.path(Area::Objects, hash);
            std::fs::File::open(&path)
                .unwrap()
                .set_modified(SystemTime::now() - Duration::from_secs(days * 86_400))
                .unwrap();
            path
        };
        let doomed = add(0, 100_000, 9, 1.0);
        let kept = [add(1, 10_000, 9, 1.0), add(2, 100_000, 1, 1.0), add(3, 100_000, 9, 50.0)];
        cache.evict(250_000);
        assert!(!doomed.exists());
        assert!(kept.iter().all(|path| path.exists()));
    }
}
