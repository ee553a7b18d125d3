//! Sizes and durations.

use firstfault_config::{Size, Span};
use proptest::test_runner::{Config, RngSeed};

#[test]
fn sizes_read_as_people_write_them() {
    for (text, bytes) in
        [("512M", 512 << 20), ("2 GiB", 2 << 30), ("1.5gb", 3 << 29), ("4096", 4096), (" 1 k ", 1024)]
    {
        assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
    }
    for text in ["", "M", "-1M", "1,5G", "1.2.3M", "5 MB each", "99999999999T", "99999999999.5T"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
}

#[test]
fn durations_read_as_people_write_them() {
    for (text, millis) in [
        ("30s", 30_000),
        ("0", 0),
        ("0.25 s", 250),
        ("1h 30m", 5_400_000),
        ("2 Days", 172_800_000),
        ("6min", 360_000),
        ("36500d", 3_153_600_000_000),
        ("1w", 604_800_000),
    ] {
        assert_eq!(text.parse(), Ok(Span::millis(millis)), "{text}");
    }
    for text in ["", "30", "1h30", "-1s", "30:00", "1h ago", "3 fortnights", "999999999999999999d"] {
        assert!(text.parse::<Span>().is_err(), "{text}");
    }
}

proptest::proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn what_is_printed_reads_back(count: u32, shift in 0..32_u32) {
        let (size, span) = (Size(u64::from(count) << shift), Span::millis(u64::from(count) * u64::from(shift) * 500));
        assert_eq!((size.to_string().parse(), span.to_string().parse()), (Ok(size), Ok(span)));
    }
}
