//! Turns the raw lines of one card into a well-formed card, and says what it could not take as it was.
//!
//! Repairing what was repaired changes nothing.

use ebl_sheet::Charset;

use super::split::{RawCard, RawLine, colon, is_version};
use crate::date::{self, DateOrder};
use crate::reading::Reading;
use crate::vcard::escape::{self, Syntax};
use crate::vcard::{Card, MAX_COMPONENTS, Property, Version, media};

pub(super) struct Repair {
    /// Of a line that names none of its own.
    pub(super) charset: Charset,
    /// The file was UTF-16, so a line's own charset speaks only of what is encoded within it.
    pub(super) transcoded: bool,
    pub(super) dates: Option<DateOrder>,
}

impl Repair {
    pub(super) fn card(&self, raw: RawCard) -> Reading {
        let declared = raw.lines.iter().find_map(|line| {
            let (name, value) = line.bytes.split_at_checked("VERSION:".len())?;
            name.eq_ignore_ascii_case(b"VERSION:").then(|| value.trim_ascii_start())
        });
        let legacy = declared.is_some_and(|version| version.starts_with(b"2"));
        let is_v4 = declared.is_some_and(|version| version.starts_with(b"4"));

        let mut reading = Reading { is_legacy: legacy, ..Reading::new(raw.line) };
        let mut card = Card::new(if is_v4 { Version::V4 } else { Version::V3 });
        let mut room = MAX_COMPONENTS;
        for line in &raw.lines {
            let parsed = (parameters(&line.bytes) <= room)
                .then(|| self.property(line, legacy, &mut reading))
                .transpose();
            match parsed {
                Ok(Some(None)) => {}
                Ok(Some(Some(property))) if property.components() <= room => {
                    room -= property.components();
                    reading.check_shape(line.number, &property);
                    card.properties.push(property);
                }
                Ok(_) => card.unparsed.push(String::from_utf8_lossy(&line.bytes).into_owned()),
                Err(message) => {
                    return Reading::refused(
                        line.number,
                        format!("the card was left out: {message}"),
                    );
                }
            }
        }
        if card.properties.is_empty() && card.unparsed.is_empty() {
            return Reading::refused(raw.line, "the card is empty");
        }
        if let Some(second) = raw.lines.iter().filter(|line| is_version(&line.bytes)).nth(1) {
            let message =
                "a second VERSION: two cards may have become one; put BEGIN:VCARD before it";
            reading.report(second.number, message);
        }
        if !raw.has_end {
            reading.warn(raw.line, "the card has no END:VCARD; check that it is complete");
        }
        reading.with(card)
    }

    fn property(
        &self,
        line: &RawLine,
        legacy: bool,
        reading: &mut Reading,
    ) -> Result<Option<Property>, String> {
        let Some(colon) = colon(&line.bytes) else {
            reading.report(line.number, "this line is no property and was left out");
            return Ok(None);
        };
        let (mut property, text) = self.decode(line, colon, reading)?;
        match property.name.as_str() {
            "VERSION" if text.contains('\n') => {
                reading.report(line.number + 1, "this line is no property and was left out");
                return Ok(None);
            }
            "VERSION" => return Ok(None),
            // Whatever these open or close, no reader must take it for the edge of the card.
            "BEGIN" | "END" => property.name.insert_str(0, "X-"),
            _ => {}
        }

        if property.has_param("VALUE", "url") {
            property.set_param("VALUE", Some("uri"));
        } else if property.has_param("VALUE", "inline") {
            property.remove_param("VALUE");
        }
        if media::is_inline(&property) {
            let (base64, is_intact) = media::mend_base64(&text);
            if !is_intact {
                reading
                    .warn(line.number, format!("the data of {} is damaged", property.short_name()));
            }
            property.value = base64;
            return Ok(Some(property));
        }

        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if !text.chars().all(escape::is_allowed) {
            reading.warn(
                line.number,
                format!("control characters were removed from {}", property.short_name()),
            );
        }
        let text: String = text.chars().filter(|&c| escape::is_allowed(c)).collect();
        property.value = escape::mend(&text, Syntax::of(&property), legacy);
        match property.name.as_str() {
            "UID" => property.value = property.value.trim().to_owned(),
            "BDAY" | "ANNIVERSARY" => self.mend_date(&mut property, line.number, reading),
            _ => {}
        }
        Ok(Some(property))
    }

