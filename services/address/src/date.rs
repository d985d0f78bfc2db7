//! Birthdays: the standard's spellings, and people's. One that reads two ways is never guessed.

use std::fmt;

pub(crate) use ebl_api::address::DateOrder;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// No spelling of a date is longer.
const MAX_TEXT: usize = 200;
/// In English, German, French, Spanish, Italian and Dutch, without accents.
const MONTHS: [&str; 12] = [
    "january januar janner janvier enero gennaio januari",
    "february februar fevrier febrero febbraio februari",
    "march marz mrz mars marzo maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio mei",
    "june juni juin junio giugno",
    "july juli juillet julio luglio",
    "august aout agosto augustus",
    "september septembre septiembre settembre",
    "october oktober octobre octubre ottobre",
    "november novembre noviembre",
    "december dezember decembre diciembre dicembre",
];

/// A real day of the calendar. It shows as `1980-04-23` or `--04-23`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Date {
    pub(crate) year: Option<u32>,
    month: u32,
    day: u32,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    #[error(
        "{0} could have the day or the month first; import again with date_order=dmy or date_order=mdy"
    )]
    Ambiguous(String),
    #[error("{0} does not say its century; write the year with four digits")]
    ShortYear(String),
    #[error("it is no date; write it as 1980-04-23, or as --04-23 without a year")]
    Unreadable,
}

impl Date {
    fn new(year: Option<u32>, month: u32, day: u32) -> Option<Self> {
        let year = year.filter(|&year| year != 0);
        let in_leap_year = year.unwrap_or(2000).try_into().ok()?;
        jiff::civil::Date::new(in_leap_year, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self { year, month, day })
    }

    /// What it is when its day is taken for the month.
    pub(crate) fn swapped(self) -> Option<Self> {
        Self::new(self.year, self.day, self.month)
    }

    /// Reads the standard's spellings of a whole day, with or without dashes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let number = |range| text.get(range).and_then(|digits: &str| digits.parse().ok());
        match pattern(text).as_str() {
            "0000-00-00" => Self::new(number(0..4), number(5..7)?, number(8..10)?),
            "00000000" => Self::new(number(0..4), number(4..6)?, number(6..8)?),
            "--00-00" => Self::new(None, number(2..4)?, number(5..7)?),
            "--0000" => Self::new(None, number(2..4)?, number(4..6)?),
            _ => None,
        }
    }
}

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.year {
            Some(year) => write!(f, "{year:04}-{:02}-{:02}", self.month, self.day),
            None => write!(f, "--{:02}-{:02}", self.month, self.day),
        }
    }
}

/// The start of `text` with every digit as `0`.
fn pattern(text: &str) -> String {
    text.chars().take(32).map(|c| if c.is_ascii_digit() { '0' } else { c }).collect()
}

/// Whether a card may hold this as a date. 4.0 also allows a year, a month or a day alone.
pub(crate) fn is_standard(value: &str) -> bool {
    let (day, time) = value.split_once('T').unwrap_or((value, ""));
    let is_partial = matches!(pattern(day).as_str(), "0000" | "0000-00" | "--00" | "---00");
    (is_partial || Date::parse(day).is_some())
        && time.chars().all(|c| c.is_ascii_digit() || ":.+-Z".contains(c))
}

/// A standard date, with its time if it has one, as 4.0 spells it.
pub(crate) fn basic(value: &str) -> String {
    respell(
        value,
        |day| format!("{}{}", &day[..2], day[2..].replace('-', "")),
        |time| {
            // 4.0 has no fractions of a second.
            let (whole, fraction) = time.split_once('.').unwrap_or((time, ""));
            [whole, fraction.trim_start_matches(|c: char| c.is_ascii_digit())]
                .concat()
                .replace(':', "")
        },
    )
}

/// The same as 3.0 spells it, which leaves a choice except where the year is missing.
pub(crate) fn extended(value: &str) -> String {
    respell(value, str::to_owned, |time| match pattern(time).as_str() {
        "000000" | "000000Z" => format!("{}:{}:{}", &time[..2], &time[2..4], &time[4..]),
        _ => time.to_owned(),
    })
}

