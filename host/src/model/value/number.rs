//! A number that keeps its digits.

use std::fmt;

/// From here, two different whole numbers can be one double.
const FIRST_INEXACT: f64 = (1u64 << 53) as f64;
/// The most zeros that an exponent is written out as. It bounds what a short text can grow to.
const MAX_ZEROS: usize = 400;

/// A number of any size and precision. Two are equal if their values are, so `1.10` equals `1.1`.
#[derive(Clone, Debug)]
pub struct Number {
    float: f64,
    /// How it was written, in JSON's syntax. `None` for one that came as a double.
    written: Option<Box<str>>,
}

/// A number's value in the one form that it has: `digits` times ten to the `exponent`.
#[derive(PartialEq)]
struct Decimal {
    is_negative: bool,
    /// Without zeros at either end. Empty for zero.
    digits: String,
    exponent: i128,
}

impl Decimal {
    /// Reads JSON's syntax. `None` if the exponent itself is too long.
    fn parse(text: &str) -> Option<Decimal> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{}{fraction}", whole.trim_start_matches('-'));
        let significant = all.trim_end_matches('0');
        let shift = (all.len() - significant.len()) as i128 - fraction.len() as i128;
        let digits = significant.trim_start_matches('0').to_string();
        if digits.is_empty() {
            return Some(Decimal { is_negative: false, digits, exponent: 0 });
        }
        let exponent = i128::from(exponent.parse::<i64>().ok()?) + shift;
        Some(Decimal { is_negative: text.starts_with('-'), digits, exponent })
    }
}

impl Number {
    /// Reads a decimal number as JSON or YAML spells it, such as `19.90`, `+5`, `.5` or `1e3`.
    pub fn parse(text: &str) -> Option<Number> {
        let float = text.parse().ok()?;
        let unsigned = text.trim_start_matches(['+', '-']);
        // Rust also reads `inf` and `nan`.
        if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
            return None;
        }
        let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let mantissa = mantissa.trim_start_matches('0').trim_end_matches('.');
        let sign = if text.starts_with('-') { "-" } else { "" };
        let zero = if mantissa.is_empty() || mantissa.starts_with('.') { "0" } else { "" };
        Some(Number { float, written: Some(format!("{sign}{zero}{mantissa}{exponent}").into()) })
    }

    pub fn to_f64(&self) -> f64 {
        self.float
    }

    /// Whether it can travel as a double, and be the same number afterwards.
    pub fn fits_a_double(&self) -> bool {
        let Some(written) = &self.written else { return true };
        self.float.abs() < FIRST_INEXACT && Decimal::parse(written) == Decimal::parse(&format!("{:e}", self.float))
    }

    /// The text that its author wrote, if that is known. Of a double it is known only for a small whole number:
    /// `1.1` may have been `1.10`.
    pub fn spelling(&self) -> Option<String> {
        self.written.as_deref().map(String::from).or_else(|| self.whole_digits())
    }

    /// Its digits with no point and no exponent, if it is surely a whole number.
    pub fn whole_digits(&self) -> Option<String> {
        let Some(written) = &self.written else {
            let is_exact = self.float.fract() == 0.0 && self.float.abs() < FIRST_INEXACT;
            return is_exact.then(|| (self.float as i64).to_string());
        };
        let Decimal { is_negative, digits, exponent } = Decimal::parse(written)?;
        let zeros = usize::try_from(exponent).ok().filter(|zeros| *zeros <= MAX_ZEROS.max(written.len()))?;
        let sign = if is_negative { "-" } else { "" };
        Some(if digits.is_empty() { "0".into() } else { format!("{sign}{digits}{}", "0".repeat(zeros)) })
    }

    /// One text for all numbers that are equal.
    pub fn canonical(&self) -> String {
        match Decimal::parse(&self.to_string()) {
            Some(Decimal { is_negative, digits, exponent }) => {
                format!("{}0{digits}e{exponent}", if is_negative { "-" } else { "" })
            }
            None => self.to_string(),
        }
    }

    /// It as JSON, which has no infinity and no NaN.
    pub fn to_json(&self) -> serde_json::Value {
        match self.spelling().and_then(|text| text.parse::<serde_json::Number>().ok()) {
            Some(number) => number.into(),
            None => self.float.into(),
        }
    }
}

impl From<f64> for Number {
    fn from(float: f64) -> Number {
        Number { float, written: None }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.spelling() {
            Some(text) => f.write_str(&text),
            None => self.float.fmt(f),
        }
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        if self.float != other.float {
            return self.float.is_nan() && other.float.is_nan();
        }
        if self.written == other.written {
            return true;
        }
        let [own, others] = [self, other].map(|number| Decimal::parse(&number.to_string()));
        own.is_some() && own == others
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(text: &str) -> Number {
        Number::parse(text).unwrap()
    }

    #[test]
    fn numbers_are_equal_by_their_exact_value() {
        for (first, second) in [("1.10", "1.1"), ("1e3", "1000"), ("-0", "0.0"), ("+.5", "5e-1"), ("007", "7.")] {
            assert_eq!(number(first), number(second));
        }
        for (first, second) in [("9007199254740993", "9007199254740992"), ("0.1", "0.10000000000000000001")] {
            assert_ne!(number(first), number(second));
        }
        assert_ne!(number("1e999"), number("2e999"));
        assert_eq!(number("0.1"), Number::from(0.1));
    }

    #[test]
    fn only_decimal_syntax_is_a_number_and_it_comes_out_as_json() {
        for text in ["inf", "-nan", "0x10", "1_000", "", ".", "1e", "+-1"] {
            assert!(Number::parse(text).is_none(), "{text}");
        }
        for (text, json) in [("+5", "5"), ("-.50", "-0.50"), ("007", "7"), ("0.", "0"), ("19.90", "19.90")] {
            assert_eq!(number(text).to_json().to_string(), json);
        }
    }

    #[test]
    fn a_double_holds_small_whole_numbers_and_short_fractions() {
        for (text, fits) in [("19.99", true), ("1.10", true), ("9007199254740991", true), ("9007199254740993", false)] {
            assert_eq!(number(text).fits_a_double(), fits, "{text}");
        }
        assert!(!number("0.12345678901234567890").fits_a_double() && !number("1e-999").fits_a_double());
    }

    #[test]
    fn a_whole_number_is_written_out_unless_a_double_may_have_rounded_it() {
        let whole = ["12e2", "5.0", "-1234567890123456789", "0.5", "1e999999"].map(|text| number(text).whole_digits());
        let expected = [Some("1200"), Some("5"), Some("-1234567890123456789"), None, None];
        assert_eq!(whole.each_ref().map(Option::as_deref), expected);
        assert_eq!(Number::from(1234567890123456789.0).whole_digits(), None);
    }
}
