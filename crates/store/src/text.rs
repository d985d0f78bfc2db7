//! Text as indexes compare it.

use std::ops::RangeInclusive;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// Longer words are indexed and searched by their start.
const MAX_WORD_CHARS: usize = 32;
/// The syllables of one text that start a term within a word.
const MAX_INNER_TERMS: usize = 1000;
/// These two have the same syllables in the same order.
const HIRAGANA: RangeInclusive<char> = 'ぁ'..='ゖ';
const KATAKANA: RangeInclusive<char> = 'ァ'..='ヶ';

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
    distinct(words(&without_accents(caseless(text))))
}

/// What to index `text` by, so that [`search_words`] find it: its words, and in the scripts that do
/// not set names apart by spaces, what follows from each syllable on. Kana come in both scripts.
pub fn search_terms(text: &str) -> Vec<String> {
    let plain = without_accents(caseless(text));
    if !plain.contains(is_unspaced) {
        return distinct(words(&plain));
    }
    // A space between the parts of such a name may be typed or not.
    let mut joined = String::new();
    for phrase in plain.split(|c: char| !c.is_alphanumeric() && !c.is_whitespace()) {
        for (place, word) in words(phrase).enumerate() {
            if !(place > 0 && joined.ends_with(is_unspaced) && word.starts_with(is_unspaced)) {
                joined.push(' ');
            }
            joined += word;
        }
    }
    let starts = joined.char_indices().filter(|&(at, letter)| {
        (is_unspaced(letter) || joined[..at].ends_with(is_unspaced))
            && !matches!(letter, ' ' | '\u{1160}'..='\u{11FF}')
    });
    let inner = starts.take(MAX_INNER_TERMS).filter_map(|(at, _)| joined[at..].split(' ').next());
    let terms = distinct(words(&plain).chain(inner));
    // Not by folding the search, which would miss the entries that earlier releases have stored.
    let respelled = Vec::from_iter(terms.iter().flat_map(|term| {
        [respelled(term, HIRAGANA, KATAKANA), respelled(term, KATAKANA, HIRAGANA)]
    }));
    distinct(terms.iter().chain(&respelled).map(String::as_str))
}

/// `term` with the kana of one script in the other.
fn respelled(term: &str, from: RangeInclusive<char>, to: RangeInclusive<char>) -> String {
    let counterpart = |kana| to.clone().nth((*from.start()..kana).count());
    let respell = |c| if from.contains(&c) { counterpart(c).unwrap_or(c) } else { c };
    term.chars().map(respell).collect()
}

fn words(plain: &str) -> impl Iterator<Item = &str> {
    plain.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn distinct<'a>(words: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut words =
        Vec::from_iter(words.map(|word| {
            word.char_indices().nth(MAX_WORD_CHARS).map_or(word, |(end, _)| &word[..end])
        }));
    words.sort_unstable();
    words.dedup();
    words.into_iter().map(Into::into).collect()
}

/// Han, kana, or the letters that Hangul comes apart into, of which those from U+1160 on go on
/// with a syllable.
fn is_unspaced(c: char) -> bool {
    matches!(u32::from(c),
        0x1100..=0x11FF | 0x3005..=0x3007 | 0x3040..=0x30FF | 0x31F0..=0x31FF | 0x3400..=0x9FFF
        | 0xF900..=0xFAFF | 0x20000..=0x3FFFF)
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
    fn a_name_without_spaces_is_found_from_any_syllable() {
        let finds = |typed, stored| {
            let terms = search_terms(stored);
            search_words(typed).iter().all(|word| terms.iter().any(|term| term.starts_with(word)))
        };
        for (typed, stored) in [
            ("小明", "王小明"),
            ("王 小明", "王小明"),
            ("민준", "김민준"),
            ("山田太郎", "山田　太郎"),
            ("青空", "株式会社青空商事"),
            ("abc", "株式会社ABC"),
            ("ﾔﾏﾀﾞ", "ヤマダ"),
            ("やまだ", "ヤマダ タロウ"),
            ("たろう", "ﾔﾏﾀﾞﾀﾛｳ"),
            ("スズキ", "すずき"),
            ("こーひー", "青空コーヒー"),
        ] {
            assert!(finds(typed, stored), "{typed} in {stored}");
        }
        for (typed, stored) in [("明小", "王小明"), ("인준", "김민준"), ("bc", "株式会社ABC")]
        {
            assert!(!finds(typed, stored), "{typed} in {stored}");
        }
        assert_eq!(search_terms("Ada Lovelace"), search_words("Ada Lovelace"));
    }

    #[test]
    fn words_lose_case_and_accents() {
        assert_eq!(search_words("Søren Łukasz-MÜLLER, müller"), ["lukasz", "muller", "soren"]);
        assert_eq!(search_words("a.b@example.com"), ["a", "b", "com", "example"]);
    }
}
