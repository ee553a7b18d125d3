//! Holds the examples and `docs/settings.md` to the real keys and defaults.

use std::fs;

use firstfault_config::Settings;

use crate::parse;

const MANUAL: &str = include_str!("../../../docs/settings.md");
/// Settings in it are commented out as `#key: value`. Its prose has a space after the `#`.
const EVERY_KEY: &str = include_str!("../../config.yaml");

/// The key and the default in each row of the manual's tables.
fn documented() -> impl Iterator<Item = (&'static str, &'static str)> {
    MANUAL.lines().filter_map(|row| {
        let (key, rest) = row.strip_prefix("| `")?.split_once("` | ")?;
        Some((key, rest.split_once(" |")?.0))
    })
}

/// A file that sets one key.
fn setting(key: &str, value: &str) -> String {
    let steps = key.split('.').enumerate().map(|(depth, step)| format!("\n{}{step}: ", " ".repeat(depth)));
    steps.collect::<String>() + value
}

#[test]
fn every_example_loads() {
    let folder = fs::read_dir(env!("CARGO_MANIFEST_DIR")).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> =
        folder.filter(|path| path.extension().is_some_and(|ending| ending == "yaml")).collect();
    assert!(examples.len() > 1);
    for example in examples {
        Settings::read(&example).unwrap();
    }
}

#[test]
fn the_installed_file_changes_nothing_and_shows_every_key_in_a_form_that_loads() {
    assert_eq!(format!("{:?}", parse(EVERY_KEY).unwrap()), format!("{:?}", Settings::default()));
    let uncomment = |line: &str| match line.trim_start().strip_prefix('#') {
        Some(rest) if !rest.is_empty() && (!rest.starts_with(' ') || rest.starts_with("  ")) => {
            line.replacen('#', "", 1)
        }
        _ => line.to_owned(),
    };
    let lines: Vec<_> = EVERY_KEY.lines().map(uncomment).collect();
    parse(&lines.join("\n")).unwrap();
    for key in Settings::keys() {
        let name = format!("{}:", key.rsplit('.').next().unwrap());
        assert!(lines.iter().any(|line| line.trim_start().starts_with(&name)), "config.yaml lacks {key}");
    }
}

#[test]
fn the_manual_has_a_row_for_every_key() {
    for key in Settings::keys() {
        assert!(documented().any(|(row, _)| row == key), "docs/settings.md lacks {key}");
    }
}

#[test]
fn every_row_of_the_manual_is_a_real_key_with_its_real_default() {
    for (key, default) in documented() {
        let value = if default == "unset" { "null" } else { default.trim_matches('`') };
        let settings = parse(&setting(key, value)).unwrap();
        assert_eq!(format!("{settings:?}"), format!("{:?}", Settings::default()), "{key}");
    }
}
