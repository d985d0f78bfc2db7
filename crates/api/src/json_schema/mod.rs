//! JSON Schemas that people write. They fetch nothing, and what they cost is known in advance.
//!
//! The validator cannot be interrupted, and a few references can make its work grow exponentially.
//! So a schema is measured before it is compiled (`size`), and each check before it is made
//! (`work`). What passes the limits may still take a second, so it runs [in turn](in_turn).

mod graph;
mod size;
mod work;

use std::sync::LazyLock;

use ebl_bus::{Context, Error, FairSemaphore, Result};
use jsonschema::{PatternOptions, Validator};
use serde_json::Value;
use tokio::time::Instant;

use self::graph::Graph;
pub use self::size::Budget;
use self::work::{MAX_STEPS, QUICK_STEPS};

/// Saying where a value is wrong collects the errors of every branch, so it has a limit of its own.
const MAX_ERROR_BYTES: usize = 24 << 20;

/// One for each client, and two in the process, whose memory this bounds.
static TURNS: LazyLock<FairSemaphore> = LazyLock::new(|| FairSemaphore::new(2, 1));

/// A compiled schema. It checks formats too.
pub struct Schema {
    validator: Validator,
    graph: Graph,
}

/// How a value breaks its schema. Neither part quotes the value.
#[derive(Debug)]
pub struct Violation {
    /// Where, as in `.address.city`. It is empty for the value as a whole.
    pub path: String,
    /// What is wrong there.
    pub message: String,
}

impl Schema {
    /// Fails unless `schema` is valid and within the limits. Its size is taken from `budget`.
    pub fn compile(schema: &Value, budget: &mut Budget) -> Result<Self> {
        size::charge_document(schema, budget)?;
        let graph = Graph::of(schema, budget)?;
        work::check_references(&graph)?;
        let validator = jsonschema::options()
            .with_pattern_options(PatternOptions::regex().dfa_size_limit(size::DFA_CACHE_BYTES))
            .should_validate_formats(true)
            .build(schema)
            .map_err(|error| Error::invalid(error.to_string()))?;
        Ok(Self { validator, graph })
    }

    /// Whether [`check`](Self::check) is so quick for this value that it can do without a turn.
    pub fn is_quick(&self, value: &Value) -> bool {
        work::measure(&self.graph, value, QUICK_STEPS).is_ok()
    }

    /// How `value` breaks the schema, if it does. Fails if it is too much work to find out.
    pub fn check(&self, value: &Value) -> Result<Option<Violation>> {
        let error_bytes = work::measure(&self.graph, value, MAX_STEPS)?;
        if error_bytes > MAX_ERROR_BYTES {
            let message = "it is too large, under this schema, to say where".into();
            let violation = Violation { path: String::new(), message };
            return Ok((!self.validator.is_valid(value)).then_some(violation));
        }
        Ok(self.validator.validate(value).err().map(|error| Violation {
            path: error.instance_path().to_string().replace('/', "."),
            message: error.masked().to_string(),
        }))
    }
}

/// Runs `work` on a thread that may block, after the client's earlier work with schemas.
pub async fn in_turn<T: Send + 'static>(
    cx: &Context,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = TURNS.acquire(cx.client().uid(), 1).await?;
    if cx.deadline().is_some_and(|deadline| deadline <= Instant::now()) {
        return Err(Error::overloaded("this client's schemas take too long; try again shortly"));
    }
    turn.run_blocking(work).await?
}

fn past_limit(detail: String) -> Error {
    Error::invalid(detail).with_code("schema_too_costly")
}

#[cfg(test)]
mod tests;
