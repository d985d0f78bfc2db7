//! Users as JSON objects: one on each line, or a list of them. Either is read one object at a time.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;
use std::io::{self, BufReader, Read};

use ebl_api::columns::MappedColumn;
use ebl_bus::json::{self, Members};
use ebl_bus::{Error, Result};
use ebl_sheet::{Lines, Mapping, Upload};
use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

use super::columns::{self, Column};
use super::layout::{self, Layout};
use super::rows::{MAX_ROW_BYTES, Row, cause, refusal, too_large};
use crate::rules::MAX_VALUES;

/// In one object, and listed for the whole file.
const MAX_MEMBERS: usize = 500;
/// The members under which Google and Microsoft Graph have their lists.
const LISTS: [&str; 2] = ["users", "value"];

pub(super) enum Form {
    Lines,
    List,
}

impl Form {
    /// `None` if the file that starts so is no JSON.
    pub(super) fn of(head: &str) -> Option<Self> {
        const OF_LISTS: [&str; 6] = [
            "[{",
            "[]",
            r#"{"users":["#,
            r#"{"value":["#,
            r#"{"@odata."#,
            r#"{"kind":"admin#directory#users""#,
        ];
        let start = String::from_iter(head.chars().filter(|c| !c.is_whitespace()).take(40));
        if OF_LISTS.iter().any(|it| start.starts_with(it)) {
            return Some(Self::List);
        }
        start.starts_with('{').then_some(Self::Lines)
    }
}

pub(super) fn read(
    upload: Upload<impl Read>,
    form: Form,
    mapping: &Mapping,
    take: impl FnMut(Row) -> Result<()>,
) -> Result<Vec<MappedColumn>> {
    let mut objects = Objects {
        mapping,
        take,
        layout: Layout::default(),
        mapped: Vec::new(),
        told: HashSet::new(),
    };
    match form {
        Form::Lines => lines(upload, &mut objects)?,
        Form::List => list(upload.into_utf8(), &mut |line, text| objects.read(line, text))?,
    }
    Ok(objects.mapped)
}

/// Turns objects into rows.
struct Objects<'a, F> {
    mapping: &'a Mapping,
    take: F,
    /// That of the last object, which the next is likely to share.
    layout: Layout,
    mapped: Vec<MappedColumn>,
    /// The problems with members, each of which is told once.
    told: HashSet<String>,
}

impl<F: FnMut(Row) -> Result<()>> Objects<'_, F> {
    fn read(&mut self, line: u64, text: &str) -> Result<()> {
        let mut omissions = Vec::new();
        let fields = self
            .values(text)
            .and_then(|values| columns::fields(self.layout.cells(values), &mut omissions));
        for problem in std::mem::take(&mut self.layout.problems) {
            if !self.told.contains(&problem) {
                (self.take)(Row::aside(line, &problem))?;
                self.told.extend((self.told.len() < MAX_MEMBERS).then_some(problem));
            }
        }
        (self.take)(Row { omissions, ..Row::new(line, fields) })
    }

    /// Those of an object, in the order of the layout that it leaves.
    fn values(&mut self, text: &str) -> Result<Vec<Value>> {
        // There is room for `attributes` and `preferences` at their largest.
        let Members(members) = json::parse(text.as_bytes(), 2 * MAX_VALUES + MAX_MEMBERS)?;
        let flat =
            members.into_iter().flat_map(|(title, value)| flattened(title, value, self.mapping));
        let (titles, values): (Vec<_>, Vec<_>) = flat.take(MAX_MEMBERS + 1).unzip();
        if titles.len() > MAX_MEMBERS {
            return Err(Error::too_large(format!("a user may have {MAX_MEMBERS} fields at most")));
        }
        if titles != self.layout.titles {
            self.layout = Layout::new(titles, self.mapping, "field")?;
            for column in &self.layout.mapped {
                if self.mapped.len() < MAX_MEMBERS && !self.mapped.contains(column) {
                    self.mapped.push(column.clone());
                }
            }
        }
        Ok(values)
    }
}

