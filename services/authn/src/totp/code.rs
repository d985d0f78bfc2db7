//! The codes themselves: RFC 6238 with the settings that every authenticator app has.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac::{self, HMAC_SHA1_FOR_LEGACY_USE_ONLY};
use jiff::Timestamp;

const STEP_SECONDS: i64 = 30;

/// The time step for which `code` is right: the present one or, for a clock that is off, one beside it.
pub(super) fn step_of(code: &str, key: &[u8], now: Timestamp) -> Option<i64> {
    let key = hmac::Key::new(HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
    let present = now.as_second() / STEP_SECONDS;
    (present - 1..=present + 1)
        .rfind(|step| verify_slices_are_equal(at(*step, &key).as_bytes(), code.as_bytes()).is_ok())
}

/// RFC 4226, section 5.3.
fn at(step: i64, key: &hmac::Key) -> String {
    let tag = hmac::sign(key, &step.to_be_bytes());
    let tag = tag.as_ref();
    let offset = usize::from(tag[19] & 0xf);
    let number = u32::from_be_bytes(std::array::from_fn(|byte| tag[offset + byte]));
    format!("{:06}", (number & 0x7fff_ffff) % 1_000_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(code: &str, second: i64) -> Option<i64> {
        step_of(code, b"12345678901234567890", Timestamp::from_second(second).unwrap())
    }

    #[test]
    fn the_vectors_of_rfc_6238_hold() {
        assert_eq!(step("287082", 59), Some(1));
        assert_eq!(step("081804", 1_111_111_109), Some(0x235_23EC));
        assert_eq!(step("005924", 1_234_567_890), Some(0x273_EF07));
    }

    #[test]
    fn a_clock_may_be_one_step_off_and_no_more() {
        let accepted =
            [-60, -30, 0, 30, 60].map(|off| step("005924", 1_234_567_890 + off).is_some());
        assert_eq!(accepted, [false, true, true, true, false]);
    }
}
