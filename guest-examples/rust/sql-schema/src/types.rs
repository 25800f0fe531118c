//! Which types hold every value of another.

use sqlparser::ast::{CharacterLength, DataType, ExactNumberInfo};

/// What a type can hold. Two names of one type are equal.
#[derive(PartialEq)]
pub enum Capacity {
    Integer { bytes: u8 },
    Numeric { whole_digits: i64, scale: i64 },
    Varchar { length: u64 },
    Text,
    Other(String),
}

impl Capacity {
    pub fn of(data_type: &DataType) -> Capacity {
        use DataType::*;
        match data_type {
            SmallInt(None) | Int2(None) => Capacity::Integer { bytes: 2 },
            Int(None) | Integer(None) | Int4(None) => Capacity::Integer { bytes: 4 },
            BigInt(None) | Int8(None) => Capacity::Integer { bytes: 8 },
            Numeric(digits) | Decimal(digits) => match *digits {
                ExactNumberInfo::None => Capacity::Numeric { whole_digits: i64::MAX, scale: i64::MAX },
                ExactNumberInfo::Precision(all) => Capacity::Numeric { whole_digits: all as i64, scale: 0 },
                ExactNumberInfo::PrecisionAndScale(all, scale) => {
                    Capacity::Numeric { whole_digits: all as i64 - scale, scale }
                }
            },
            Varchar(length) | CharacterVarying(length) => match length {
                Some(CharacterLength::IntegerLength { length, .. }) => Capacity::Varchar { length: *length },
                _ => Capacity::Varchar { length: u64::MAX },
            },
            Text => Capacity::Text,
            other => Capacity::Other(other.to_string()),
        }
    }

    pub fn holds(&self, old: &Capacity) -> bool {
        use Capacity::*;
        match (self, old) {
            (Integer { bytes }, Integer { bytes: had }) => bytes >= had,
            (Numeric { whole_digits, scale }, Numeric { whole_digits: had, scale: had_scale }) => {
                whole_digits >= had && scale >= had_scale
            }
            (Varchar { length }, Varchar { length: had }) => length >= had,
            (Text, Varchar { .. }) => true,
            _ => false,
        }
    }
}
