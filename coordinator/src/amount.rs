//! Token counts, sums of money, sizes and spans of time, as people write and read them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::SpanRelativeTo;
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

/// The characters that may separate groups of three digits.
const GROUP_SEPARATORS: [char; 5] = ['_', ',', ' ', '\u{a0}', '\u{202f}'];

impl FromStr for Count {
    type Err = String;

    fn from_str(text: &str) -> Result<Count, String> {
        match parse_tokens(text) {
            Some(tokens) if (1.0..1e18).contains(&tokens) => Ok(Count(tokens.round() as u64)),
            _ => Err(format!(
                "`{text}` is not a number of tokens above zero; write it like 500000, 500k or 1.5M"
            )),
        }
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Dollars, String> {
        match parse_dollars(text) {
            Some(dollars) if (1e-4..1e9).contains(&dollars) => Ok(Dollars(dollars)),
            _ => Err(format!(
                "`{text}` is not a sum of dollars above zero; write it like 20 or 0.50"
            )),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        match parse_seconds(text) {
            Some(seconds) if (1e-3..1e9).contains(&seconds) => {
                Ok(Span(Duration::from_secs_f64(seconds)))
            }
            _ => Err(format!(
                "`{text}` is not a span of time; write it with a unit, like 90s, 20m or 2h"
            )),
        }
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Size, String> {
        match parse_bytes(text) {
            // A bare `2` or `1.5` is a forgotten unit, not a few bytes.
            Some(bytes) if bytes == 0.0 || (1e3..1e18).contains(&bytes) => Ok(Size(bytes as u64)),
            _ => Err(format!("`{text}` is not a size; write it like 500MB or 2GB")),
        }
    }
}

fn parse_tokens(text: &str) -> Option<f64> {
    let (number, unit) = split_unit(text)?;
    match unit.as_str() {
        // `500.000` is half a million to much of the world, so a fraction needs a unit.
        "" if !text.contains('.') => Some(number),
        "k" => Some(number * 1e3),
        "m" => Some(number * 1e6),
        "b" | "g" => Some(number * 1e9),
        _ => None,
    }
}

fn parse_dollars(text: &str) -> Option<f64> {
    let (dollars, unit) = split_unit(text.trim().trim_start_matches('$'))?;
    if !matches!(unit.as_str(), "" | "$" | "usd") {
        return None;
    }
    // `1.500` is fifteen hundred to much of the world.
    let (_, fraction) = text.split_once('.').unwrap_or_default();
    let decimals: Vec<char> = fraction.chars().filter(char::is_ascii_digit).collect();
    if (1.0..1e3).contains(&dollars) && matches!(decimals[..], [_, _, '0']) {
        return None;
    }
    Some(dollars)
}

/// jiff reads only the unit, because it refuses `1.5d` and would accept the ambiguous `1,5m`.
fn parse_seconds(text: &str) -> Option<f64> {
    let (number, unit) = split_unit(text)?;
    let one_unit: jiff::Span = format!("1{unit}").parse().ok()?;
    let one_unit = one_unit.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    Some(number * one_unit.as_secs_f64())
}

fn parse_bytes(text: &str) -> Option<f64> {
    let (number, unit) = split_unit(text)?;
    let one_unit: ByteSize = format!("1{unit}").parse().ok()?;
    Some(number * one_unit.as_u64() as f64)
}

/// Splits an amount into its number and its unit, which is in lower case and may be empty.
fn split_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim().to_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '$');
    let unit = &text[number.len()..];
    Some((parse_number(number.trim())?, unit.to_owned()))
}

/// Parses a decimal number that has no sign or exponent. A separator is allowed only between
/// groups of three digits, since `1,5` may mean one and a half.
fn parse_number(text: &str) -> Option<f64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if let Some((first, rest)) = whole.split_once(GROUP_SEPARATORS) {
        let is_grouped_in_threes = !first.starts_with('0')
            && (1..=3).contains(&first.len())
            && rest.split(GROUP_SEPARATORS).all(|group| group.len() == 3);
        if !is_grouped_in_threes {
            return None;
        }
    }
    let number = format!("{}.{fraction}", whole.replace(GROUP_SEPARATORS, ""));
    if !number.chars().all(|c| c.is_ascii_digit() || c == '.') {
        return None;
    }
    number.parse().ok()
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Each unit starts where the one before it would round up to 1000.
        let (scale, unit) = match self.0 {
            0..1_000 => (1.0, ""),
            1_000..999_500 => (1e3, "k"),
            999_500..999_500_000 => (1e6, "M"),
            _ => (1e9, "B"),
        };
        let value = self.0 as f64 / scale;
        let decimals = if value < 100.0 { 1 } else { 0 };
        let number = format!("{value:.decimals$}");
        f.pad(&format!("{}{unit}", number.trim_end_matches(".0")))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = ByteSize::b(self.0);
        if size < ByteSize::gb(1) {
            f.pad(&format!("{:.0} MB", size.as_mb()))
        } else {
            f.pad(&format!("{:.1} GB", size.as_gb()))
        }
    }
}

impl fmt::Display for Dollars {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.0 > 0.0 && self.0 < 0.01 { 4 } else { 2 };
        f.pad(&format!("${:.decimals$}", self.0))
    }
}

/// Shows the two largest units at a steady width, as in `5m00s`, which jiff's printer can't do.
/// A measured value, shown to five significant digits, or whole if it has more.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.0;
        if value != 0.0 && !(1e-6..1e15).contains(&value.abs()) {
            return write!(f, "{value:.4e}");
        }
        let decimals = (4.0 - value.abs().log10().floor()).clamp(0.0, 10.0) as usize;
        let text = format!("{value:.decimals$}");
        f.pad(if decimals > 0 { text.trim_end_matches('0').trim_end_matches('.') } else { &text })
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

/// Deserializes an amount through `FromStr`, since a settings file may give a number or a string.
pub(crate) fn deserialize_from_text<'de, D: Deserializer<'de>, T: FromStr<Err = String>>(
    deserializer: D,
) -> Result<T, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}

macro_rules! deserialize_from_str {
    ($($amount:ty),*) => {$(
        impl<'de> Deserialize<'de> for $amount {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<$amount, D::Error> {
                deserialize_from_text(deserializer)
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
    fn spans_and_sizes_take_fractions_and_separators_in_every_unit() {
        for text in
            ["129600s", "129,600 S", "2_160m", "2160min", "36.h", "1.5d", "129600.00000000001s"]
        {
            assert_eq!(text.parse(), Ok(Span(Duration::from_secs(129_600))), "{text}");
        }
        for text in ["1500000000", "1,500m", "1 500 MB", "1.5g", "1.5GB", ".0015tb"] {
            assert_eq!(text.parse(), Ok(Size(1_500_000_000)), "{text}");
        }
        assert_eq!("2GiB".parse(), Ok(Size(2 << 30)));
        assert_eq!("0".parse(), Ok(Size(0)));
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
        for text in ["20", "1,5m", "-5m", "2h30m", "1month"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
        for text in ["1.5", "1,5GB", "1e6"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn counts_are_shown_short() {
        let shown = [999, 1_000, 12_340, 999_499, 999_500, 25_000_000]
            .map(|count| Count(count).to_string());
        assert_eq!(shown, ["999", "1k", "12.3k", "999k", "1M", "25M"]);
    }
}