    /// The property without its value, and the value as text with transfer encoding and charset undone.
    fn decode(
        &self,
        line: &RawLine,
        colon: usize,
        reading: &mut Reading,
    ) -> Result<(Property, String), String> {
        let (head, value) = (&line.bytes[..colon], &line.bytes[colon + 1..]);
        let declared = Property::of_head(&String::from_utf8_lossy(head));
        let is_quoted = declared.has_param("ENCODING", "quoted-printable");
        let is_binary = media::is_inline(&declared) && media::may_hold_data(&declared);
        let is_base64_text = media::is_inline(&declared) && !is_binary;
        let own =
            declared.param("CHARSET").filter(|_| !self.transcoded || is_quoted || is_base64_text);
        let own = own.and_then(|label| {
            let unknown = |_: &_| {
                let (name, charset) = (declared.short_name(), self.charset);
                let remedy = "name the right one in the `charset` parameter if its text looks wrong";
                reading.report(line.number, format!("{name} has the unknown CHARSET `{label:.40}`, and was read as {charset}; {remedy}"));
            };
            label.parse::<Charset>().inspect_err(unknown).ok()
        });

        let mut is_damaged = false;
        let mut decode = |bytes: &[u8]| match (own.unwrap_or(self.charset).decode(bytes), own) {
            (Some(text), _) => Ok(text.into_owned()),
            // No other charset can help here, so the rest of the card is worth more than a refusal.
            (None, Some(own)) => {
                is_damaged = true;
                Ok(own.decode_lossy(bytes).into_owned())
            }
            (None, None) => {
                Err(ebl_sheet::Error::Undecodable { line: line.number, charset: self.charset }
                    .to_string())
            }
        };

        let mut property =
            Property::of_head(&decode(head)?.replace(|c| c == '\n' || !escape::is_allowed(c), ""));
        let text = if is_quoted {
            // An encoded semicolon is text, unless the writer evidently encoded the separators too.
            let escapes_semicolons = match Syntax::of(&property) {
                Syntax::PartsOfLists => value.contains(&b';'),
                syntax => syntax == Syntax::Parts,
            };
            let mut text = String::with_capacity(value.len());
            for (index, part) in value.split(|&byte| byte == b';').enumerate() {
                let part = decode(&escape::from_quoted_printable(part))?;
                text.extend((index > 0).then_some(';'));
                text.push_str(&if escapes_semicolons { escape::bare(&part, ';') } else { part });
            }
            text
        } else if is_base64_text {
            decode(&media::from_base64(&String::from_utf8_lossy(value)))?
        } else {
            decode(value)?.replace("\\\n", "\n")
        };

        if is_damaged {
            reading.is_damaged = true;
            let remedy =
                "which overrules the `charset` parameter; what could not be read became U+FFFD";
            reading.report(
                line.number,
                format!("{} is not in its own CHARSET, {remedy}", property.short_name()),
            );
        }
        if value.contains(&b'\n')
            && !media::is_inline(&declared)
            && !matches!(&*property.name, "AGENT" | "VERSION")
        {
            reading.warn(
                line.number,
                format!("a line that is no property was joined to {}", property.short_name()),
            );
        }
        property.remove_param("CHARSET");
        if !is_binary {
            property.remove_param("ENCODING");
        }
        Ok((property, text))
    }

    fn mend_date(&self, property: &mut Property, line: u64, reading: &mut Reading) {
        let value = property.value.trim();
        if property.has_param("VALUE", "text") || date::is_standard(value) {
            property.value = value.to_owned();
            return;
        }
        match reading.date(&property.name, value, self.dates) {
            Ok(date) => property.value = date.map(|date| date.to_string()).unwrap_or_default(),
            Err(fault) => {
                reading
                    .report(line, format!("{} was kept as text: {fault}", property.short_name()));
                property.value = escape::mend(value, Syntax::Text, false);
                property.set_param("VALUE", Some("text"));
            }
        }
    }
}

/// The most values that the parameters of a line can have.
fn parameters(line: &[u8]) -> usize {
    let head = &line[..colon(line).unwrap_or(0)];
    head.iter().filter(|byte| matches!(byte, b';' | b',')).count()
}
