//! Where the kernel put a core file, going by core(5).

use super::capture::CrashInput;

/// The file's path, or the program that took it.
pub fn place(input: &CrashInput) -> Option<String> {
    let setting = |name| std::fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok();
    let uses_pid = setting("core_uses_pid").is_some_and(|value| value.trim() != "0");
    let host = setting("hostname").unwrap_or_default();
    Some(expand(setting("core_pattern")?.trim_end(), uses_pid, host.trim_end(), input))
}

fn expand(pattern: &str, uses_pid: bool, host: &str, input: &CrashInput) -> String {
    if let Some(handler) = pattern.strip_prefix(['|', '@']) {
        let program = handler.split_whitespace().next().unwrap_or_default();
        return match program.contains("systemd") {
            true => format!("kept by systemd-coredump (coredumpctl info {})", input.pid),
            false => format!("handed to {program}"),
        };
    }
    let (mut path, mut has_pid) = (String::new(), false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '%' {
            path.push(character);
            continue;
        }
        let specifier = characters.next();
        has_pid |= specifier == Some('p');
        path += &match specifier {
            Some('%') => "%".to_owned(),
            Some('p' | 'P') => input.pid.to_string(),
            Some('s') => input.signal.to_string(),
            Some('h') => host.to_owned(),
            Some('u') => nix::unistd::getuid().to_string(),
            Some('e') => input.command.as_deref().unwrap_or("*").replace('/', "!"),
            // The time of the dump and the like: a shell's wildcard finds the file.
            _ => "*".to_owned(),
        };
    }
    if uses_pid && !has_pid {
        path += &format!(".{}", input.pid);
    }
    match &input.directory {
        _ if path.starts_with('/') => path,
        Some(directory) => format!("{}/{path}", directory.trim_end_matches('/')),
        None => format!("{path} in the rank's working directory"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_are_expanded_as_the_kernel_does() {
        let (directory, command) = (Some("/scratch/run".into()), Some("solver".into()));
        let input = CrashInput { pid: 42, signal: 11, directory, command, ..CrashInput::default() };
        for (pattern, uses_pid, expected) in [
            ("core", false, "/scratch/run/core"),
            ("core", true, "/scratch/run/core.42"),
            ("/cores/%h/%e.%p.%s.%t%%", true, "/cores/n1/solver.42.11.*%"),
            ("|/usr/lib/systemd/systemd-coredump %P", true, "kept by systemd-coredump (coredumpctl info 42)"),
            ("|/usr/libexec/abrt-hook-ccpp %s", false, "handed to /usr/libexec/abrt-hook-ccpp"),
        ] {
            assert_eq!(expand(pattern, uses_pid, "n1", &input), expected);
        }
    }
}
