//! After a SIGKILL at any moment the results are whole, and the same command runs only what is missing.

use std::collections::BTreeSet;
use std::time::Instant;

use rustix::process::Signal;
use spinflip::numerics::random::{Stream, uniform};

use crate::disturbance::{Files, RUN, undisturbed, with_notes};
use crate::harness::{Output, Project, SMALL};
use crate::running::Running;

/// The files of the results folder itself, without any half-built folder beside it.
fn visible(project: &Project) -> Files {
    let mut files =
        if project.path("results").exists() { project.files("results") } else { Files::new() };
    files.retain(|name, _| name.starts_with("spec/"));
    files
}

/// The results of the small spec with another seed, and those that are to replace them.
fn old_and_new() -> [Files; 2] {
    [&SMALL.replace("seed = 3", "seed = 4"), SMALL].map(undisturbed).map(with_notes)
}

/// Checks the run after a kill, and gives the number of stages that were left for it.
fn resume(project: &Project, killed: &Output, expected: &Files) -> usize {
    let again = project.recovers(expected);
    let repeated: Vec<_> =
        again.ran().into_iter().filter(|label| killed.ran().contains(label)).collect();
    assert_eq!(repeated, [""; 0]);
    assert!(!again.stderr.contains("damaged"), "{}", again.stderr);
    again.ran().len()
}

#[test]
fn a_hundred_kills_at_random_moments() {
    let (project, began) = (Project::with(SMALL), Instant::now());
    let first = undisturbed(SMALL);
    let (mut span, [old, new]) = (began.elapsed(), old_and_new());
    let (mut generator, mut kills, mut left) =
        (Stream::new(1, 0, "kill").row(0), 0, BTreeSet::new());
    while kills < 100 {
        let (before, after) = if kills % 2 == 0 { (&Files::new(), &first) } else { (&old, &new) };
        project.remove(".spinflip");
        project.restore("results", before);
        let run = Running::start(project.command(&RUN));
        std::thread::sleep(span.mul_f64(uniform(&mut generator)));
        run.signal(Signal::KILL);
        let killed = run.finish();
        // The span follows the machine's load, so that about one run in five outlasts its kill.
        span = span.mul_f64(if killed.code.is_none() { 1.05 } else { 0.8 });
        if killed.code.is_none() {
            kills += 1;
            assert!([before, after].contains(&&visible(&project)), "kill {kills} left a mixture");
            left.insert(resume(&project, &killed, after));
        }
    }
    assert!(left.len() >= 4, "the kills fell in too few stages: {left:?}");
}

/// Random moments seldom hit the microseconds in which folders are swapped.
#[test]
#[ignore = "needs strace"]
fn a_kill_before_each_step_of_replacing_the_results() {
    let (project, [old, new]) = (Project::with(SMALL), old_and_new());
    project.run(&[]);
    let steps = ["?mkdir,mkdirat", "linkat", "?rename,?renameat", "?unlink,unlinkat", "?rmdir"];
    let without_links = ["linkat:error=EOPNOTSUPP", "renameat2:error=EINVAL"];
    let mut kills = 0;
    for file_system in [&[][..], &without_links] {
        for calls in steps.iter().filter(|calls| file_system.is_empty() || **calls != "linkat") {
            for nth in 1.. {
                project.restore("results", &old);
                let kill = format!("{calls}:signal=KILL:when={nth}");
                let killed = project.run_with_faults(&[file_system, &[&kill]].concat());
                if killed.code.is_some() {
                    killed.success();
                    break;
                }
                kills += 1;
                // Without links and exchanges the user's file, or the folder, is briefly out of sight.
                let is_whole = [&old, &new].contains(&&visible(&project));
                assert!(is_whole || !file_system.is_empty(), "{kill} left a mixture");
                assert_eq!(resume(&project, &killed, &new), 0, "{kill}");
            }
        }
    }
    assert!(kills > 40, "{kills}");
}
