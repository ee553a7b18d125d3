//! Names the application behind an interpreter: `train.py`, not `python3`.

use super::environment::label;

const INTERPRETERS: [&str; 7] = ["python", "pypy", "R", "julia", "java", "perl", "ruby"];
/// Options of theirs whose value is the next word, and is no script.
const WITH_VALUE: [&str; 11] =
    ["-W", "-X", "-cp", "-classpath", "--class-path", "-p", "-t", "-J", "-L", "-I", "--threads"];
/// Modules that only start the script that follows them.
const STARTERS: [&str; 3] = ["mpi4py", "mpi4py.futures", "cProfile"];

pub(super) fn is_interpreter(name: &str) -> bool {
    INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.'))
}

/// The script, module, class or jar in an interpreter's arguments. Code that is given in place has no name.
pub(super) fn script(arguments: &[String]) -> Option<String> {
    let mut words = arguments.iter().skip(1).map(String::as_str);
    while let Some(word) = words.next() {
        match word.strip_prefix("--file=").unwrap_or(word) {
            "-c" | "-e" | "-E" | "--eval" | "--args" => return None,
            option if WITH_VALUE.contains(&option) => _ = words.next(),
            word if word.starts_with('-') || STARTERS.contains(&word) => {}
            path => return path.rsplit('/').next().map(label),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interpreters_script_is_its_program() {
        for (command, program) in [
            ("python3 -u -X faulthandler /home/a/train.py --lr 3", Some("train.py")),
            ("python3 -m mpi4py loop.py", Some("loop.py")),
            ("python -m ocean.solve", Some("ocean.solve")),
            ("java -Xmx1g -cp lib/* -jar sim.jar", Some("sim.jar")),
            ("R --no-echo --file=fit.R --args x", Some("fit.R")),
            ("python3 -c password=1", None),
        ] {
            let arguments: Vec<String> = command.split(' ').map(str::to_owned).collect();
            assert!(is_interpreter(&arguments[0]), "{command}");
            assert_eq!(script(&arguments).as_deref(), program, "{command}");
        }
    }
}