fn respell(value: &str, day: impl Fn(&str) -> String, time: impl Fn(&str) -> String) -> String {
    let (written, clock) =
        value.split_once('T').map_or((value, None), |(day, time)| (day, Some(time)));
    match (Date::parse(written), clock) {
        (Some(date), Some(clock)) => format!("{}T{}", day(&date.to_string()), time(clock)),
        (Some(date), None) => day(&date.to_string()),
        (None, _) => value.to_owned(),
    }
}

/// Reads a date as a person or a spreadsheet spelled it. Zeros, as in Outlook's `0/0/00`, mean none.
pub(crate) fn read(text: &str, order: Option<DateOrder>) -> Result<Option<Date>, Fault> {
    if text.len() > MAX_TEXT {
        return Err(Fault::Unreadable);
    }
    let text: String = text.nfkc().collect();
    if text.chars().all(|c| c == '0' || !c.is_alphanumeric()) {
        return Ok(None);
    }
    let (day, rest) = text.split_once(['T', ' ']).unwrap_or((&text, ""));
    let is_time =
        rest.contains(':') || rest.chars().all(|c| c.is_ascii_digit() || "+-Z".contains(c));
    if let Some(date) = Date::parse(day).filter(|_| is_time) {
        return Ok(Some(date));
    }

    let lower = String::from_iter(text.to_lowercase().nfd().filter(|c| !is_combining_mark(*c)));
    let words = lower.split_whitespace().take_while(|word| !word.contains(':'));
    let (mut numbers, mut month) = (Vec::new(), None);
    for word in words
        .flat_map(|word| word.split(|c: char| !c.is_ascii_alphanumeric()))
        .filter(|word| !matches!(*word, "" | "de" | "del"))
    {
        let digits = ["st", "nd", "rd", "th", "er"]
            .iter()
            .find_map(|ending| word.strip_suffix(ending))
            .unwrap_or(word);
        match (digits.parse::<u32>(), month_of(word)) {
            (Ok(number), _) => numbers.push((number, digits.len() == 4)),
            (_, Some(number)) if month.is_none() => month = Some(number),
            _ => return Err(Fault::Unreadable),
        }
    }

    let has_dots = day.contains('.') && !day.contains(['/', '-']);
    let either_way = |year, first, second| match (
        Date::new(year, second, first),
        Date::new(year, first, second),
        order,
    ) {
        (day_first, _, Some(DateOrder::Dmy)) => Ok(day_first),
        (_, month_first, Some(DateOrder::Mdy)) => Ok(month_first),
        (Some(day_first), ..) if has_dots => Ok(Some(day_first)),
        (Some(one), Some(other), _) if one != other => {
            Err(Fault::Ambiguous(text.chars().take(40).collect()))
        }
        (one, other, _) => Ok(one.or(other)),
    };
    let date = match (month, &numbers[..]) {
        (Some(month), &[(day, false)]) => Date::new(None, month, day),
        (Some(month), &[(day, false), (year, true)] | &[(year, true), (day, false)]) => {
            Date::new(Some(year), month, day)
        }
        (None, &[(year, true), (month, false), (day, false)]) => Date::new(Some(year), month, day),
        (None, &[(first, false), (second, false), (year, true)]) => {
            either_way(Some(year), first, second)?
        }
        (None, &[(first, false), (second, false)]) => either_way(None, first, second)?,
        (Some(_), [(_, false), (_, false)]) | (None, [(_, false), (_, false), (_, false)]) => {
            return Err(Fault::ShortYear(text.chars().take(40).collect()));
        }
        _ => None,
    };
    date.map(Some).ok_or(Fault::Unreadable)
}

/// The one month whose name starts so.
fn month_of(word: &str) -> Option<u32> {
    let mut fitting =
        (1..).zip(MONTHS).filter(|(_, names)| names.split(' ').any(|it| it.starts_with(word)));
    let (month, _) = fitting.next().filter(|_| word.len() >= 3 && fitting.next().is_none())?;
    Some(month)
}

