//! The commands and flags that the manual and `--help` name, against those that the program has.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use crate::assert_none;
use crate::page::Page;

/// The prose of these pages names the flags of other programs.
const ABOUT_OTHER_PROGRAMS: [&str; 3] =
    ["ARCHITECTURE.md", "docs/performance.md", "docs/verification.md"];
const CARGOS_FLAGS: [&str; 3] = ["--features", "--no-default-features", "--release"];

/// What `--help` says of each command, by its words, such as `braidstream tree add`.
static HELP: LazyLock<BTreeMap<String, Help>> = LazyLock::new(|| {
    let (mut all, mut waiting) = (BTreeMap::new(), vec!["braidstream".to_owned()]);
    while let Some(command) = waiting.pop() {
        let help = Help::of(&command);
        waiting.extend(help.subcommands.iter().map(|word| format!("{command} {word}")));
        all.insert(command, help);
    }
    all
});

struct Help {
    subcommands: Vec<String>,
    flags: Vec<String>,
    /// All that follows the heading `Example:` or `Examples:`.
    examples: String,
}

fn all(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

impl Help {
    fn of(command: &str) -> Self {
        let mut program = Command::new(env!("CARGO_BIN_EXE_braidstream"));
        let output = program.env_clear().args(command.split(' ').skip(1)).arg("--help").output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        let (text, examples) = text.split_once("\nExample").unwrap_or((&text, ""));
        let listed = all(r"\nCommands:\n((?:.+\n)+)", text).concat();
        let mut subcommands = all(r"(?m)^  ([a-z-]+)", &listed);
        subcommands.retain(|word| word != "help");
        Self {
            subcommands,
            flags: all(r"(?m)^  (?:-[a-zA-Z],|   ) (--[a-z0-9-]+)", text),
            examples: examples.split_once(":\n").unwrap_or_default().1.to_owned(),
        }
    }
}

/// The first word of a call that the program would not know.
fn unknown_word(call: &str) -> Option<&str> {
    let mut command = "braidstream".to_owned();
    for word in call.split_whitespace().skip(1) {
        let help = &HELP[&command];
        if word.starts_with("--") {
            if !help.flags.iter().any(|flag| word.split('=').next() == Some(flag)) {
                return Some(word);
            }
        } else if help.subcommands.iter().any(|it| it == word) {
            command = format!("{command} {word}");
        } else if !help.subcommands.is_empty() {
            return Some(word);
        }
    }
    None
}

fn check_calls(place: &str, script: &str) -> Vec<String> {
    // An array of flags is one that `tail` shares with another command.
    let script = script.replace("\\\n", " ").replace("=(--", " braidstream tail --");
    let calls = all(r"(?m)(?:^|[ (])(braidstream (?:'[^'\n]*'|[^|;&#)\n])*)", &script);
    let fault = |call: &String| Some(format!("{place}: no {} in: {call}", unknown_word(call)?));
    calls.iter().filter_map(fault).collect()
}

#[test]
fn every_help_ends_with_an_example_of_its_command() {
    assert!(HELP.contains_key("braidstream tree add"));
    let mut faults = Vec::new();
    for (command, Help { examples, .. }) in HELP.iter() {
        let is_last = examples.lines().all(|line| line.starts_with("  "));
        if !(is_last && examples.contains(command)) {
            faults.push(format!("{command} --help does not end with an example"));
        }
        faults.extend(check_calls(&format!("{command} --help"), examples));
    }
    assert_none(faults);
}

#[test]
fn the_manuals_commands_use_flags_that_exist() {
    let mut faults = Vec::new();
    for page in Page::all() {
        let scripts = page.blocks.iter().filter(|block| block.mark == "sh");
        let inline = all("`(braidstream [^`]+)`", &page.prose);
        for script in scripts.map(|block| &block.text).chain(&inline) {
            faults.extend(check_calls(&page.name, script));
        }
    }
    assert_none(faults);
}

#[test]
fn the_flags_and_variables_that_the_manual_names_exist() {
    let exists = |flag: &String| HELP.values().any(|help| help.flags.contains(flag));
    let mut faults = Vec::new();
    for page in Page::all().iter().filter(|page| !ABOUT_OTHER_PROGRAMS.contains(&&*page.name)) {
        let texts = page.blocks.iter().map(|block| block.text.as_str()).chain([&*page.prose]);
        let variables = all("BRAIDSTREAM_([A-Z_]+)", &String::from_iter(texts));
        let variables = variables.iter().filter(|name| !name.starts_with("TEST_"));
        let mut flags = all("`(--[a-z0-9-]+)", &page.prose);
        flags.extend(variables.map(|name| format!("--{}", name.to_lowercase().replace('_', "-"))));
        flags.retain(|flag| !exists(flag) && !CARGOS_FLAGS.contains(&flag.as_str()));
        faults.extend(flags.iter().map(|flag| format!("{}: no command has {flag}", page.name)));
    }
    assert_none(faults);
}
