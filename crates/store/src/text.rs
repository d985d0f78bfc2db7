//! Text as indexes compare it.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer words are indexed and searched by their start.
const MAX_WORD_CHARS: usize = 32;

/// One spelling for all that differ only in letter case or Unicode form: for unique indexes.
pub fn caseless(text: &str) -> String {
    // Unicode's compatibility caseless match (section 3.13), composed again to save space.
    text.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect()
}

/// The distinct words of `text`, in lower case and without accents.
pub fn search_words(text: &str) -> Vec<String> {
    let mut plain = String::new();
    for letter in caseless(text).nfd().filter(|c| !is_combining_mark(*c)) {
        match without_stroke(letter) {
            Some(spelling) => plain.push_str(spelling),
            None => plain.push(letter),
        }
    }
    let words = plain.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut words: Vec<String> = words.map(|w| w.chars().take(MAX_WORD_CHARS).collect()).collect();
    words.sort_unstable();
    words.dedup();
    words
}

/// Letters that people take for accented ones, but that Unicode does not take apart.
fn without_stroke(letter: char) -> Option<&'static str> {
    Some(match letter {
        'ø' => "o",
        'ł' => "l",
        'đ' | 'ð' => "d",
        'ħ' => "h",
        'ı' => "i",
        'æ' => "ae",
        'œ' => "oe",
        'þ' => "th",
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_unicode_form_make_no_difference_but_accents_do() {
        assert_eq!(caseless("JOSÉ"), caseless("jose\u{301}"));
        assert_eq!(caseless("Straße"), caseless("STRASSE"));
        assert_eq!(caseless("ａｄｍｉｎ"), "admin");
        assert_ne!(caseless("josé"), caseless("jose"));
    }

    #[test]
    fn words_lose_case_and_accents() {
        assert_eq!(search_words("Søren Łukasz-MÜLLER, müller"), ["lukasz", "muller", "soren"]);
        assert_eq!(search_words("a.b@example.com"), ["a", "b", "com", "example"]);
    }
}
