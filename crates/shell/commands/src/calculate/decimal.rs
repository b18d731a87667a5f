//! Decimal numbers, with `bc`'s rules for the scale of each result. Every result is cut, never rounded.

use std::cmp::Ordering;

use num_bigint::{BigInt, Sign};
use strands_shell_kit::{Result, fail};

/// One operation cannot be interrupted. On numbers of this length it takes a fraction of a second.
pub(super) const MAX_DIGITS: usize = 300_000;

#[derive(Clone, Default)]
pub(super) struct Decimal {
    /// The number times ten to the power of `scale`.
    units: BigInt,
    pub(super) scale: usize,
}

impl Decimal {
    pub(super) fn parse(text: &[u8], base: u32) -> Result<Self> {
        fits(text.len())?;
        let scale = text.iter().rev().position(|&byte| byte == b'.').unwrap_or(0);
        let digits = text.iter().filter_map(|&byte| char::from(byte).to_digit(36));
        // A lone digit has its own value in any base.
        let base = if text.len() == 1 { 36 } else { base };
        let digits: Vec<_> = digits.map(|digit| digit.min(base - 1) as u8).collect();
        let units = BigInt::from_radix_be(Sign::Plus, &digits, base).unwrap_or_default();
        Ok(Self {
            units: if base == 10 {
                units
            } else {
                units * power_of_ten(scale)? / BigInt::from(base).pow(scale as u32)
            },
            scale,
        })
    }

    pub(super) fn is_zero(&self) -> bool {
        self.units.sign() == Sign::NoSign
    }

    pub(super) fn memory_usage(&self) -> usize {
        size_of::<Self>() + 32 + self.units.bits() as usize / 8
    }

    pub(super) fn integer(&self) -> Result<i64> {
        let Ok(integer) = self.units_at(0)?.try_into() else { fail!("number too large") };
        Ok(integer)
    }

    pub(super) fn length(&self) -> usize {
        self.units.magnitude().to_string().len().max(self.scale)
    }

    pub(super) fn compare(&self, other: &Self) -> Result<Ordering> {
        let scale = self.scale.max(other.scale);
        Ok(self.units_at(scale)?.cmp(&other.units_at(scale)?))
    }

    /// `scale` is the value of the variable of that name.
    pub(super) fn apply(&self, operator: u8, other: &Self, scale: usize) -> Result<Self> {
        let wider = self.scale.max(other.scale);
        let result = match operator {
            b'+' => Self { units: self.units_at(wider)? + other.units_at(wider)?, scale: wider },
            b'-' => Self { units: self.units_at(wider)? - other.units_at(wider)?, scale: wider },
            b'*' => Self { units: &self.units * &other.units, scale: self.scale + other.scale }
                .cut(scale.max(wider))?,
            b'^' => self.power(other.integer()?, scale)?,
            _ if other.is_zero() => fail!("Divide by zero"),
            b'/' => Self { units: self.units_at(scale + other.scale)? / &other.units, scale },
            _ => self.apply(b'-', &self.apply(b'/', other, scale)?.apply(b'*', other, usize::MAX)?, 0)?,
        };
        fits(result.digits()).map(|()| result)
    }

    pub(super) fn sqrt(&self, scale: usize) -> Result<Self> {
        if self.units.sign() == Sign::Minus {
            fail!("Square root of a negative number");
        }
        let scale =
            if self.is_zero() || self.compare(&1.into())?.is_eq() { 0 } else { scale.max(self.scale) };
        Ok(Self { units: self.units_at(2 * scale)?.sqrt(), scale })
    }

    pub(super) fn text(&self, base: u32) -> Result<String> {
        if self.is_zero() {
            return Ok("0".to_owned());
        }
        let (unit, size) = (power_of_ten(self.scale)?, BigInt::from(self.units.magnitude().clone()));
        let places = if base == 10 {
            self.scale
        } else {
            (self.scale as f64 / f64::from(base).log10()).ceil() as usize
        };
        let (_, mut digits) =
            if base == 10 { size } else { size * BigInt::from(base).pow(places as u32) / unit }
                .to_radix_le(base);
        digits.resize(digits.len().max(places), 0);
        let (mut text, width) = (
            String::from(if self.units.sign() == Sign::Minus { "-" } else { "" }),
            (base - 1).to_string().len(),
        );
        for (place, &digit) in digits.iter().enumerate().rev() {
            text.push_str(if place + 1 == places {
                "."
            } else if base > 16 {
                " "
            } else {
                ""
            });
            match base {
                ..=16 => text.push(b"0123456789ABCDEF"[usize::from(digit)].into()),
                _ => text.push_str(&format!("{digit:0width$}")),
            }
        }
        Ok(text)
    }

    fn power(&self, exponent: i64, scale: usize) -> Result<Self> {
        let Ok(times) = u32::try_from(exponent.unsigned_abs()) else { fail!("exponent too large") };
        fits((self.units.bits().saturating_sub(1).saturating_mul(times.into()) / 4) as usize)?;
        let exact = Self { units: self.units.pow(times), scale: self.scale.saturating_mul(times as usize) };
        if exponent < 0 { Self::from(1).apply(b'/', &exact, scale) } else { exact.cut(scale.max(self.scale)) }
    }

    fn cut(self, most: usize) -> Result<Self> {
        if self.scale <= most { Ok(self) } else { Ok(Self { units: self.units_at(most)?, scale: most }) }
    }

    fn units_at(&self, scale: usize) -> Result<BigInt> {
        Ok(match scale.cmp(&self.scale) {
            Ordering::Equal => self.units.clone(),
            Ordering::Greater => &self.units * power_of_ten(scale - self.scale)?,
            Ordering::Less => &self.units / power_of_ten(self.scale - scale)?,
        })
    }

    fn digits(&self) -> usize {
        (self.units.bits() as usize * 3 / 10).max(self.scale)
    }
}

impl From<usize> for Decimal {
    fn from(count: usize) -> Self {
        Self { units: count.into(), scale: 0 }
    }
}

fn power_of_ten(exponent: usize) -> Result<BigInt> {
    fits(exponent)?;
    Ok(10_u64
        .checked_pow(exponent as u32)
        .map_or_else(|| BigInt::from(10).pow(exponent as u32), BigInt::from))
}

fn fits(digits: usize) -> Result<()> {
    if digits > MAX_DIGITS { fail!("a number would have more than {MAX_DIGITS} digits") } else { Ok(()) }
}
