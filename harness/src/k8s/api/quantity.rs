//! Sizes as Kubernetes writes them.

/// The bytes in a size such as `120Gi`, `100G`, `1.5Mi`, `12e6` or `4096`, rounded up. Sizes from 8 PiB are refused.
pub fn bytes(text: &str) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let digits = text.find(|letter: char| !letter.is_ascii_digit() && letter != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let position_in = |units: &[&str]| units.iter().position(|known| *known == unit);
    let (power_of_two, power_of_ten) = if let Some(index) = position_in(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (10 * index, 0)
    } else if let Some(index) = position_in(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (0, 3 * index as i64 - 9)
    } else {
        (0, unit.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into())
    };
    // The arithmetic uses integers, since a float makes 8.3M one byte too large.
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << power_of_two)?;
    let power_of_ten = power_of_ten - fraction.len() as i64;
    let factor = 10_u128.checked_pow(power_of_ten.unsigned_abs().try_into().ok()?)?;
    let size = if power_of_ten < 0 { scaled.div_ceil(factor) } else { scaled.checked_mul(factor)? };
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
    fn every_form_of_a_quantity_is_read() {
        // The API server stores 1.2Gi as the first of these.
        let sizes = ["1288490188800m", "2P", "2Pi", "12e6", "1.5E+3", "15e-1", "0.001E", "+1Ki"].map(bytes);
        let peta = 10_u64.pow(15);
        assert_eq!(sizes, [1_288_490_189, 2 * peta, 2 << 50, 12_000_000, 1500, 2, peta, 1024].map(Some));
    }

    #[test]
    fn other_spellings_are_refused() {
        for text in ["", "Gi", "16GB", "16 Gi", "-1", "1.2.3", "99999999Ti", "1e", "1e1.5", "1e99", "1Ei", "1K"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_size_is_exact_and_a_part_of_a_byte_rounds_up(
            thousandths in 0..5_000_000_u64,
            power in 0..4_usize,
            is_binary: bool,
        ) {
            let unit = if is_binary { ["", "Ki", "Mi", "Gi"] } else { ["", "k", "M", "G"] }[power];
            let factor = if is_binary { 1024_u64 } else { 1000 }.pow(power as u32);
            let text = format!("{}.{:03}{unit}", thousandths / 1000, thousandths % 1000);
            assert_eq!(bytes(&text), Some((thousandths * factor).div_ceil(1000)), "{text}");
        }
    }
}
