//! A disk that is full, read-only or without links gives a clear error or works, and loses nothing.

use std::os::unix::process::CommandExt;

use crate::disturbance::{RUN, undisturbed, with_notes};
use crate::harness::{Output, Project, SMALL, assert_same_files};

const BINARY: &str = env!("CARGO_BIN_EXE_spinflip");

fn edited() -> String {
    SMALL.replace("epochs = 8", "epochs = 9")
}

/// Runs a script in which `$0` is the binary.
fn shell(project: &Project, script: &str) -> Output {
    Output::of(&mut project.command_of("sh".as_ref(), &["-c", script, BINARY]))
}

#[test]
fn a_write_that_is_cut_short() {
    let project = Project::with(SMALL);
    project.run(&[]);
    let (before, expected) = (project.files("results"), undisturbed(&edited()));
    let run_with_small_files =
        || shell(&project, "trap '' XFSZ; ulimit -f 32; \"$0\" run spec.toml");
    project.write("spec.toml", edited());
    let cut = run_with_small_files().exits(1).says(&["cannot write to the cache .spinflip"]);
    assert!(cut.ran().contains(&"train/main"), "{}", cut.stderr);
    assert_same_files(&project.files("results"), &before);
    assert_eq!(project.cached("partial"), [""; 0]);
    assert_eq!(project.recovers(&expected).ran(), ["report"]);

    project.write("spec.toml", SMALL);
    run_with_small_files().exits(1).says(&["cannot write results to results/spec"]);
    assert_same_files(&project.files("results"), &expected);
    assert_eq!(project.recovers(&before).ran(), [""; 0]);
}

/// A small disk runs out of bytes, which can be seen before a run, and then of files, which cannot.
#[test]
#[ignore = "needs unshare, and the right to make user namespaces"]
fn a_full_disk() {
    let project = Project::with(SMALL);
    project.write("edited.toml", edited());
    let script = r#"
        mkdir disk && mount -t tmpfs -o size=16m,nr_inodes=300 tmpfs disk && cd disk || exit 9
        cp ../spec.toml . && "$0" run spec.toml && cp ../edited.toml spec.toml || exit 9
        attempt() { log=../$1; shift; "$0" "$@" 2> $log; echo $? >> $log; }
        cat /dev/zero > filler
        attempt refused run spec.toml
        attempt simulated simulate spec.toml --out rows
        attempt unpublished run spec.toml --cache ../roomy
        rm filler; mkdir filler; (cd filler; touch $(seq 300)); rm filler/1 filler/2
        attempt uncached run spec.toml
        cp -r results ../kept
        rm -r filler
        "$0" run spec.toml 2> ../resumed && cp -r results ..
    "#;
    let arguments = ["--map-root-user", "--mount", "sh", "-c", script, BINARY];
    Output::of(&mut project.command_of("unshare".as_ref(), &arguments)).success();
    let endings = [
        ("refused", "its disk has 0 B free"),
        ("simulated", "has 0 B free"),
        ("unpublished", "cannot write results to results/spec: No space left on device"),
        ("uncached", "cannot write to the cache .spinflip: No space left on device"),
    ];
    for (log, cause) in endings {
        let said = project.read(log);
        assert!(said.contains(cause) && said.ends_with("\n1\n"), "{said}");
    }
    assert_same_files(&project.files("kept"), &undisturbed(SMALL));
    assert_same_files(&project.files("results"), &undisturbed(&edited()));
    assert!(!project.read("resumed").contains("ran signal"), "{}", project.read("resumed"));
}

#[test]
fn a_read_only_cache_gives_what_it_has_and_names_itself_for_the_rest() {
    let project = Project::with(SMALL);
    project.run(&[]);
    let (expected, cache) = (project.files("results"), project.files(".spinflip"));
    project.remove("results");
    shell(&project, "cp \"$0\" spinflip && chmod -R a+rwX . && chmod -R a-w .spinflip").success();
    let call = |arguments: &[&str]| {
        let mut command = project.command_of(&project.path("spinflip"), arguments);
        // Permissions do not bind root.
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        Output::of(&mut command)
    };
    let calls = [
        call(&RUN),
        call(&[&RUN[..], &["--set", "seed=4"]].concat()),
        call(&["cache", "clean", "--all"]),
    ];
    shell(&project, "chmod -R u+w .spinflip").success();
    let [cached, new, clean] = calls;
    assert_eq!(cached.success().ran(), [""; 0]);
    new.exits(1).says(&["cannot write to the cache .spinflip: Permission denied", "--cache"]);
    clean.exits(1).says(&["cannot remove .spinflip/"]);
    assert_same_files(&project.files("results"), &expected);
    assert_same_files(&project.files(".spinflip"), &cache);
}

#[test]
#[ignore = "needs strace"]
fn a_file_system_without_locks_links_or_exchanges() {
    let (project, faults) =
        (Project::with(SMALL), ["flock,?link,linkat:error=EOPNOTSUPP", "renameat2:error=EINVAL"]);
    project.run_with_faults(&faults).success();
    assert_same_files(&project.files("results"), &undisturbed(SMALL));
    project.restore("results", &with_notes(project.files("results")));
    project.write("spec.toml", edited());
    project.run_with_faults(&faults).success();
    assert_same_files(&project.files("results"), &with_notes(undisturbed(&edited())));
}
