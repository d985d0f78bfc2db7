//! The words of pages and mails, in the reader's language.
//!
//! A message file is a JSON object of texts by their keys, with `{{ name }}` where a value goes. A
//! message that a language lacks is shown in English.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use ebl_bus::{Context, Error, Result, model};
use serde::Deserialize;
use serde_json::Value;

use crate::config::{Declaration, Policy};

/// To add a language, put its file beside this one and name it here.
const FILES: [(&str, &str); 4] = [
    ("en", include_str!("en.json")),
    ("de", include_str!("de.json")),
    ("es", include_str!("es.json")),
    ("fr", include_str!("fr.json")),
];
/// Of those that a reader names.
const MAX_WANTED: usize = 16;

/// Message files by their language's tag, in lower case.
type Files = BTreeMap<String, BTreeMap<String, String>>;

static BUILT_IN: LazyLock<Files> = LazyLock::new(|| {
    FILES
        .map(|(tag, file)| {
            (tag.into(), serde_json::from_str(file).expect("the tests read each file"))
        })
        .into()
});

const FILES_SCHEMA: &str = r#"{"type": "object", "propertyNames": {"pattern": "^[a-z]{2,3}(-[a-z0-9]{2,8})?$"},
    "additionalProperties": {"type": "object", "additionalProperties": {"type": "string", "maxLength": 2000}}}"#;

const DEFAULT: Policy<String> = Policy::new(
    "ebl.language.default",
    "The language for a reader who names none that there are messages in.",
    r#""en""#,
    r#"{"type": "string", "pattern": "^[a-z]{2,3}(-[a-z0-9]{2,8})?$"}"#,
);
const ADDED: Policy<Files> = Policy::new(
    "ebl.language.added",
    "Message files that operators add, by the language's tag.",
    "{}",
    FILES_SCHEMA,
)
.for_operators()
.checked_by(check_files);
const OVERRIDES: Policy<Files> = Policy::new(
    "ebl.language.overrides",
    "Messages in place of the usual ones, by the language's tag.",
    "{}",
    FILES_SCHEMA,
)
.checked_by(check_files);

/// A misspelt key would change nothing, and a misspelt value would be shown as it is.
fn check_files(files: &Value) -> Result<()> {
    let check = |(key, text): (&String, &String)| {
        let english = BUILT_IN["en"]
            .get(key)
            .ok_or_else(|| Error::invalid(format!("there is no message `{key:.80}`")))?;
        let is_common = |name: &str| {
            key.starts_with("mail.")
                && ["name", "username", "email", "client", "client_name"].contains(&name)
        };
        match names_in(text)
            .find(|name| !is_common(name) && !names_in(english).any(|it| it == *name))
        {
            Some(name) => {
                Err(Error::invalid(format!("the message `{key}` has no value `{name:.80}`")))
            }
            None if names_in(english).any(|it| it == "link")
                && !names_in(text).any(|it| it == "link") =>
            {
                Err(Error::invalid(format!("the message `{key}` needs its {{{{ link }}}}")))
            }
            None => Ok(()),
        }
    };
    Files::deserialize(files).unwrap_or_default().values().flatten().try_for_each(check)
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("{{").skip(1).filter_map(|piece| Some(piece.split_once("}}")?.0.trim()))
}

/// What is set for a client's languages.
#[model]
#[derive(Default)]
#[non_exhaustive]
pub struct Languages {
    /// The tag of the one for a reader who names none.
    pub default: String,
    /// The client's own messages, and then the operators'.
    #[schema(value_type = Vec<Object>)]
    pub layers: Vec<Files>,
}

impl Languages {
    /// Its settings, for one service to declare.
    pub fn declarations() -> [Declaration; 3] {
        [DEFAULT.declaration(), ADDED.declaration(), OVERRIDES.declaration()]
    }

    /// Those of the context's client.
    pub async fn read(cx: &Context) -> Result<Self> {
        Ok(Self::new(
            DEFAULT.read(cx).await?,
            vec![OVERRIDES.read(cx).await?, ADDED.read(cx).await?],
        ))
    }

