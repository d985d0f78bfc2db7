//! The one dialect that every subscriber gets: `fancy-regex`'s, as an unanchored search.
//!
//! A regex that needs no backtracking is rewritten for the `regex` crate, which takes linear time
//! and can try many at once. Both read it through one parser, so they cannot differ on its meaning.

use std::fmt::Display;

use fancy_regex::{Assertion, Expr};

use crate::{Captures, Error, Result};

const MAX_COMPILED_BYTES: usize = 2 << 20;
const MAX_INSTRUCTIONS: usize = 10_000;
const MAX_GROUPS: usize = 100;
const MAX_BACKTRACKS: usize = 100_000;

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
            let built = regex::RegexBuilder::new(&linear).size_limit(MAX_COMPILED_BYTES).build();
            Engine::Linear(built.map_err(refused)?)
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

    /// Fails if the search passes the backtracking limit.
    pub(super) fn captures(&self, text: &str) -> Result<Option<Captures>> {
        Ok(match &self.engine {
            Engine::Linear(regex) => regex.captures(text).map(|found| {
                found.iter().skip(1).map(|group| group.map_or("", |g| g.as_str())).collect()
            }),
            Engine::Backtracking(regex) => {
                regex.captures(text).map_err(|error| self.too_costly(&error))?.map(|found| {
                    found.iter().skip(1).map(|group| group.map_or("", |g| g.as_str())).collect()
                })
            }
        })
    }

    fn too_costly(&self, error: &fancy_regex::Error) -> Error {
        let source = &self.source;
        Error::invalid(format!("the regex `{source}` gave up on a text; simplify it: {error}"))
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