/// The numbers of a date, the same whether or not it is known which of them is the day.
pub(crate) fn sorted_numbers(value: &str) -> Vec<u32> {
    let spelled = Date::parse(value).map_or_else(|| value.to_owned(), |date| date.to_string());
    let mut numbers: Vec<u32> =
        spelled.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse).collect();
    numbers.sort_unstable();
    numbers
}

/// A date's text without what spreadsheets change: separators, case, leading zeros and the time.
#[derive(PartialEq, Eq)]
pub(crate) struct Spelling(String);

impl Spelling {
    pub(crate) fn of(text: &str) -> Self {
        // Only a date in numbers is followed by a time. Free text counts to its end.
        let is_numeric = |word: &str| !word.contains(|c: char| c == ':' || c.is_alphabetic());
        let is_date = text.split_whitespace().next().is_some_and(is_numeric);
        let words = text.split_whitespace().take_while(|word| !(is_date && word.contains(':')));
        let parts = words.flat_map(|word| word.split(|c: char| !c.is_alphanumeric()));
        let parts = parts.map(|part| part.trim_start_matches('0')).filter(|part| !part.is_empty());
        Self(String::from_iter(parts.flat_map(|part| [part, " "])).to_lowercase())
    }

    /// With its first two numbers swapped, if either could be the month.
    pub(crate) fn mirrored(self) -> Option<Self> {
        let (first, rest) = self.0.split_once(' ')?;
        let (second, rest) = rest.split_once(' ')?;
        let is_month = |part: &str| part.parse().is_ok_and(|number: u8| number <= 12);
        (is_month(first) && is_month(second)).then(|| Self(format!("{second} {first} {rest}")))
    }
}

impl fmt::Display for Spelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str, order: Option<DateOrder>) -> Result<String, Fault> {
        read(text, order).map(|date| date.map(|date| date.to_string()).unwrap_or_default())
    }

    #[test]
    fn a_date_with_one_reading_is_read() {
        for text in [
            "1979-03-24",
            "19790324",
            "1979/3/24",
            "3/24/1979",
            "24.03.1979",
            "24 March 1979",
            "Mar 24th, 1979",
            "24-Mar-1979",
            "1979-03-24T00:00:00Z",
            "3/24/1979 0:00",
            "1979年3月24日",
            "24. März 1979",
            "24 de marzo de 1979",
            "24 mrt 1979",
        ] {
            assert_eq!(shown(text, None).unwrap(), "1979-03-24", "{text}");
        }
        for text in ["--02-29", "--0229", "29 Feb", "0000-02-29", "29.2."] {
            assert_eq!(shown(text, None).unwrap(), "--02-29", "{text}");
        }
        assert_eq!(shown("5/5/1980", None).unwrap(), "1980-05-05");
        assert_eq!(shown("05.11.1975", None).unwrap(), "1975-11-05");
        assert_eq!(shown("05.11.1975", Some(DateOrder::Mdy)).unwrap(), "1975-05-11");
        assert_eq!(shown("1er août 1975", None).unwrap(), "1975-08-01");
        assert_eq!(shown("0/0/00", None).unwrap(), "");
    }

    #[test]
    fn a_date_with_two_readings_or_none_is_not_guessed() {
        assert!(matches!(shown("12/04/1980", None), Err(Fault::Ambiguous(_))));
        assert_eq!(shown("12/04/1980", Some(DateOrder::Dmy)).unwrap(), "1980-04-12");
        assert_eq!(shown("12/04/1980", Some(DateOrder::Mdy)).unwrap(), "1980-12-04");
        assert!(matches!(shown("3/24/79", None), Err(Fault::ShortYear(_))));
        for text in [
            "28938",
            "1979-02-30",
            "31/31/1980",
            "spring",
            "1979-03-24 or 25",
            "99999999999/1/1980",
        ] {
            assert_eq!(shown(text, None), Err(Fault::Unreadable), "{text}");
        }
    }
}
