//! A value for each round, and the arithmetic on such values.

use std::fmt;

/// One value for each round. Never empty.
#[derive(Clone, Debug)]
pub struct Series(pub(crate) Vec<f64>);

impl Series {
    /// The middle value.
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    /// The least value.
    pub fn min(&self) -> f64 {
        self.0.iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// The greatest value.
    pub fn max(&self) -> f64 {
        self.0.iter().copied().fold(f64::NEG_INFINITY, f64::max)
    }

    /// Divides by `other`, round by round.
    pub fn over(&self, other: &Self) -> Self {
        self.combine(other, |ours, theirs| ours / theirs)
    }

    /// Applies `change` to each round's value.
    pub fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self(self.0.iter().copied().map(change).collect())
    }

    /// The geometric mean, round by round, if every part was measured.
    pub fn geometric_mean(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        let parts: Vec<Self> = parts.into_iter().collect::<Option<_>>()?;
        let exponent = (parts.len() as f64).recip();
        let product = parts
            .into_iter()
            .reduce(|all, part| all.combine(&part, |a, b| a * b))?;
        Some(product.map(|value| value.powf(exponent)))
    }

    fn combine(&self, other: &Self, operation: impl Fn(f64, f64) -> f64) -> Self {
        Self(
            self.0
                .iter()
                .zip(&other.0)
                .map(|(&a, &b)| operation(a, b))
                .collect(),
        )
    }
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, min, max] = [self.median(), self.min(), self.max()].map(figure);
        match self.0.len() {
            1 => f.write_str(&median),
            _ => write!(f, "{median} ({min}–{max})"),
        }
    }
}

/// Shows three significant digits, or all that come before the point.
pub(crate) fn figure(value: f64) -> String {
    let decimals = if value.is_normal() {
        2.0 - value.abs().log10().floor()
    } else {
        0.0
    };
    format!("{value:.*}", decimals.clamp(0.0, 6.0) as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_series_shows_its_median_and_extremes() {
        assert_eq!(
            Series(vec![1234.0, 0.0, 0.01234]).to_string(),
            "0.0123 (0–1234)"
        );
        assert_eq!(
            Series(vec![4.0, 1.0, 2.0, 30.0]).to_string(),
            "3.00 (1.00–30.0)"
        );
    }

    #[test]
    fn a_geometric_mean_needs_every_part() {
        let part = |value| Some(Series(vec![value]));
        assert_eq!(
            Series::geometric_mean([part(2.0), part(8.0)]).unwrap().0,
            [4.0]
        );
        assert!(Series::geometric_mean([part(2.0), None]).is_none());
    }
}
