//! One call that brings the server closer to the file, and how it is shown.

use std::fmt;

use ebl_api::Slug;
use ebl_bus::{Address, Operation};
use serde_json::{Map, Value, json};

pub(super) type Fields = Map<String, Value>;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Id {
    Known(String),
    /// That of the thing which the step with this title creates.
    New(String),
}

/// When a step is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    /// Whatever is referred to.
    Things,
    /// Before the links, or two groups could not change places without a cycle.
    Unnesting,
    Links,
    /// Last, so that nobody is without a right while it moves.
    Removals,
}

pub(super) struct Step {
    pub(super) title: String,
    /// The offset in the file of what asks for it.
    pub(super) at: usize,
    pub(super) stage: Stage,
    pub(super) client: Slug,
    pub(super) address: Address,
    pub(super) input: Value,
    /// The fields of the input that are ids.
    pub(super) ids: Vec<(&'static str, Id)>,
    /// Whether its reply has an id that later steps may need.
    pub(super) creates: bool,
    sign: char,
    details: Vec<String>,
}

impl Step {
    /// Adds something, unless it is shown as something else.
    pub(super) fn new<O: Operation>(client: &Slug, at: usize, title: String, input: Value) -> Self {
        Self {
            title,
            at,
            stage: Stage::Things,
            client: client.clone(),
            address: O::SPEC.address(),
            input,
            ids: Vec::new(),
            creates: false,
            sign: '+',
            details: Vec::new(),
        }
    }

    pub(super) fn with_id(mut self, field: &'static str, id: Id) -> Self {
        self.ids.push((field, id));
        self
    }

    pub(super) fn in_stage(mut self, stage: Stage) -> Self {
        if matches!(stage, Stage::Unnesting | Stage::Removals) {
            self.sign = '-';
        }
        Self { stage, ..self }
    }

    pub(super) fn creating(self) -> Self {
        Self { creates: true, ..self }
    }

    /// Shows the fields of `new`, each with its value in `old` if the thing exists.
    pub(super) fn showing(mut self, old: Option<&Value>, new: &Fields) -> Self {
        self.sign = if old.is_some() { '~' } else { '+' };
        self.details.extend(new.iter().map(|(name, value)| match old {
            Some(old) => format!("{name}: {} -> {value}", old[name]),
            None => format!("{name}: {value}"),
        }));
        self
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", self.sign, self.title)?;
        self.details.iter().try_for_each(|detail| writeln!(f, "    {detail}"))
    }
}

/// The fields that `declared` gives, and that `old` lacks or has otherwise.
pub(super) fn changes(old: Option<&Value>, declared: Value) -> Fields {
    let Value::Object(mut fields) = declared else { return Fields::new() };
    fields.retain(|name, value| !value.is_null() && old.is_none_or(|old| old[name] != *value));
    fields
}

/// The merge patch that gives `old` exactly these values, though a patch merges objects.
pub(super) fn patch(old: &Value, changes: &Fields) -> Value {
    let replacing = |(name, new): (&String, &Value)| match (&old[name], new) {
        (old @ Value::Object(members), Value::Object(new)) => {
            let mut patch = patch(old, new);
            for gone in members.keys().filter(|name| !new.contains_key(*name)) {
                patch[gone] = json!(null);
            }
            (name.clone(), patch)
        }
        _ => (name.clone(), new.clone()),
    };
    Value::Object(changes.iter().map(replacing).collect())
}
