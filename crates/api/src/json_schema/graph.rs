//! Which subschemas a schema applies to what, with its references resolved.
//!
//! The keywords of all drafts count, and every branch, so this is never less than what is applied.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use ebl_bus::{Error, Result, json};
use jsonschema::{Draft, Registry, uri};
use serde_json::Value;

use super::past_limit;
use super::size::{self, Budget};

const REFERENCES: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];
/// The keywords that are gone through for each value, or copied into each error.
const COPIED: [&str; 7] =
    ["const", "enum", "required", "dependentRequired", "dependencies", "not", "pattern"];

/// The subschemas that can be reached. The first is the root.
pub(super) struct Graph(pub(super) Vec<Node>);

/// One subschema. It knows others by their place in the graph.
#[derive(Default)]
pub(super) struct Node {
    /// Applied to the same value.
    pub(super) in_place: Vec<usize>,
    pub(super) properties: HashMap<String, usize>,
    pub(super) other_properties: Vec<usize>,
    pub(super) all_properties: Vec<usize>,
    pub(super) property_names: Vec<usize>,
    pub(super) first_items: Vec<(usize, usize)>,
    pub(super) all_items: Vec<usize>,
    /// `unevaluatedProperties` and `unevaluatedItems` go through those in place once more.
    pub(super) has_unevaluated: bool,
    pub(super) has_unique_items: bool,
    /// The steps for each byte of a string, and of a property's name.
    pub(super) string_steps: usize,
    pub(super) name_steps: usize,
    /// The weight of its own keywords.
    pub(super) weight: usize,
    /// What it adds to the paths of errors below it.
    pub(super) path_bytes: usize,
}

/// Where in a [`Node`] a subschema belongs.
enum Edge<'a> {
    InPlace,
    Property(&'a str),
    OtherProperties,
    AllProperties,
    PropertyNames,
    Item(usize),
    AllItems,
}

impl Graph {
    /// Charges `budget` for the patterns that it meets.
    pub(super) fn of(root: &Value, budget: &mut Budget) -> Result<Self> {
        let invalid = |error: jsonschema::ReferencingError| Error::invalid(error.to_string());
        let draft = Draft::default().detect(root);
        let resource = draft.create_resource_ref(root);
        let base = uri::from_str(resource.id().unwrap_or("json-schema:///")).map_err(invalid)?;
        let registry = Registry::new().add(base.as_str(), resource).map_err(invalid)?;
        let registry = registry.draft(draft).skip_ignored_conditionals();
        let registry =
            registry.retrieve_known_draft_meta_schemas(true).prepare().map_err(invalid)?;

        let mut dynamic_anchors = Vec::new();
        find_dynamic_anchors(root, &mut dynamic_anchors);
        let mut found = vec![(root, registry.resolver(base), draft)];
        let mut places = HashMap::from([(std::ptr::from_ref(root), 0)]);
        let (mut nodes, mut patterns) = (Vec::new(), HashMap::new());
        while let Some((schema, resolver, draft)) = found.get(nodes.len()).cloned() {
            // It may lie outside the document, in a draft's own schema.
            dynamic_anchors.extend(Some(schema).filter(|it| is_dynamic_anchor(it)));
            let mut node = Node::of(schema, |pattern| match patterns.entry(pattern) {
                Entry::Occupied(known) => Ok(*known.get()),
                Entry::Vacant(new) => Ok(*new.insert(size::charge_pattern(pattern, budget)?)),
            })?;
            let mut next = Vec::new();
            for (edge, subschema) in subschemas(schema) {
                let draft = draft.detect(subschema);
                let resolver = resolver.in_subresource(draft.create_resource_ref(subschema));
                next.push((edge, (subschema, resolver.map_err(invalid)?, draft)));
            }
            // The validator reports a reference that leads nowhere, unless its draft ignores it.
            let references = REFERENCES.iter().filter_map(|keyword| schema[keyword].as_str());
            let targets = references.filter_map(|reference| resolver.lookup(reference).ok());
            next.extend(targets.map(|target| (Edge::InPlace, target.into_inner())));
            for (edge, target) in next {
                let place = *places.entry(std::ptr::from_ref(target.0)).or_insert(found.len());
                if place == found.len() {
                    found.push(target);
                }
                node.add(edge, place);
            }
            nodes.push(node);
        }
        // With more, where a reference leads would depend on the way to it.
        if dynamic_anchors.iter().any(|it| !std::ptr::eq(*it, dynamic_anchors[0])) {
            let detail =
                "it is past the limit of one `$dynamicAnchor` or `$recursiveAnchor`; use `$ref`";
            return Err(past_limit(detail.into()));
        }
        Ok(Self(nodes))
    }
}

