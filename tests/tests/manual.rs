//! What can be checked of every page without running it: links, settings, and the syntax of commands.
//!
//! `cluster/manual.rs` runs the commands for users, and `deploy/checks/manual.sh` those for admins.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use clap::error::ErrorKind;
use firstfault_config::Settings;
use firstfault_tests::{Page, repository, stdout_of};
use regex::Regex;

#[track_caller]
fn assert_none(problems: Vec<String>) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
}

/// GitHub's name for a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|&letter| letter.is_alphanumeric() || " -_".contains(letter));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let own = Path::new(&page.path);
            let target = if file.is_empty() { own.to_owned() } else { own.with_file_name(file) };
            let has_heading =
                || Page::read(target.to_str().unwrap()).headings.iter().any(|text| anchor(text) == heading);
            if !(repository().join(&target).exists() && (heading.is_empty() || has_heading())) {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_none(broken);
}

#[test]
fn every_example_of_settings_loads() {
    for page in Page::all() {
        for block in page.blocks.iter().filter(|block| block.language == "yaml") {
            Settings::parse(&block.text, Path::new(&page.path)).unwrap();
        }
    }
}

/// Why the programs' own parsers refuse the calls in some shell code. The text may leave arguments out.
fn refusals(code: &str, is_in_text: bool) -> Vec<String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(?:^|[ ('"])(firstfault(?:-agent|-collector)? (?:"[^"\n]*"|[^"'|;&<>)#\n])+)"#)
            .unwrap()
    });
    let refusal = |call: &str| {
        let words = shlex::split(call).unwrap();
        let parser = match &*words[0] {
            "firstfault" => firstfault::command(),
            "firstfault-agent" => firstfault_agent::command(),
            _ => firstfault_collector::command(),
        };
        let error = parser.try_get_matches_from(words).err()?;
        let is_short = is_in_text && error.kind() == ErrorKind::MissingRequiredArgument;
        (error.use_stderr() && !is_short).then(|| format!("`{call}`: {}", error.kind()))
    };
    CALL.captures_iter(code).filter_map(|call| refusal(&call[1])).collect()
}

#[test]
fn the_programs_take_every_command_that_is_shown() {
    let mut refused = Vec::new();
    for page in Page::all() {
        let code = page.blocks.iter().filter(|block| ["sh", "bash", "groovy"].contains(&&*block.language));
        let in_blocks = code.flat_map(|block| refusals(&block.text, false));
        let in_text = page.spans.iter().flat_map(|span| refusals(span, true));
        refused.extend(in_blocks.chain(in_text).map(|why| format!("{}: {why}", page.path)));
    }
    assert_none(refused);
}

#[test]
fn a_flag_that_has_gone_is_noticed_wherever_the_command_stands() {
    for code in [
        "firstfault --gone srun a",
        "x=$(firstfault show --gone \"$job\" | jq)",
        "ssh n1 'firstfault-agent --gone'",
    ] {
        assert_eq!(refusals(code, true).len(), 1, "{code}");
    }
}

#[test]
fn every_shell_block_is_run_by_a_test_or_says_why_not() {
    let run = ["README.md", "docs/user-guide.md", "docs/admin-guide.md", "docs/api.md"];
    // These give the commands that measured their figures.
    let measured = ["docs/benchmarks.md", "docs/scoreboard.md"];
    for page in Page::all() {
        let is_covered = run.contains(&&*page.path) || measured.contains(&&*page.path);
        assert!(is_covered || page.commands().is_empty(), "no test runs the commands of {}", page.path);
        for block in page.blocks.iter().filter(|block| block.language == "sh" || block.language == "bash") {
            stdout_of(Command::new("bash").args(["-n", "-c", &block.text]));
        }
    }
}
