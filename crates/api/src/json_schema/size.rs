//! The memory that a schema takes once it is compiled, estimated from above.

use ebl_bus::{Error, Result};
use jsonschema_regex::Search;
use regex_automata::nfa::thompson::NFA;
use serde_json::Value;

use super::past_limit;

const MAX_COMPILED_BYTES: usize = 16 << 20;
/// Translating a pattern takes more than linear time.
const MAX_PATTERN_BYTES: usize = 4096;
/// What each pattern may use to remember its states while it runs, in each direction.
pub(super) const DFA_CACHE_BYTES: usize = 16 << 10;
const BYTES_PER_VALUE: usize = 192;

/// The bytes that are left for one schema, or for several that are kept together.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(MAX_COMPILED_BYTES)
    }
}

impl Budget {
    fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or_else(too_large)?;
        Ok(())
    }
}

fn too_large() -> Error {
    past_limit(format!(
        "its compiled size is past the limit of {} MiB; use fewer or simpler patterns, and `maxLength` in place of a count",
        MAX_COMPILED_BYTES >> 20
    ))
}

/// Charges for all but the patterns.
pub(super) fn charge_document(schema: &Value, budget: &mut Budget) -> Result<()> {
    charge(schema, 0, budget)
}

/// Each keyword keeps its own location, as a pointer and as a URI.
fn charge(value: &Value, location: usize, budget: &mut Budget) -> Result<()> {
    budget.spend(BYTES_PER_VALUE + 4 * location)?;
    match value {
        Value::Array(items) => items.iter().try_for_each(|it| charge(it, location + 4, budget)),
        Value::Object(members) => {
            let named = value["patternProperties"].as_object().into_iter().flat_map(|it| it.keys());
            let mut patterns = named.map(String::as_str).chain(value["pattern"].as_str());
            if patterns.any(|pattern| pattern.len() > MAX_PATTERN_BYTES) {
                let detail = format!("a pattern is past the limit of {MAX_PATTERN_BYTES} bytes");
                return Err(past_limit(detail));
            }
            let id = value["$id"].as_str().or(value["id"].as_str()).map_or(0, str::len);
            members.iter().try_for_each(|(name, it)| charge(it, location + id + name.len(), budget))
        }
        _ => Ok(()),
    }
}

/// Charges for a pattern, and returns the most steps that it takes for each byte of a text.
///
/// One that is not valid is free, as the validator refuses it.
pub(super) fn charge_pattern(pattern: &str, budget: &mut Budget) -> Result<usize> {
    let Ok(translated) = jsonschema_regex::to_rust_regex(pattern) else { return Ok(1) };
    budget.spend(4 * ebl_bus::case_folding_bytes(&translated))?;
    let searched = match jsonschema_regex::search_form(pattern, &translated) {
        // Its characters are only counted, in a table of the class.
        Some(Search::RepeatedClass(_)) => return budget.spend(DFA_CACHE_BYTES).map(|()| 1),
        Some(Search::Collapsed(shorter)) => shorter.into(),
        None => translated,
    };
    // The automaton that runs backwards takes up to three times as much again.
    let config = NFA::config().nfa_size_limit(Some(budget.0 / 4));
    let nfa = match NFA::compiler().configure(config).build(&searched) {
        Ok(nfa) => nfa,
        Err(error) if error.size_limit().is_some() => return Err(too_large()),
        Err(_) => return Ok(1),
    };
    let (states, slots) = (nfa.states().len(), nfa.group_info().slot_len());
    // With groups, a table of up to 1 MiB is built to find them in one pass.
    let row = 8 * nfa.byte_classes().alphabet_len().next_power_of_two();
    let one_pass = if slots > 2 { (states * row).min(1 << 20) } else { 0 };
    budget.spend(4 * nfa.memory_usage() + 16 * states * slots + one_pass + 2 * DFA_CACHE_BYTES)?;
    Ok(states)
}