fn is_dynamic_anchor(schema: &Value) -> bool {
    schema["$dynamicAnchor"].is_string() || schema["$recursiveAnchor"] == true
}

fn find_dynamic_anchors<'a>(value: &'a Value, found: &mut Vec<&'a Value>) {
    found.extend(Some(value).filter(|it| is_dynamic_anchor(it)));
    for inner in items(value).chain(members(value).map(|(_, member)| member)) {
        find_dynamic_anchors(inner, found);
    }
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, member)| (&**name, member))
}

/// Those that are written within `schema`.
fn subschemas(schema: &Value) -> Vec<(Edge<'_>, &Value)> {
    let mut found = Vec::new();
    for (keyword, value) in members(schema) {
        match keyword {
            "allOf" | "anyOf" | "oneOf" => found.extend(items(value).map(|it| (Edge::InPlace, it))),
            "not" | "if" | "then" | "else" | "contentSchema" => found.push((Edge::InPlace, value)),
            "dependentSchemas" | "dependencies" => {
                found.extend(members(value).map(|(_, it)| (Edge::InPlace, it)));
            }
            "properties" => {
                found.extend(members(value).map(|(name, it)| (Edge::Property(name), it)))
            }
            "patternProperties" => {
                found.extend(members(value).map(|(_, it)| (Edge::AllProperties, it)));
            }
            "additionalProperties" | "unevaluatedProperties" => {
                found.push((Edge::OtherProperties, value));
            }
            "propertyNames" => found.push((Edge::PropertyNames, value)),
            "prefixItems" | "items" if value.is_array() => {
                found.extend(items(value).enumerate().map(|(index, it)| (Edge::Item(index), it)));
            }
            "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
                found.push((Edge::AllItems, value));
            }
            _ => {}
        }
    }
    found.retain(|(_, it)| it.is_object() || it.is_boolean());
    found
}

impl Node {
    fn of<'a>(
        schema: &'a Value,
        mut steps_of: impl FnMut(&'a str) -> Result<usize>,
    ) -> Result<Self> {
        let name_patterns = || members(&schema["patternProperties"]).map(|(pattern, _)| pattern);
        let references = REFERENCES.iter().filter_map(|keyword| schema[keyword].as_str());
        let copied = COPIED.iter().filter_map(|keyword| schema.get(keyword));
        let names = members(&schema["properties"]).map(|(name, _)| 32 + name.len());
        Ok(Self {
            has_unevaluated: members(schema).any(|(name, _)| name.starts_with("unevaluated")),
            has_unique_items: schema["uniqueItems"] == true,
            string_steps: schema["pattern"].as_str().map_or(Ok(0), &mut steps_of)?,
            name_steps: name_patterns().map(steps_of).sum::<Result<_>>()?,
            weight: copied.map(json::weight_of).chain(names).sum(),
            path_bytes: 16 + references.chain(name_patterns()).map(str::len).sum::<usize>(),
            ..Self::default()
        })
    }

    fn add(&mut self, edge: Edge<'_>, place: usize) {
        match edge {
            Edge::InPlace => self.in_place.push(place),
            Edge::Property(name) => drop(self.properties.insert(name.into(), place)),
            Edge::OtherProperties => self.other_properties.push(place),
            Edge::AllProperties => self.all_properties.push(place),
            Edge::PropertyNames => self.property_names.push(place),
            Edge::Item(index) => self.first_items.push((index, place)),
            Edge::AllItems => self.all_items.push(place),
        }
    }
}
