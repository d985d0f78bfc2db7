//! Checks single properties with `vcard_parser`, for the kinds where its verdict is right.
//!
//! Only the verdict is used: its messages quote the input, and its output changes it.

use super::Property;

const URI: &str = "must be a whole URI with its scheme, such as https://example.org";
/// Parsing a longer URI would cost more than a warning is worth.
const MAX_CHECKED: usize = 8 << 10;

/// What is wrong with the value of `property`, if anything.
pub(crate) fn misshapen(property: &Property) -> Option<&'static str> {
    let expected = match property.name.as_str() {
        "URL" | "SOURCE" | "FBURL" | "CALURI" | "CALADRURI" | "IMPP" => URI,
        "GENDER" => "must be one of M, F, O, N and U, with any words after a semicolon",
        _ => return None,
    };
    if property.value.len() > MAX_CHECKED {
        return None;
    }
    let checked = vcard_parser::vcard::property::Property::create((
        None,
        &property.name,
        Vec::new(),
        &property.value,
    ));
    checked.is_err().then_some(expected)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_verdict_is_right_for_each_kind_that_is_checked() {
        let is_good =
            |name, value: &str| misshapen(&Property::new(name, value.to_owned())).is_none();
        for name in ["URL", "SOURCE", "FBURL", "CALURI", "CALADRURI", "IMPP"] {
            for good in
                ["https://example.org/a,b;c?d=é", "xmpp:ada@example.org", "http://bücher.example"]
            {
                assert!(is_good(name, good), "{name}:{good}");
            }
            for bad in ["www.example.org", "http://", "see my page"] {
                assert!(!is_good(name, bad), "{name}:{bad}");
            }
        }
        assert!(
            ["F", "m", "O;intersex", ";it's complicated"]
                .iter()
                .all(|good| is_good("GENDER", good))
        );
        assert!(["Female", "F;a;b"].iter().all(|bad| !is_good("GENDER", bad)));
    }
}
