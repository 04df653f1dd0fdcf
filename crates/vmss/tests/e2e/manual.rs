//! Holds the manual and `--help` to the real command line.

use std::fs;

use clap::error::ErrorKind;

use crate::harness::{Workspace, peers};

/// The `vmss` commands in a text's shell blocks and `inline code`.
fn commands(markdown: &str) -> Vec<String> {
    let mut snippets = Vec::new();
    for (index, part) in markdown.split("```").enumerate() {
        if index % 2 == 0 {
            // A command named alone in a sentence needs no arguments.
            let inline = part.split('`').skip(1).step_by(2);
            snippets.extend(inline.map(|code| code.replace('\n', " ") + " --help"));
        } else if part.starts_with("sh\n") || part.starts_with("console\n") {
            snippets
                .extend(part.replace("\\\n", " ").lines().map(|l| l.trim_start().trim_start_matches("$ ").to_owned()));
        }
    }
    snippets.retain(|line| line.split(' ').nth(1).is_some_and(|word| word.chars().all(|c| c.is_lowercase())));
    snippets.retain(|line| line.starts_with("vmss "));
    snippets
}

fn parse(line: &str) -> Result<(), clap::Error> {
    let shell = |word: &&str| ["#", ">", "|", "&", "&&"].contains(word);
    let words = line.split_whitespace().take_while(|word| !shell(word));
    let words = words.filter(|word| !word.contains(['[', ']', '…'])).map(|word| match word {
        "ID" => "5ca1ab1e-0000-4000-8000-00000000beef",
        "N" => "1",
        other => other,
    });
    match vmss::command().try_get_matches_from(words) {
        Err(error) if error.kind() != ErrorKind::DisplayHelp => Err(error),
        _ => Ok(()),
    }
}

#[test]
fn every_command_in_the_manual_parses() {
    let docs = ["docs", "docs/rollouts"].into_iter().flat_map(|it| fs::read_dir(peers::repository().join(it)).unwrap());
    let pages = docs.map(|entry| entry.unwrap().path()).chain([peers::repository().join("README.md")]);
    let mut checked = 0;
    for page in pages.filter(|page| page.is_file() && page.extension().is_some_and(|e| e == "md")) {
        for line in commands(&fs::read_to_string(&page).unwrap()) {
            parse(&line).unwrap_or_else(|error| panic!("{}: {line}\n{error}", page.display()));
            checked += 1;
        }
    }
    assert!(checked > 30, "only {checked} commands were found");
    assert!(parse(&commands("Run `vmss adopt --force`.")[0]).is_err());
}

#[test]
fn every_command_has_examples_that_parse_and_its_options_in_the_manual() {
    let manual = fs::read_to_string(peers::repository().join("docs/commands.md")).unwrap();
    let root = vmss::command();
    for command in root.get_subcommands() {
        let name = command.get_name();
        let section = manual.split("\n## ").find(|s| s.starts_with(&format!("vmss {name}\n")));
        let section = section.unwrap_or_else(|| panic!("docs/commands.md lacks `vmss {name}`"));
        for option in command
            .get_arguments()
            .filter(|argument| !argument.is_hide_set())
            .filter_map(|argument| argument.get_long())
        {
            assert!(section.contains(&format!("`--{option}")), "docs/commands.md lacks {name} --{option}");
        }
    }
    for command in root.get_subcommands().chain([&root]) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  vmss ")).collect();
        assert!(!examples.is_empty(), "{} has no example", command.get_name());
        for example in examples {
            let words = example.trim().split("  ").next().unwrap();
            parse(words).unwrap_or_else(|error| panic!("{example}\n{error}"));
        }
    }
}

#[test]
fn version_and_completions_print() {
    let workspace = Workspace::new();
    workspace.vmss(&["--version"]).ok().says(env!("CARGO_PKG_VERSION"));
    workspace.vmss(&["completions", "Bash"]).ok().says("--skip-state-check");
}
