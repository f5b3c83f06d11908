//! Token counts, sums of money, sizes and spans of time, as people write and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A number of tokens: `500000`, `500_000`, `500k` or `1.5M`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Count(pub u64);

/// US dollars: `20`, `0.50` or `$20`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Dollars(pub f64);

/// A span of time: `90s`, `20m`, `1.5h` or `2d`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Span(pub Duration);

/// Bytes of disk: `500MB` or `2GB`.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
pub struct Size(pub u64);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        let units = [
            ("", 1.0),
            ("m", 1e6),
            ("mb", 1e6),
            ("g", 1e9),
            ("gb", 1e9),
            ("gib", 1073741824.0),
            ("tb", 1e12),
        ];
        // A bare `2` or `1.5` is a forgotten unit, not a few bytes.
        scaled(text, &units)
            .filter(|bytes| *bytes == 0.0 || (1e3..1e18).contains(bytes))
            .map(|bytes| Size(bytes as u64))
            .ok_or_else(|| format!("`{text}` is not a size; write it like 500MB or 2GB"))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0 as f64 {
            bytes if bytes < 1e9 => format!("{:.0} MB", bytes / 1e6),
            bytes => format!("{:.1} GB", bytes / 1e9),
        })
    }
}

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Count, String> {
        let units = [("", 1.0), ("k", 1e3), ("m", 1e6), ("b", 1e9), ("g", 1e9)];
        // `500.000` is half a million to much of the world, so only a unit allows a fraction.
        let is_plain = |_: &f64| !text.contains('.') || text.trim().ends_with(char::is_alphabetic);
        let tokens =
            scaled(text, &units).filter(is_plain).filter(|tokens| (1.0..1e18).contains(tokens));
        tokens.map(|tokens| Count(tokens.round() as u64)).ok_or_else(|| {
            format!(
                "`{text}` is not a number of tokens above zero; write it like 500000, 500k or 1.5M"
            )
        })
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Dollars, String> {
        let dollars =
            scaled(text.trim().trim_start_matches('$'), &[("", 1.0), ("$", 1.0), ("usd", 1.0)]);
        // `1.500` is fifteen hundred to much of the world.
        let may_be_thousands = |dollars: &f64| {
            let fraction = text.split('.').nth(1).unwrap_or_default();
            (1.0..1e3).contains(dollars)
                && fraction.matches(char::is_numeric).count() == 3
                && fraction.get(2..3) == Some("0")
        };
        dollars
            .filter(|dollars| (1e-4..1e9).contains(dollars) && !may_be_thousands(dollars))
            .map(Dollars)
            .ok_or_else(|| {
                format!("`{text}` is not a sum of dollars above zero; write it like 20 or 0.50")
            })
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let seconds =
            scaled(text, &[("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("d", 86400.0)]);
        let seconds = seconds.filter(|seconds| (1e-3..1e9).contains(seconds));
        seconds.map(|seconds| Span(Duration::from_secs_f64(seconds))).ok_or_else(|| {
            format!("`{text}` is not a span of time; write it with a unit, like 90s, 20m or 2h")
        })
    }
}

/// A number and one of the units. Separators count only between groups of three digits, since
/// `1,5` may mean one and a half.
fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let (number, unit) =
        text.split_at(text.find(|c: char| c.is_alphabetic() || c == '$').unwrap_or(text.len()));
    let (_, scale) = units.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let groups: Vec<_> = whole.split(['_', ',', ' ', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups.len() == 1
        || (!whole.starts_with('0')
            && (1..=3).contains(&groups[0].len())
            && groups[1..].iter().all(|group| group.len() == 3));
    let number = format!("{}.{fraction}", groups.concat());
    let is_unsigned = number.chars().all(|c| c.is_ascii_digit() || c == '.');
    number.parse::<f64>().ok().filter(|_| is_grouped && is_unsigned).map(|number| number * scale)
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = match self.0 {
            0..1_000 => (1.0, ""),
            1_000..999_500 => (1e3, "k"),
            999_500..999_500_000 => (1e6, "M"),
            _ => (1e9, "B"),
        };
        let value = self.0 as f64 / scale;
        let number = format!("{value:.*}", usize::from(value < 100.0));
        f.pad(&format!("{}{unit}", number.trim_end_matches(".0")))
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.0 > 0.0 && self.0 < 0.01 { 4 } else { 2 };
        f.pad(&format!("${:.decimals$}", self.0))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self.0.as_secs() {
            seconds @ 0..60 => format!("{seconds}s"),
            seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
            seconds @ 3600..86400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
            seconds => format!("{}d{:02}h", seconds / 86400, seconds / 3600 % 24),
        })
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{}s", self.0.as_secs_f64()))
    }
}

/// Settings files may give any of these as a number or as text.
macro_rules! deserialize_from_str {
    ($($amount:ty),*) => {$(
        impl<'de> Deserialize<'de> for $amount {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$amount, D::Error> {
                let text = match serde_json::Value::deserialize(deserializer)? {
                    serde_json::Value::String(text) => text,
                    other => other.to_string(),
                };
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

deserialize_from_str!(Count, Dollars, Size, Span);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_read_as_people_write_them() {
        for text in ["500000", "500_000", "500,000", "500 000", "500k", "500K", "0.5m", " 0.5 M "] {
            assert_eq!(text.parse(), Ok(Count(500_000)), "{text}");
        }
        assert_eq!("$1,200.50".parse(), Ok(Dollars(1200.5)));
        assert_eq!("1.5h".parse(), Ok(Span(Duration::from_secs(5400))));
    }

    #[test]
    fn doubtful_amounts_are_refused() {
        for text in
            ["", "0", "-5", "500.000", "1,5m", "0,500m", "5MB", "1e6", "nan", "k", "9999999999999b"]
        {
            assert!(text.parse::<Count>().is_err(), "{text}");
        }
        for text in ["0", "0,50", "1.500", "1234,567", "20k", "€20", "inf"] {
            assert!(text.parse::<Dollars>().is_err(), "{text}");
        }
        assert!("20".parse::<Span>().is_err());
        assert!("1.5".parse::<Size>().is_err());
    }

    #[test]
    fn counts_are_shown_short() {
        let shown = [999, 1_000, 12_340, 999_499, 999_500, 25_000_000]
            .map(|count| Count(count).to_string());
        assert_eq!(shown, ["999", "1k", "12.3k", "999k", "1M", "25M"]);
    }
}
