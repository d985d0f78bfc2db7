//! The most work that a check can take, found by applying every subschema that could apply.
//!
//! It is counted in steps of a few nanoseconds, and the count stops at the limit.

use ebl_bus::{Result, json};
use serde_json::Value;

use super::graph::{Graph, Node};
use super::past_limit;

/// Applying one subschema to one value.
const SUBSCHEMA_STEPS: usize = 512;
const MAX_SUBSCHEMAS: usize = 500_000;
pub(super) const MAX_STEPS: usize = MAX_SUBSCHEMAS * SUBSCHEMA_STEPS;
pub(super) const QUICK_STEPS: usize = MAX_STEPS / 1000;
/// Formats and lengths go through the whole string.
const BYTE_STEPS: usize = 8;
const ERROR_BYTES: usize = 400;
/// The validator recurses, and a stack that overflows would end the process.
const MAX_DEPTH: usize = 256;

/// Fails if the references alone, whatever the value, go round in a circle or multiply too far.
pub(super) fn check_references(graph: &Graph) -> Result<()> {
    let mut walk = Walk { graph, steps_left: MAX_STEPS, error_bytes: 0 };
    (0..graph.0.len()).try_for_each(|node| walk.apply(node, &Value::Null, At::default()))
}

/// Fails if checking `value` could take more than `steps`. Returns what its errors could weigh.
pub(super) fn measure(graph: &Graph, value: &Value, steps: usize) -> Result<usize> {
    let mut walk = Walk { graph, steps_left: steps, error_bytes: 0 };
    walk.apply(0, value, At::default()).map(|()| walk.error_bytes)
}

struct Walk<'a> {
    graph: &'a Graph,
    steps_left: usize,
    error_bytes: usize,
}

#[derive(Clone, Copy, Default)]
struct At {
    depth: usize,
    path_bytes: usize,
    /// Whether an `unevaluated…` above asks what has been evaluated here.
    is_asked: bool,
}

impl At {
    fn within(self, name: &str) -> Self {
        Self { path_bytes: self.path_bytes + name.len(), is_asked: false, ..self }
    }
}

impl Walk<'_> {
    fn apply(&mut self, place: usize, value: &Value, at: At) -> Result<()> {
        let node = &self.graph.0[place];
        let at = At { depth: at.depth + 1, path_bytes: at.path_bytes + node.path_bytes, ..at };
        self.spend(node, value, at)?;
        for &other in &node.in_place {
            self.apply(other, value, at.within(""))?;
            if at.is_asked || node.has_unevaluated {
                self.apply(other, value, At { is_asked: true, ..at })?;
            }
        }
        match value {
            Value::Object(members) => {
                for (name, member) in members {
                    let own = node.properties.get(name).map(std::slice::from_ref);
                    for &other in
                        own.unwrap_or(&node.other_properties).iter().chain(&node.all_properties)
                    {
                        self.apply(other, member, at.within(name))?;
                    }
                    for &other in &node.property_names {
                        self.apply(other, &name.as_str().into(), at.within(name))?;
                    }
                }
            }
            Value::Array(items) => {
                let first = node
                    .first_items
                    .iter()
                    .filter_map(|&(index, it)| Some((it, items.get(index)?)));
                let all =
                    node.all_items.iter().flat_map(|&it| items.iter().map(move |item| (it, item)));
                for (other, item) in first.chain(all) {
                    self.apply(other, item, at.within(""))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Counts what `node` does by itself.
    fn spend(&mut self, node: &Node, value: &Value, at: At) -> Result<()> {
        if at.depth > MAX_DEPTH {
            return Err(past_limit(format!(
                "its nesting is past the limit of {MAX_DEPTH} subschemas; a `$ref` may lead back to itself"
            )));
        }
        let (steps, copied) = match value {
            Value::String(text) => (text.len().saturating_mul(BYTE_STEPS + node.string_steps), 0),
            Value::Object(members) => {
                // An error lists the names that are not allowed.
                let names = members.keys().map(|name| 32 + name.len()).sum::<usize>();
                (names.saturating_mul(1 + node.name_steps), names)
            }
            Value::Array(_) if node.has_unique_items || node.has_unevaluated => {
                let weight = json::weight_of(value);
                (BYTE_STEPS * weight, weight)
            }
            Value::Array(items) => (items.len() + node.first_items.len(), 0),
            _ => (0, 0),
        };
        let steps = steps.saturating_add(SUBSCHEMA_STEPS + node.weight / 16);
        self.error_bytes =
            self.error_bytes.saturating_add(ERROR_BYTES + at.path_bytes + node.weight + copied);
        self.steps_left = self.steps_left.checked_sub(steps).ok_or_else(|| {
            past_limit(format!(
                "its expanded size is past the limit, which is the work of applying {MAX_SUBSCHEMAS} subschemas"
            ))
        })?;
        Ok(())
    }
}
