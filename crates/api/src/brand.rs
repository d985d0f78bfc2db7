//! How a client's pages and mails look.

use std::collections::BTreeMap;
use std::fmt;

use ebl_bus::{Context, Result, model, operation};

use crate::client::AppSite;
use crate::config::{Declaration, Policy};

const COLOR: &str = r#"{"type": "string", "pattern": "^(#[0-9A-Fa-f]{6})?$"}"#;
const LINK: &str =
    r#"{"type": "string", "maxLength": 500, "pattern": "^((https?://|mailto:)[!-~]+)?$"}"#;
const IMAGE: &str = r#"{"type": "string", "pattern": "^(data:image/(png|jpeg|webp|svg\\+xml);base64,[A-Za-z0-9+/]+={0,2})?$"}"#;

const fn setting(key: &'static str, about: &'static str, schema: &'static str) -> Policy<String> {
    Policy::new(key, about, r#""""#, schema)
}

/// Each is a setting of its own, so that a client can set one and take the rest from the server.
const SETTINGS: [Policy<String>; 6] = [
    setting(
        "ebl.brand.logo",
        "The logo of pages and mails, as a data: URL of a PNG, JPEG, WebP or SVG.",
        IMAGE,
    ),
    setting("ebl.brand.color", "The colour of buttons and links, such as #1f56c7.", COLOR),
    setting("ebl.brand.background", "The colour around a page, such as #f3f4f6.", COLOR),
    setting("ebl.brand.help_url", "Where people get help.", LINK),
    setting("ebl.brand.privacy_url", "The privacy notice.", LINK),
    setting("ebl.brand.imprint_url", "The imprint.", LINK),
];

/// What WCAG asks of text.
const MIN_CONTRAST: f64 = 4.5;

/// The ground of text in the dark scheme, which the style sheets call `--card`.
const DARK_CARD: Color = Color { rgb: [0x1c, 0x1f, 0x26] };

/// Get the brand and the messages of one's own client, for a page.
#[operation("authn/get/appearance" -> Appearance, own, get = "/v1/me/appearance")]
#[non_exhaustive]
pub struct GetAppearance {
    /// The tags of the languages that one reads, the best first, between spaces.
    pub languages: Option<String>,
    /// A colour to try in place of the brand's, such as `#1f56c7`. An empty one is none.
    pub color: Option<String>,
    /// The same for its background.
    pub background: Option<String>,
}

/// How a client's pages look, and what they say.
#[model]
#[non_exhaustive]
pub struct Appearance {
    /// The client's name.
    pub name: String,
    /// The server's public URL.
    pub public_url: String,
    /// A `data:` URL.
    pub logo: Option<String>,
    /// Colours that can be read on each other, by the names of CSS variables.
    pub palette: BTreeMap<String, String>,
    /// URLs, by the key of their label's message.
    pub links: BTreeMap<String, String>,
    /// The client's apps on the web.
    pub sites: Vec<AppSite>,
    /// The tags of the languages that can be chosen.
    #[new(default)]
    pub languages: Vec<String>,
    /// The tag of the language that was chosen.
    pub language: String,
    /// Its messages, by their keys.
    pub messages: BTreeMap<String, String>,
}

/// A client's logo, colours and links.
#[model]
#[non_exhaustive]
pub struct Brand {
    /// A `data:` URL.
    pub logo: Option<String>,
    /// That of buttons and links.
    pub color: Option<Color>,
    /// That around a page.
    pub background: Option<Color>,
    /// Each with the key of its label's message.
    #[serde(default)]
    pub links: Vec<(String, String)>,
}

impl Brand {
    /// Its settings, for one service to declare.
    pub fn declarations() -> impl Iterator<Item = Declaration> {
        SETTINGS.iter().map(Policy::declaration)
    }

    /// That of the context's client.
    pub async fn read(cx: &Context) -> Result<Self> {
        let mut values = SETTINGS.map(|_| None);
        for (value, setting) in values.iter_mut().zip(&SETTINGS) {
            *value = Some(setting.read(cx).await?).filter(|text| !text.is_empty());
        }
        let [logo, color, background, links @ ..] = values;
        let links = ["link.help", "link.privacy", "link.imprint"].into_iter().zip(links);
        let [color, background] = [color, background].map(|text| Color::parse(&text?));
        Ok(Self {
            logo,
            color,
            background,
            links: links.filter_map(|(label, url)| Some((label.into(), url?))).collect(),
        })
    }

    /// What it sets of the style sheets' variables. The colour of each text is worked out from its ground.
    pub fn palette(&self) -> BTreeMap<String, String> {
        let page = self
            .background
            .into_iter()
            .flat_map(|page| [("page", page), ("on-page", page.for_text())]);
        let accent = self.color.into_iter().flat_map(|accent| {
            let (light, dark) = (accent.readable_on(Color::WHITE), accent.readable_on(DARK_CARD));
            [
                ("accent", accent),
                ("on-accent", accent.for_text()),
                ("light-link", light),
                ("dark-link", dark),
            ]
        });
        page.chain(accent).map(|(name, color)| (format!("--{name}"), color.to_string())).collect()
    }

    /// Whether nothing of it is set.
    pub fn is_plain(&self) -> bool {
        self.logo.is_none()
            && self.color.is_none()
            && self.background.is_none()
            && self.links.is_empty()
    }
}

/// A colour, which is shown as `#rrggbb`.
#[model]
#[derive(Copy, PartialEq)]
pub struct Color {
    /// Red, green and blue.
    pub rgb: [u8; 3],
}

impl Color {
    /// `#ffffff`.
    pub const WHITE: Self = Self { rgb: [255; 3] };
    const BLACK: Self = Self { rgb: [0; 3] };

    /// That of `#rrggbb`.
    pub fn parse(text: &str) -> Option<Self> {
        let [_, rgb @ ..] =
            u32::from_str_radix(text.strip_prefix('#').filter(|digits| digits.len() == 6)?, 16)
                .ok()?
                .to_be_bytes();
        Some(Self { rgb })
    }

    /// Black or white, whichever is the easier to read on it.
    pub fn for_text(self) -> Self {
        if self.contrast(Self::WHITE) >= self.contrast(Self::BLACK) {
            Self::WHITE
        } else {
            Self::BLACK
        }
    }

    /// The nearest shade of it that can be read on `ground`.
    pub fn readable_on(self, ground: Self) -> Self {
        let extreme = ground.for_text();
        let shade = |part: u16| {
            let mix = |at: usize| {
                (u16::from(self.rgb[at]) * (20 - part) + u16::from(extreme.rgb[at]) * part) / 20
            };
            Self { rgb: std::array::from_fn(|at| mix(at) as u8) }
        };
        (0..20).map(shade).find(|it| it.contrast(ground) >= MIN_CONTRAST).unwrap_or(extreme)
    }

    /// As WCAG 2 defines it.
    fn contrast(self, other: Self) -> f64 {
        let [own, other] = [self, other].map(|color| {
            let [red, green, blue] = color.rgb.map(|byte| match f64::from(byte) / 255.0 {
                dark @ ..=0.04045 => dark / 12.92,
                light => ((light + 0.055) / 1.055).powf(2.4),
            });
            0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05
        });
        own.max(other) / own.min(other)
    }
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.rgb;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_readable_whatever_the_colour() {
        assert_eq!(
            format!("{:.2}", Color::parse("#767676").unwrap().contrast(Color::WHITE)),
            "4.54"
        );
        for number in (0..0x100_0000).step_by(0x1_0203) {
            let color = Color::parse(&format!("#{number:06x}")).unwrap();
            assert!(color.for_text().contrast(color) >= MIN_CONTRAST, "{color}");
            for ground in [Color::WHITE, Color { rgb: [0x1c, 0x1f, 0x26] }] {
                assert!(color.readable_on(ground).contrast(ground) >= MIN_CONTRAST, "{color}");
            }
        }
    }
}
