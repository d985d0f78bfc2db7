//! The one dialect that every subscriber gets: `fancy-regex`'s, as an unanchored search.
//!
//! A regex that needs no backtracking is rewritten for the `regex` crate, which takes linear time
//! and can try many at once. Both read it through one parser, so they cannot differ on its meaning.

use std::fmt::Display;
use std::time::{Duration, Instant};

use fancy_regex::{Assertion, Expr};

use crate::{Captures, Error, Result};

const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_INSTRUCTIONS: usize = 10_000;
const MAX_GROUPS: usize = 100;
const MAX_BACKTRACKS: usize = 100_000;
/// Lookaround can read the text again from each place in it, which counts as no backtracking.
const MAX_SEARCH_TIME: Duration = Duration::from_millis(250);

pub(crate) struct Regex {
    source: String,
    engine: Engine,
}

enum Engine {
    Linear(regex::Regex),
    Backtracking(fancy_regex::Regex),
}

impl Regex {
    pub(super) fn within(max_bytes: usize, source: &str) -> Result<Self> {
        if source.len() > max_bytes {
            return Err(refused(format!("it has over {max_bytes} bytes")));
        }
        Self::new(source)
    }

    pub(crate) fn new(source: &str) -> Result<Self> {
        let expression = Expr::parse_tree(source).map_err(refused)?.expr;
        let engine = if expression.has_descendant_or_self(needs_backtracking) {
            let mut builder = fancy_regex::RegexOptionsBuilder::new();
            builder.backtrack_limit(MAX_BACKTRACKS).max_prog_size(MAX_INSTRUCTIONS);
            builder.delegate_size_limit(MAX_COMPILED_BYTES);
            Engine::Backtracking(builder.build(source.into()).map_err(refused)?)
        } else {
            let mut linear = String::new();
            expression.to_str(&mut linear, 0);
            // The sieve has found the match already. A DFA for each regex would only find it again.
            let mut builder = regex::RegexBuilder::new(&linear);
            let built = builder.size_limit(MAX_COMPILED_BYTES).dfa_size_limit(0).build();
            Engine::Linear(built.map_err(|error| match error {
                regex::Error::CompiledTooBig(_) => refused(
                    r"it is too large when compiled; write \w+ or [A-Za-z]{1,64} for \w{1,64}",
                ),
                error => refused(error),
            })?)
        };
        let regex = Self { source: source.into(), engine };
        if regex.groups() > MAX_GROUPS {
            return Err(refused(format!("it has over {MAX_GROUPS} groups")));
        }
        Ok(regex)
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The same regex for the `regex` crate, unless it needs backtracking.
    pub(super) fn linear(&self) -> Option<&str> {
        match &self.engine {
            Engine::Linear(regex) => Some(regex.as_str()),
            Engine::Backtracking(_) => None,
        }
    }

    pub(super) fn groups(&self) -> usize {
        match &self.engine {
            Engine::Linear(regex) => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    /// Fails if the search passes the backtracking limit, or has taken too long.
    pub(super) fn captures(&self, text: &str) -> Result<Option<Captures>> {
        self.captures_within(MAX_SEARCH_TIME, text)
    }

    fn captures_within(&self, time: Duration, text: &str) -> Result<Option<Captures>> {
        Ok(match &self.engine {
            Engine::Linear(regex) => regex.captures(text).map(|found| {
                found.iter().skip(1).map(|group| group.map_or("", |g| g.as_str())).collect()
            }),
            Engine::Backtracking(regex) => {
                let started = Instant::now();
                let found = regex.captures(text).map_err(|error| self.too_costly(error))?;
                if started.elapsed() >= time {
                    return Err(self.too_costly(format_args!("it took over {time:?}")));
                }
                found.map(|found| {
                    found.iter().skip(1).map(|group| group.map_or("", |g| g.as_str())).collect()
                })
            }
        })
    }

    fn too_costly(&self, error: impl Display) -> Error {
        let source = &self.source;
        Error::invalid(format!(
            "the regex `{source}` gave up on a text; simplify it, or start it with ^: {error}"
        ))
        .with_code("regex_too_costly")
    }
}

/// Lists what is safe, since `to_str` panics on the rest and the parser may learn more.
fn needs_backtracking(expression: &Expr) -> bool {
    !matches!(
        expression,
        Expr::Empty
            | Expr::Any { .. }
            | Expr::Literal { .. }
            | Expr::Delegate { .. }
            | Expr::Concat(_)
            | Expr::Alt(_)
            | Expr::Group(_)
            | Expr::Repeat { .. }
            | Expr::Assertion(
                Assertion::StartText
                    | Assertion::EndText
                    | Assertion::StartLine { .. }
                    | Assertion::EndLine { .. }
                    | Assertion::WordBoundary
                    | Assertion::NotWordBoundary
            )
    )
}

fn refused(reason: impl Display) -> Error {
    Error::invalid(format!("the regex is refused: {reason}")).with_code("bad_regex")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_search_that_can_backtrack_is_held_to_a_time() {
        let search = |regex| Regex::new(regex).unwrap().captures_within(Duration::ZERO, "an error");
        assert_eq!(search("(?=.*error)(.*)").unwrap_err().code(), "regex_too_costly");
        assert!(search("(.*)error").unwrap().is_some());
    }
}
