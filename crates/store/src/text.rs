//! Text as indexes compare it.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer words are indexed and searched by their start.
const MAX_WORD_CHARS: usize = 32;

/// One spelling for all that differ only in letter case, Unicode form or invisible characters: for
/// unique indexes.
pub fn caseless(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Unicode's compatibility caseless match (section 3.13), composed again to save space.
    let visible = text.chars().filter(|c| !is_invisible(*c));
    visible.nfd().default_case_fold().nfkd().default_case_fold().nfkc().collect()
}

/// Unicode's `Default_Ignorable_Code_Point`.
fn is_invisible(c: char) -> bool {
    matches!(u32::from(c),
        0xAD | 0x34F | 0x61C | 0x115F..=0x1160 | 0x17B4..=0x17B5 | 0x180B..=0x180F
        | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0F | 0xFEFF
        | 0xFFA0 | 0xFFF0..=0xFFF8 | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A | 0xE0000..=0xE0FFF)
}

/// The distinct words of `text`, in lower case and without accents.
pub fn search_words(text: &str) -> Vec<String> {
    let plain = without_accents(caseless(text));
    let words = plain.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut words: Vec<String> = words.map(|w| w.chars().take(MAX_WORD_CHARS).collect()).collect();
    words.sort_unstable();
    words.dedup();
    words
}

fn without_accents(text: String) -> String {
    if text.is_ascii() {
        return text;
    }
    let mut plain = String::new();
    for letter in text.nfd().filter(|c| !is_combining_mark(*c)) {
        match without_stroke(letter) {
            Some(spelling) => plain.push_str(spelling),
            None => plain.push(letter),
        }
    }
    plain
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
        assert_eq!(caseless("zo\u{200b}e\u{34f}\u{308}"), caseless("Zoë"));
        assert_ne!(caseless("josé"), caseless("jose"));
    }

    #[test]
    fn words_lose_case_and_accents() {
        assert_eq!(search_words("Søren Łukasz-MÜLLER, müller"), ["lukasz", "muller", "soren"]);
        assert_eq!(search_words("a.b@example.com"), ["a", "b", "com", "example"]);
    }
}
