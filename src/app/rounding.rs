//! Numbers for people to read, with as many digits as their uncertainty warrants.

/// Shows `value` to about the third digit of `spread`.
pub fn to_spread(value: f64, spread: f64) -> String {
    if !value.is_finite() {
        return if value.is_nan() { "-".into() } else { value.to_string() };
    }
    let magnitude = |x: f64| x.abs().log10().floor() as i32;
    let spread = if spread.is_normal() { spread } else { value / 100.0 };
    if spread == 0.0 {
        return "0".into();
    }
    let last_digit = magnitude(spread) - 2;
    let first_digit = magnitude(value.abs().max(spread.abs()));
    let digits = (first_digit - last_digit).min(16);
    if !(-4..=14).contains(&first_digit) || last_digit > 4 {
        format!("{value:.*e}", digits as usize)
    } else {
        format!("{value:.*}", (digits - first_digit).max(0) as usize)
    }
}

pub fn fixed(value: f64, decimals: usize) -> String {
    if value.is_nan() { "-".into() } else { format!("{value:.decimals$}") }
}

/// The cells under `workflow::summary::HEADINGS`.
pub fn summary(numbers: &[f64]) -> Vec<String> {
    // A heavy tail inflates the standard deviation, which would round the quantiles away.
    let spread = Some((numbers[5] - numbers[3]) / 3.0).filter(|&range| range > 0.0 && range < numbers[2] / 3.0);
    let spread = spread.unwrap_or(numbers[2]);
    // The moments are known no better than to the mean's standard error.
    let moments = numbers[..3].iter().map(|&value| to_spread(value, spread.max(numbers[1])));
    let estimates = moments.chain(numbers[3..6].iter().map(|&value| to_spread(value, spread)));
    estimates.chain([fixed(numbers[6], 0), fixed(numbers[7], 0), fixed(numbers[8], 3)]).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn tiny_quantiles_add_no_digits_to_a_large_mean() {
        let cells = super::summary(&[1.6201430517, 0.6313130741, 40.0681201, 0.0, 1e-30, 1.5e-20, 4000.0, 4000.0, 1.0]);
        assert_eq!(cells[..3], ["1.620", "0.631", "40.068"]);
    }
}