/// The members of an object that is no field by itself, under names such as `profile.login`.
fn flattened(title: String, value: Value, mapping: &Mapping) -> Vec<(String, Value)> {
    let is_whole = |title: &str| match mapping.field_of(usize::MAX, title) {
        None => matches!(layout::column(title), Some(Column::Json(_) | Column::Attribute(_))),
        Some(_) => true,
    };
    match value {
        Value::Object(members) if !is_whole(&title) => members
            .into_iter()
            .map(|(name, value)| (format!("{title:.256}.{name}"), value))
            .collect(),
        value => vec![(title, value)],
    }
}

fn lines(
    upload: Upload<impl Read>,
    objects: &mut Objects<impl FnMut(Row) -> Result<()>>,
) -> Result<()> {
    let (file, charset) = upload.into_text();
    let lines = Lines::new(file, charset, MAX_ROW_BYTES);
    let charset = lines.charset();
    for line in lines {
        let ebl_sheet::Line { number, bytes, .. } = line.map_err(cause)?;
        let fault = match charset.decode(&bytes) {
            _ if bytes.len() > MAX_ROW_BYTES => too_large(),
            None => refusal(ebl_sheet::Error::Undecodable { line: number, charset }),
            Some(text) => {
                match text.trim().trim_end_matches(',') {
                    "" => {}
                    text => objects.read(number, text)?,
                }
                continue;
            }
        };
        (objects.take)(Row::new(number, Err(fault)))?;
    }
    Ok(())
}

/// How far a list has been read.
#[derive(Default)]
struct Position {
    line_ends: Cell<u64>,
    /// Since the last object.
    bytes: Cell<usize>,
}

struct Counted<'a, R>(R, &'a Position);

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (length, Position { line_ends, bytes }) = (self.0.read(buffer)?, self.1);
        line_ends.update(|count| count + line_ends_in(&buffer[..length]));
        bytes.update(|count| count + length);
        if bytes.get() > MAX_ROW_BYTES { Err(io::Error::other(too_large())) } else { Ok(length) }
    }
}

fn line_ends_in(text: &[u8]) -> u64 {
    text.iter().filter(|byte| **byte == b'\n').count() as u64
}

fn list(file: impl Read, read: &mut dyn FnMut(u64, &str) -> Result<()>) -> Result<()> {
    let position = Position::default();
    let mut parser =
        serde_json::Deserializer::from_reader(Counted(BufReader::new(file), &position));
    let mut list = List { position: &position, read, last_line: 0, failure: None };
    match ((&mut list).deserialize(&mut parser).and_then(|()| parser.end()), list.failure) {
        (_, Some(failure)) => Err(failure),
        (Err(error), _) if error.is_io() => Err(cause(error.into())),
        (Err(error), _) => {
            Err(Error::invalid(format!("the list of users is not whole JSON: {error}")))
        }
        (Ok(()), _) => Ok(()),
    }
}

struct List<'a> {
    position: &'a Position,
    read: &'a mut dyn FnMut(u64, &str) -> Result<()>,
    last_line: u64,
    /// Why `read` has stopped the parser.
    failure: Option<Error>,
}

impl<'de> DeserializeSeed<'de> for &mut List<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut List<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of users")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(name) = members.next_key::<String>()? {
            match LISTS.contains(&&*name) {
                true => members.next_value_seed(&mut *self)?,
                false => drop(members.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut objects: A) -> Result<(), A::Error> {
        while let Some(object) = objects.next_element::<Box<RawValue>>()? {
            self.position.bytes.set(0);
            // Objects that share a line are counted instead.
            let line = 1 + self.position.line_ends.get() - line_ends_in(object.get().as_bytes());
            self.last_line = line.max(self.last_line + 1);
            if let Err(failure) = (self.read)(self.last_line, object.get()) {
                self.failure = Some(failure);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}
