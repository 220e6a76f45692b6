//! The manual's specs, commands and links.

use std::path::{Path, PathBuf};

use crate::harness::{Output, Project, repository};

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.chain([repository("README.md").into()])
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

/// The language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// A project with a copy of the shipped specs.
fn with_specs() -> Project {
    let (project, specs) = (Project::new(), repository("specs"));
    for file in walkdir::WalkDir::new(&specs).into_iter().map(Result::unwrap) {
        if file.file_type().is_file() {
            let name = Path::new("specs").join(file.path().strip_prefix(&specs).unwrap());
            project.write(name.to_str().unwrap(), std::fs::read(file.path()).unwrap());
        }
    }
    project
}

/// Runs a script in which `spinflip` is the binary under test.
fn shell(project: &Project, script: &str) -> Output {
    let script = format!("spinflip() {{ \"$BINARY\" \"$@\"; }}\n{script}");
    let mut command = project.command_of("sh".as_ref(), &["-ec", &script]);
    Output::of(command.env("BINARY", env!("CARGO_BIN_EXE_spinflip")))
}

#[test]
fn every_whole_spec_is_valid() {
    let (project, mut checked) = (with_specs(), 0);
    for (path, page) in pages() {
        for (_, spec) in blocks(&page).filter(|(language, text)| {
            *language == "toml" && (text.starts_with("version =") || text.starts_with("extends ="))
        }) {
            project.write("specs/example.toml", spec);
            let output = project.call(&["check", "specs/example.toml"]);
            assert_eq!(output.code, Some(0), "{}: {}", path.display(), output.stderr);
            checked += 1;
        }
    }
    assert!(checked > 2);
}

/// Most of these take minutes or the reader's own files, so only their arguments are tried.
#[test]
fn every_command_has_valid_arguments() {
    let (project, mut checked) = (with_specs(), 0);
    for (path, page) in pages() {
        for (_, script) in blocks(&page).filter(|(language, _)| *language == "sh") {
            for line in
                script.replace("\\\n", " ").lines().filter(|line| line.starts_with("spinflip "))
            {
                let call = [" #", " >", " |", " &"]
                    .iter()
                    .fold(line, |call, end| call.split(end).next().unwrap());
                let output = shell(&project, &format!("{call} --help"));
                assert_eq!(output.code, Some(0), "{}: {line}\n{}", path.display(), output.stderr);
                for spec in call
                    .split(' ')
                    .filter(|word| word.starts_with("specs/") && word.ends_with(".toml"))
                {
                    assert!(
                        spec.contains('$') || project.path(spec).exists(),
                        "{}: {line}",
                        path.display()
                    );
                }
                checked += 1;
            }
        }
    }
    assert!(checked > 20);
}

#[test]
fn every_link_leads_to_a_file() {
    for (path, page) in pages() {
        let prose: String = page.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).map(|rest| rest.split([')', '#']).next().unwrap()) {
            let is_sound = link.starts_with("http") || path.parent().unwrap().join(link).exists();
            assert!(is_sound, "{}: {link}", path.display());
        }
    }
}

/// A `toml` block that opens with `# NAME` is saved, an `sh` block is run, and a `text` block is a part of its output.
#[test]
#[ignore = "trains for some seconds"]
fn the_tutorial_runs_and_prints_what_it_shows() {
    let (project, mut printed) = (Project::new(), String::new());
    for (language, text) in
        blocks(&std::fs::read_to_string(repository("docs/tutorial.md")).unwrap())
    {
        match language {
            "toml" => project.write(text.lines().next().unwrap().strip_prefix("# ").unwrap(), text),
            "sh" => printed = shell(&project, text).success().stdout,
            _ => assert!(printed.contains(text), "the tutorial shows\n{text}\nand not\n{printed}"),
        }
    }
    assert!(!printed.is_empty());
}

#[test]
#[ignore = "trains for a quarter of a minute"]
fn the_readmes_spec_gives_its_scores_and_its_figure() {
    let readme = std::fs::read_to_string(repository("README.md")).unwrap();
    let block = |wanted| blocks(&readme).find(|(language, _)| *language == wanted).unwrap().1;
    let project = Project::with(block("toml"));
    assert!(project.call(&["run", "spec.toml"]).success().stdout.contains(block("text")));
    let shown = std::fs::read_to_string(repository("docs/figures/quickstart-corner.svg")).unwrap();
    assert!(project.read("results/spec/figures/corner-holdout-main.svg") == shown);
}
