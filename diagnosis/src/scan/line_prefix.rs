//! What launchers and loggers put in front of a line: rank labels, time stamps and syslog's host.
//!
//! This runs on every line near a message, so it compares shapes and uses no regular expression.

/// What a line's prefix says about the process that wrote it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LinePrefix {
    pub rank: Option<u32>,
    pub host: Option<String>,
}

/// In a shape, `9` is any number, `R` the rank, `H` the host, `A` a word and `T` a time of day.
const LABELS: &[&str] = &[
    "R:",          // srun --label, POE
    "[9,R]<A>:",   // Open MPI's --tag-output
    "[H@9,R]<A>:", // the same in Open MPI 5, where H is no host
    "[R]<A>:",     // horovodrun
    "[R]",         // Hydra's -prepend-rank
    "[rankR]:",    // PyTorch
    "[rank R]:",
    "[default9]:", // torchrun's --tee, with a local rank
    "H R: ",       // PALS --label
];

const TIMES: &[&str] = &[
    "A 9 T H kernel:",
    "9-9-9TT H kernel:",
    "A 9 T kernel:",
    "9-9-9TT",
    "9-9-9 T",
    "9/9/9 T ",
    "[9-9-9TT]",
    "[9-9-9 T]",
    "[A A 9 T 9]",
    "A A 9 T 9:",
    "A A 9 T 9",
    "A 9 T ",
    "[T]",
    "T ",
    "[9.9]",
    "[ 9.9]",
];

/// The prefix of `line`, and how wide it is.
pub fn read(line: &[u8]) -> (LinePrefix, usize) {
    let (mut prefix, mut width) = (LinePrefix::default(), 0);
    // A CI system's time stamp, a launcher's label, a library's label and its own time stamp.
    for _ in 0..4 {
        let rest = &line[width..];
        if !rest.iter().take(64).any(|byte| b":]".contains(byte)) {
            break;
        }
        let time = || TIMES.iter().find_map(|shape| fit(shape, rest));
        let label =
            || LABELS.iter().find_map(|shape| fit(shape, rest).filter(|fit| is_label(shape, fit, rest)));
        let Some(found) = time().or_else(label) else { break };
        // The innermost label is the launcher's: a test runner can number lines too.
        prefix.rank = found.rank.or(prefix.rank);
        let host = found.host.filter(|_| !rest.starts_with(b"["));
        prefix.host = prefix.host.or_else(|| host.map(|host| String::from_utf8_lossy(host).into_owned()));
        width += found.width;
        width += usize::from(line.get(width) == Some(&b' '));
    }
    (prefix, width)
}

/// Refuses what only looks like a label: a shell's `[1]+ Killed`, `12:34`, `Step 5: `, a frame's `[1] = `,
/// R's `[1] "text"` or Julia's `[PID] signal`.
fn is_label(shape: &str, fit: &Fit, line: &[u8]) -> bool {
    let next = line.get(fit.width);
    match shape {
        "R:" => !next.is_some_and(u8::is_ascii_digit),
        "[R]" => {
            !matches!(next, Some(b'+' | b'-'))
                && ![&b" = "[..], b" \"", b" signal "]
                    .iter()
                    .any(|after| line[fit.width..].starts_with(after))
        }
        "H R: " => {
            fit.host.is_some_and(|host| host[0].is_ascii_alphabetic() && host.iter().any(u8::is_ascii_digit))
        }
        _ => true,
    }
}

#[derive(Default)]
struct Fit<'a> {
    width: usize,
    rank: Option<u32>,
    host: Option<&'a [u8]>,
}

fn fit<'a>(shape: &str, line: &'a [u8]) -> Option<Fit<'a>> {
    let mut fit = Fit::default();
    let mut shape = shape.as_bytes();
    while let [mark, later @ ..] = shape {
        let rest = &line[fit.width..];
        let run = |belongs: fn(&u8) -> bool| {
            &rest[..rest.iter().take(255).take_while(|byte| belongs(byte)).count()]
        };
        let length = match mark {
            b'9' => run(u8::is_ascii_digit).len(),
            b'A' => run(u8::is_ascii_alphabetic).len(),
            b'R' => {
                let digits = run(u8::is_ascii_digit);
                fit.rank =
                    Some(std::str::from_utf8(digits).ok().filter(|digits| digits.len() < 8)?.parse().ok()?);
                digits.len()
            }
            b'H' => fit.host.insert(run(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(byte))).len(),
            // ISO 8601 puts a literal T before the time.
            b'T' if later.first() != Some(&b'T') => match rest {
                [b'0'..=b'2', b'0'..=b'9', b':', _, _, b':', b'0'..=b'6', ..] => {
                    run(|byte| byte.is_ascii_digit() || b":.,+-Z".contains(byte)).len()
                }
                _ => 0,
            },
            literal => usize::from(rest.first() == Some(literal)),
        };
        if length == 0 {
            return None;
        }
        (fit.width, shape) = (fit.width + length, later);
    }
    Some(fit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &str) -> (Option<u32>, Option<String>, &str) {
        let (prefix, width) = read(line.as_bytes());
        (prefix.rank, prefix.host, &line[width..])
    }

    #[test]
    fn every_launchers_label_gives_the_rank() {
        for label in [
            "12: ",
            "12:",
            "[1,12]<stderr>:",
            "[prterun-n1-77@1,12]<stderr>: ",
            "[12] ",
            "[12]<stderr>:",
            "[rank12]: ",
        ] {
            assert_eq!(
                parts(&format!("2026-03-01T14:02:11.204Z {label}text")),
                (Some(12), None, "text"),
                "{label}"
            );
        }
    }

    #[test]
    fn pals_and_syslog_give_the_host() {
        assert_eq!(parts("x3c0s1.hsn 7: text"), (Some(7), Some("x3c0s1.hsn".into()), "text"));
        assert_eq!(parts("Mar 1 14:02:11 n4 kernel: [ 81.20] text"), (None, Some("n4".into()), "text"));
    }

    #[test]
    fn what_only_looks_like_a_label_stays() {
        for line in [
            "[1]+ Killed a.out",
            "Step 5: done",
            "12:34 elapsed",
            "[n1:4411] text",
            "[1] = libc.so.6",
            "[4100] signal 11",
        ] {
            assert_eq!(parts(line), (None, None, line));
        }
    }
}
