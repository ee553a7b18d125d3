//! The source stays readable: no line is very long, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use firstfault_tests::repository;
use regex::Regex;

/// The text of every Rust file in a folder, by its path in the checkout.
fn read_sources(folder: &Path, sources: &mut BTreeMap<String, String>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && name != "target" && !name.starts_with('.') {
            read_sources(&path, sources);
        } else if name.ends_with(".rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            sources.insert(path.strip_prefix(repository()).unwrap().display().to_string(), text);
        }
    }
}

fn sources() -> BTreeMap<String, String> {
    let mut sources = BTreeMap::new();
    read_sources(repository(), &mut sources);
    sources
}

#[test]
fn no_line_is_over_200_columns() {
    let mut long = Vec::new();
    for (file, text) in sources() {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| line.chars().count() > 200);
        long.extend(lines.map(|(number, _)| format!("{file}:{number}")));
    }
    assert!(long.is_empty(), "these lines are too long:\n{}", long.join("\n"));
}

/// The paths in some code, with `a::{b, c::d}` spelt out as `a::b` and `a::c::d`.
fn paths(code: &str) -> Vec<String> {
    static INNERMOST: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([a-z0-9_:]+::)\{([^{}]*)\}").unwrap());
    let spell_out = |group: &regex::Captures| {
        group[2].split(',').map(|item| format!("{}{} ", &group[1], item.trim())).collect::<Vec<_>>().join(",")
    };
    let mut code = code.to_owned();
    while INNERMOST.is_match(&code) {
        code = INNERMOST.replace_all(&code, spell_out).into_owned();
    }
    let words = code.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    words.filter(|word| word.contains("::")).map(str::to_owned).collect()
}

/// What each module of the product imports. Modules are named as `node/src/tracker`.
///
/// A folder's `mod.rs` gathers its files and they share its types, so only imports between a module and
/// one that is neither above nor below it count. Tests do not count.
fn imports(sources: &BTreeMap<String, String>) -> BTreeMap<String, BTreeSet<String>> {
    let is_product = |file: &str| file.split('/').nth(1) == Some("src") && !file.contains("tests");
    let name = |file: &str| {
        ["/mod.rs", "/lib.rs", ".rs"].iter().find_map(|end| file.strip_suffix(end).map(str::to_owned))
    };
    let modules: BTreeMap<_, _> = sources
        .iter()
        .filter(|(file, _)| is_product(file))
        .map(|(file, text)| (name(file).unwrap(), text))
        .collect();
    let imports_of = |module: &String, text: &str| {
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let code: Vec<_> = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        let target = |path: String| {
            let mut place: Vec<_> = module.split('/').collect();
            for word in path.split("::") {
                match word {
                    "crate" => place.truncate(2),
                    "super" => drop(place.pop()),
                    "self" => {}
                    _ if modules.contains_key(&format!("{}/{word}", place.join("/"))) => place.push(word),
                    _ => break,
                }
            }
            place.join("/")
        };
        let is_within = |inner: &str, outer: &str| Path::new(inner).starts_with(outer);
        let targets = paths(&code.join("\n")).into_iter().map(target);
        targets.filter(|target| !is_within(target, module) && !is_within(module, target)).collect()
    };
    modules.iter().map(|(module, text)| (module.clone(), imports_of(module, text))).collect()
}

/// The modules whose imports lead back to themselves.
fn in_circles(imports: &BTreeMap<String, BTreeSet<String>>) -> Vec<String> {
    let reaches_itself = |module: &&String| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![*module]);
        while let Some(from) = next.pop() {
            next.extend(imports.get(from).into_iter().flatten().filter(|to| reached.insert(*to)));
        }
        reached.contains(module)
    };
    imports.keys().filter(reaches_itself).cloned().collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = in_circles(&imports(&sources()));
    assert!(circles.is_empty(), "these modules import each other: {circles:#?}");
}

#[test]
fn a_circle_is_found_through_nested_and_relative_paths() {
    let files = [
        ("x/src/a.rs", "use crate::{c::One, d::{b::Two, Three}};"),
        ("x/src/c.rs", "// crate::a is not imported here."),
        ("x/src/d/mod.rs", "mod b;"),
        ("x/src/d/b.rs", "fn f() { super::super::a::g() }"),
    ];
    let sources = files.map(|(file, text)| (file.to_owned(), text.to_owned())).into();
    assert_eq!(in_circles(&imports(&sources)), ["x/src/a", "x/src/d/b"]);
}
