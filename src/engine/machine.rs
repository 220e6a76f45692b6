//! What this machine has room for.

use std::path::Path;
use std::time::{Duration, SystemTime};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use sysinfo::System;

/// The memory that new work can take, in bytes, within any control group's limit.
pub fn available_memory() -> u64 {
    let Ok(mut system) = System::new() else { return u64::MAX };
    system.refresh_memory();
    let allowed = system
        .cgroup_limits()
        .map_or(u64::MAX, |group| group.total_memory.saturating_sub(group.rss));
    // Slurm's limit sits on a nested control group, but it is also announced, in MiB.
    let announced = |name| std::env::var(name).ok()?.parse::<u64>().ok().filter(|&size| size > 0);
    let job = announced("SLURM_MEM_PER_NODE")
        .or_else(|| announced("SLURM_MEM_PER_CPU")?.checked_mul(announced("SLURM_CPUS_ON_NODE")?));
    system
        .available_memory()
        .min(allowed)
        .min(job.map_or(u64::MAX, |size| size.saturating_mul(1 << 20)))
}

/// The free space on the disk that holds, or will hold, `path`.
pub fn free_disk(path: &Path) -> Option<u64> {
    let disk = std::path::absolute(path)
        .ok()?
        .ancestors()
        .find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Names this process among all that share a file system.
pub fn process_name() -> String {
    format!("{}-{}", host(), std::process::id())
}

fn host() -> String {
    super::Hash::of(rustix::system::uname().nodename().to_bytes()).short()
}

/// Whether a file begins with a [`process_name`] and, last written to then, has lost its writer.
pub fn is_abandoned(name: &str, written: SystemTime) -> bool {
    const LONGEST_WRITE: Duration = Duration::from_secs(24 * 3600);
    let Some((writers_host, process)) = writer(name) else { return false };
    // Whether a process on another host is over cannot be asked.
    let has_ended = writers_host == host() && test_kill_process(process) == Err(Errno::SRCH);
    has_ended || written.elapsed().is_ok_and(|age| age > LONGEST_WRITE)
}

fn writer(name: &str) -> Option<(&str, Pid)> {
    let mut parts = name.split('-');
    let is_host = |part: &&str| {
        part.len() == host().len() && part.bytes().all(|digit| digit.is_ascii_hexdigit())
    };
    Some((parts.next().filter(is_host)?, Pid::from_raw(parts.next()?.parse().ok()?)?))
}
