//! Sizes as Kubernetes writes them.

/// The bytes in a size such as `120Gi`, `100G`, `1.5Mi` or `4096`.
pub fn bytes(text: &str) -> Option<u64> {
    let digits = text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let factor: u64 = match unit {
        "" => 1,
        "k" => 1000,
        "M" => 1000_u64.pow(2),
        "G" => 1000_u64.pow(3),
        "T" => 1000_u64.pow(4),
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "Gi" => 1 << 30,
        "Ti" => 1 << 40,
        _ => return None,
    };
    // The arithmetic uses integers, since a float makes 8.3M one byte too large.
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(factor.into())?;
    let size = scaled.div_ceil(10_u128.checked_pow(fraction.len().try_into().ok()?)?);
    u64::try_from(size).ok().filter(|size| *size < 1 << 53)
}

/// A size that the API allows as a string or as a number.
#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
pub struct Quantity(serde_json::Value);

impl Quantity {
    pub fn bytes(&self) -> Option<u64> {
        self.0.as_u64().or_else(|| bytes(self.0.as_str()?))
    }
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn decimal_and_binary_units_differ() {
        assert_eq!(bytes("100G"), Some(100_000_000_000));
        assert_eq!(bytes("100Gi"), Some(107_374_182_400));
        assert_eq!(bytes("1.5Mi"), Some(1_572_864));
        assert_eq!(bytes("4096"), Some(4096));
        assert_eq!(bytes("8.3M"), Some(8_300_000));
    }

    #[test]
    fn other_spellings_are_refused() {
        for text in ["", "Gi", "16GB", "16 Gi", "-1", "1.2.3", "99999999Ti"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_size_is_exact_and_a_part_of_a_byte_rounds_up(thousandths in 0..5_000_000_u64, power in 0..4_usize, is_binary: bool) {
            let unit = if is_binary { ["", "Ki", "Mi", "Gi"] } else { ["", "k", "M", "G"] }[power];
            let factor = if is_binary { 1024_u64 } else { 1000 }.pow(power as u32);
            let text = format!("{}.{:03}{unit}", thousandths / 1000, thousandths % 1000);
            assert_eq!(bytes(&text), Some((thousandths * factor).div_ceil(1000)), "{text}");
        }
    }
}
