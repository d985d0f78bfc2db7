//! The catalogue, for people.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use ebl_bus::Access;
use ebl_introspection::{FieldDescription, OperationDescription, ValueKind};
use serde_json::json;

pub(super) fn list(operations: &[OperationDescription]) -> Result<()> {
    ensure!(!operations.is_empty(), "no operation matches; `ebl call --list` shows all");
    let width = widest(operations.iter().map(|operation| operation.address.as_str()));
    for OperationDescription { address, summary, .. } in operations {
        writeln!(io::stdout(), "{:width$}  {summary}", address.as_str())?;
    }
    Ok(())
}

pub(super) fn one(operation: &OperationDescription) -> Result<()> {
    let OperationDescription { address, summary, description, permission, fields, .. } = operation;
    let mut out = io::stdout();
    writeln!(out, "{address}: {summary}\n")?;
    if !description.is_empty() {
        writeln!(out, "{description}\n")?;
    }
    let who = match operation.access {
        Access::Public => "anyone".into(),
        Access::Own => "anyone who is signed in, for themselves".into(),
        Access::Operator => format!("a grant of {permission} in system"),
        _ => format!("a grant of {permission}"),
    };
    let facts = [
        ("Who:", Some(who)),
        ("Route:", operation.route.clone()),
        ("Takes:", operation.upload.first().map(|_| "a file, with --file".into())),
        ("Gives:", operation.download.then(|| "a file, on stdout or with --output".into())),
        ("Example:", operation.example.as_ref().map(|input| json!(input).to_string())),
    ];
    for (label, fact) in facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))) {
        writeln!(out, "{label:9}{fact}")?;
    }
    if !fields.is_empty() {
        writeln!(out, "\nFields:")?;
    }
    let types: Vec<String> = fields.iter().map(type_of).collect();
    let name_width = widest(fields.iter().map(|field| field.name.as_str()));
    let type_width = widest(types.iter().map(String::as_str));
    for (FieldDescription { name, description, .. }, kind) in fields.iter().zip(types) {
        writeln!(out, "  {name:name_width$}  {kind:type_width$}  {description}")?;
    }
    Ok(())
}

fn type_of(field: &FieldDescription) -> String {
    let kind = match field.kind {
        _ if !field.choices.is_empty() => &field.choices.join("|"),
        ValueKind::String => "text",
        ValueKind::Integer => "integer",
        ValueKind::Number => "number",
        ValueKind::Boolean => "true|false",
        ValueKind::Object => "object",
        ValueKind::Any => "JSON",
    };
    let list = if field.list { "list of " } else { "" };
    format!("{list}{kind}{}", if field.required { ", required" } else { "" })
}

fn widest<'a>(texts: impl Iterator<Item = &'a str>) -> usize {
    texts.map(|text| text.chars().count()).max().unwrap_or_default()
}
