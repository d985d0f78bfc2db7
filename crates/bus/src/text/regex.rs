//! The one dialect that every subscriber gets: `fancy-regex`'s, as an unanchored search.
//!
//! A regex that needs no backtracking is rewritten for `regex-automata`, which takes linear time
//! and can try many at once. Both read it through one parser, so they cannot differ on its meaning.

use std::fmt::Display;
use std::time::{Duration, Instant};

use fancy_regex::{Assertion, Expr};
use regex_automata::{Input, meta};

use super::cost;
use super::spares::CachePool;
use crate::{Captures, Error, Result, case_folding_bytes};

const MAX_COMPILED_BYTES: usize = 2 << 20;
/// What the parts of a regex with backtracking may take in sum, and any one search while it runs.
const MAX_WORKING_BYTES: usize = 16 << 20;
const MAX_SPARE_CACHE_BYTES: usize = 2 << 10;
const MAX_DFA_CACHE_BYTES: usize = 32 << 10;
const MAX_INSTRUCTIONS: usize = 10_000;
const MAX_GROUPS: usize = 100;
const MAX_BACKTRACKS: usize = 100_000;
/// Lookaround can read the text again from each place in it, which counts as no backtracking.
const MAX_SEARCH_TIME: Duration = Duration::from_millis(250);

pub(crate) struct Regex {
    source: String,
    engine: Engine,
    bytes: usize,
}

enum Engine {
    Linear { source: String, regex: meta::Regex, caches: CachePool<meta::Cache>, steps: usize },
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
        let (engine, bytes) = if expression.has_descendant_or_self(needs_backtracking) {
            backtracking(source, &expression)?
        } else {
            linear(&expression)?
        };
        let regex = Self { source: source.into(), engine, bytes };
        if regex.groups() > MAX_GROUPS {
            return Err(refused(format!("it has over {MAX_GROUPS} groups")));
        }
        Ok(regex)
    }

    /// The memory that it keeps, with its share of an index.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The most steps that one byte of a text can take.
    pub(super) fn steps(&self) -> usize {
        match self.engine {
            Engine::Linear { steps, .. } => steps,
            Engine::Backtracking(_) => usize::MAX,
        }
    }

    pub(super) fn source(&self) -> &str {
        &self.source
    }

    /// The same regex for `regex-automata`, unless it needs backtracking.
    pub(super) fn linear(&self) -> Option<&str> {
        match &self.engine {
            Engine::Linear { source, .. } => Some(source),
            Engine::Backtracking(_) => None,
        }
    }

    pub(super) fn groups(&self) -> usize {
        match &self.engine {
            Engine::Linear { regex, .. } => regex.captures_len() - 1,
            Engine::Backtracking(regex) => regex.captures_len() - 1,
        }
    }

    /// Fails if the search passes the backtracking limit, or has taken too long.
    pub(super) fn captures(&self, text: &str) -> Result<Option<Captures>> {
        self.captures_within(MAX_SEARCH_TIME, text)
    }

    fn captures_within(&self, time: Duration, text: &str) -> Result<Option<Captures>> {
        Ok(match &self.engine {
            Engine::Linear { regex, caches, .. } => {
                let mut cache = caches.take_or(|| regex.create_cache());
                let mut found = regex.create_captures();
                regex.search_captures_with(&mut cache, &Input::new(text), &mut found);
                if cache.memory_usage() <= MAX_SPARE_CACHE_BYTES {
                    caches.put_back(cache);
                }
                let groups =
                    found.iter().skip(1).map(|group| group.map_or("", |g| &text[g.range()]));
                found.is_match().then(|| groups.collect())
            }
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
        let anchor = if source.starts_with('^') { "" } else { ", or start it with ^" };
        Error::invalid(format!(
            "the regex `{source}` gave up on a text; simplify it{anchor}: {error}"
        ))
        .with_code("regex_too_costly")
    }
}

fn linear(expression: &Expr) -> Result<(Engine, usize)> {
    let mut source = String::new();
    expression.to_str(&mut source, 0);
    let folding = case_folding_bytes(&source);
    if folding > MAX_COMPILED_BYTES {
        return Err(too_large(MAX_COMPILED_BYTES));
    }
    // The index has found the match already. A DFA for each regex would only find it again.
    let config = meta::Config::new().dfa(false).hybrid(false).onepass(false);
    let config = config.nfa_size_limit(Some(MAX_COMPILED_BYTES));
    let regex = meta::Builder::new().configure(config).build(&source).map_err(|error| {
        error.syntax_error().map_or_else(|| too_large(MAX_COMPILED_BYTES), refused)
    })?;
    // A search notes every group for every state.
    if regex.memory_usage().saturating_mul(regex.captures_len()) > MAX_WORKING_BYTES {
        return Err(too_large(MAX_WORKING_BYTES));
    }
    let bytes = 2 * (regex.memory_usage() + source.len() + MAX_SPARE_CACHE_BYTES) + folding;
    let (caches, steps) = (CachePool::default(), cost::steps(expression));
    Ok((Engine::Linear { source, regex, caches, steps }, bytes))
}

fn backtracking(source: &str, expression: &Expr) -> Result<(Engine, usize)> {
    let bytes = cost::backtracking_bytes(expression, MAX_WORKING_BYTES)
        .ok_or_else(|| too_large(MAX_WORKING_BYTES))?;
    let mut builder = fancy_regex::RegexOptionsBuilder::new();
    builder.backtrack_limit(MAX_BACKTRACKS).max_prog_size(MAX_INSTRUCTIONS);
    builder.delegate_size_limit(MAX_COMPILED_BYTES).delegate_dfa_size_limit(MAX_DFA_CACHE_BYTES);
    Ok((Engine::Backtracking(builder.build(source.into()).map_err(refused)?), bytes))
}

fn too_large(limit: usize) -> Error {
    refused(format_args!(
        r"it is too large when compiled, at over {} MiB; write \w+ or [A-Za-z]{{1,64}} for \w{{1,64}}",
        limit >> 20
    ))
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
