//! Photos and other data inside a card: `ENCODING=b` in 3.0, a `data:` URI in 4.0.

use calcard::vcard::VCardValue;
use data_encoding::{BASE64, BASE64_NOPAD};

use super::escape::Syntax;
use super::property::read_as;
use super::{Card, Property};

const UNKNOWN: &str = "application/octet-stream";
/// The formats that 3.0 names by something other than their media subtype.
const NAMED: [(&str, &str); 3] =
    [("jpg", "image/jpeg"), ("x509", "application/pkix-cert"), ("pgp", "application/pgp-keys")];
/// Images that a browser only ever shows: their offset, their magic bytes and their media type.
const IMAGES: [(usize, &[u8], &str); 9] = [
    (0, b"\xff\xd8\xff", "image/jpeg"),
    (0, b"\x89PNG", "image/png"),
    (0, b"GIF8", "image/gif"),
    (8, b"WEBP", "image/webp"),
    (4, b"ftypheic", "image/heic"),
    (4, b"ftypavif", "image/avif"),
    (0, b"II*\0", "image/tiff"),
    (0, b"MM\0*", "image/tiff"),
    (0, b"BM", "image/bmp"),
];

impl Card {
    pub(crate) fn has_photo(&self) -> bool {
        self.all("PHOTO").any(holds_data)
    }

    /// The first photo within the card. Its media type comes from its bytes and not from the card,
    /// which could otherwise have a page of its choice served.
    pub(crate) fn photo(&self) -> Option<(&'static str, Vec<u8>)> {
        let photo = self.all("PHOTO").find(|photo| holds_data(photo))?;
        let bytes = if is_inline(photo) {
            from_base64(&photo.value)
        } else {
            let VCardValue::Binary(binary) = read_as("PHOTO", &photo.value).into_iter().next()?
            else {
                return None;
            };
            binary.data
        };
        Some((sniff(&bytes), bytes))
    }
}

fn holds_data(property: &Property) -> bool {
    (is_inline(property) && !property.value.is_empty()) || data_uri(&property.value).is_some()
}

pub(crate) fn is_inline(property: &Property) -> bool {
    property.has_param("ENCODING", "b") || property.has_param("ENCODING", "base64")
}

fn sniff(bytes: &[u8]) -> &'static str {
    let image = IMAGES
        .iter()
        .find(|(offset, magic, _)| bytes.get(*offset..).is_some_and(|at| at.starts_with(magic)));
    image.map_or(UNKNOWN, |(.., media_type)| media_type)
}

/// Base64 that any reader decodes, and whether only white space and padding had to change.
pub(crate) fn mend_base64(text: &str) -> (String, bool) {
    let is_digit = |c: char| c.is_ascii_alphanumeric() || matches!(c, '+' | '/');
    let mut base64: String = text.chars().filter(|&c| is_digit(c)).collect();
    let is_cut = base64.len() % 4 == 1;
    base64.truncate(base64.len() - usize::from(is_cut));
    base64.push_str(&"=="[..base64.len().next_multiple_of(4) - base64.len()]);
    (base64, !is_cut && text.chars().all(|c| is_digit(c) || c == '=' || c.is_whitespace()))
}

pub(crate) fn from_base64(text: &str) -> Vec<u8> {
    let mut lenient = BASE64_NOPAD.specification();
    lenient.check_trailing_bits = false;
    let digits = mend_base64(text).0;
    lenient
        .encoding()
        .unwrap_or(BASE64)
        .decode(digits.trim_end_matches('=').as_bytes())
        .unwrap_or_default()
}

/// The media type and the data of a base64 `data:` URI.
fn data_uri(value: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = value.split_at_checked("data:".len())?;
    scheme.eq_ignore_ascii_case("data:").then(|| rest.split_once(";base64,"))?
}

fn family(property: &Property) -> &'static str {
    match property.name.as_str() {
        "SOUND" => "audio",
        "KEY" => "application",
        _ => "image",
    }
}

fn is_media(property: &Property) -> bool {
    matches!(property.name.as_str(), "PHOTO" | "LOGO" | "SOUND" | "KEY")
}

/// Of any other property, base64 only wraps a text.
pub(crate) fn may_hold_data(property: &Property) -> bool {
    let name = property.name.as_str();
    let is_unknown = Syntax::of(&Property::new(name, String::new())) == Syntax::Other
        && !matches!(name, "UID" | "BDAY" | "ANNIVERSARY" | "REV" | "TZ");
    is_media(property) || is_unknown
}

pub(super) fn to_v4(property: &mut Property) {
    if !is_inline(property) {
        return;
    }
    let is_format = |kind: &str| {
        !matches!(kind, "home" | "work" | "pref")
            && kind.chars().all(|c| c.is_ascii_alphanumeric() || "/+-.".contains(c))
    };
    let format = property.types().find(|kind| is_format(kind));
    let media_type = match format.as_deref() {
        Some(whole) if whole.contains('/') => whole.to_owned(),
        Some(format) => match NAMED.iter().find(|(name, _)| *name == format) {
            Some((_, media_type)) => (*media_type).to_owned(),
            None => format!("{}/{format}", family(property)),
        },
        None => sniff(&from_base64(property.value.get(..16).unwrap_or_default())).to_owned(),
    };
    property.remove_types(|kind| Some(kind) == format.as_deref());
    property.remove_param("ENCODING");
    property.set_param("VALUE", (!is_media(property)).then_some("uri"));
    property.value = format!("data:{media_type};base64,{}", property.value);
}

pub(super) fn to_v3(property: &mut Property) {
    if is_inline(property) {
        property.set_param("ENCODING", Some("b"));
    } else if is_media(property) && !property.has_param("VALUE", "text") {
        let Some((media_type, data)) = data_uri(&property.value) else {
            if property.value.contains(':') {
                property.set_param("VALUE", Some("uri"));
            }
            return;
        };
        let named =
            NAMED[1..].iter().find(|(_, known)| *known == media_type).map(|(name, _)| *name);
        let subtype =
            media_type.strip_prefix(family(property)).and_then(|rest| rest.strip_prefix('/'));
        let format = named.or(subtype).unwrap_or(media_type).to_ascii_uppercase();
        let is_known = !media_type.is_empty() && media_type != UNKNOWN;
        property.value = mend_base64(data).0;
        property.remove_param("VALUE");
        property.remove_param("MEDIATYPE");
        property.add_param("ENCODING", "b");
        if is_known {
            property.add_param("TYPE", &format);
        }
    }
}