    /// The tags of all that there are messages in.
    pub fn tags(&self) -> BTreeSet<String> {
        self.all_layers().flat_map(Files::keys).cloned().collect()
    }

    fn all_layers(&self) -> impl DoubleEndedIterator<Item = &Files> {
        self.layers.iter().chain([&*BUILT_IN])
    }

    /// The messages of the first of `wanted` that there are any in. `de` serves for `de-CH`.
    pub fn choose<'a>(&self, wanted: impl IntoIterator<Item = &'a str>) -> Messages {
        let with_primary =
            |tag: &str| [tag, tag.split('-').next().unwrap_or(tag)].map(str::to_ascii_lowercase);
        let mut tags = wanted
            .into_iter()
            .take(MAX_WANTED)
            .flat_map(with_primary)
            .chain(with_primary(&self.default));
        let language = tags
            .find(|tag| self.all_layers().any(|files| files.contains_key(tag)))
            .unwrap_or("en".into());
        let mut texts = BTreeMap::new();
        for tag in with_primary(&language).into_iter().chain(["en".into()]).rev() {
            texts.extend(
                self.all_layers().rev().filter_map(|files| files.get(&tag)).flat_map(Clone::clone),
            );
        }
        Messages { language, texts }
    }
}

/// The messages of one language.
#[derive(Debug)]
pub struct Messages {
    language: String,
    texts: BTreeMap<String, String>,
}

impl Messages {
    /// Those of EBL itself, in English.
    pub fn english() -> Self {
        Languages::default().choose([])
    }

    /// Its tag.
    pub fn language(&self) -> &str {
        &self.language
    }

    /// All of them, by their keys.
    pub fn into_texts(self) -> BTreeMap<String, String> {
        self.texts
    }

    /// A message as it is written.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str)
    }

    /// A message with its values. What is not the name of a value stays as it is written.
    pub fn fill(&self, key: &str, value_of: impl Fn(&str) -> Option<String>) -> Option<String> {
        let mut pieces = self.get(key)?.split("{{");
        let start = pieces.next()?.to_owned();
        Some(pieces.fold(start, |text, piece| {
            let filled =
                piece.split_once("}}").and_then(|(name, rest)| Some(value_of(name.trim())? + rest));
            text + &filled.unwrap_or_else(|| ["{{", piece].concat())
        }))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_language_has_every_message_with_the_same_values() {
        let outline = |file: &BTreeMap<String, String>| {
            let names = |text: &str| {
                BTreeSet::from_iter(
                    text.split("{{").skip(1).map(|it| it.split("}}").next().map(String::from)),
                )
            };
            BTreeSet::from_iter(file.iter().map(|(key, text)| (key.clone(), names(text))))
        };
        for (tag, file) in &*BUILT_IN {
            let (own, english) = (outline(file), outline(&BUILT_IN["en"]));
            assert_eq!(own.symmetric_difference(&english).next(), None, "{tag}");
        }
    }

    #[test]
    fn the_first_known_language_is_taken_and_each_layer_fills_the_gaps_of_the_one_above() {
        let layers = json!([{"de-ch": {"continue": "Wiiter"}}, {"de-ch": {"continue": "x"}, "it": {"continue": "Avanti {{ a }}{{ b }}"}}]);
        let languages = Languages::new("fr", serde_json::from_value(layers).unwrap());
        for (wanted, language, texts) in [
            ("ja de-CH en", "de-ch", ["Wiiter", "Passwort"]),
            ("de-AT", "de", ["Weiter", "Passwort"]),
            ("it", "it", ["Avanti {{ b }}{{ b }}", "Password"]),
            ("ja", "fr", ["Continuer", "Mot de passe"]),
        ] {
            let messages = languages.choose(wanted.split(' '));
            let found = ["continue", "password"].map(|key| {
                messages.fill(key, |name| (name == "a").then(|| "{{ b }}".into())).unwrap()
            });
            assert_eq!((messages.language(), found), (language, texts.map(String::from)));
        }
    }
}
