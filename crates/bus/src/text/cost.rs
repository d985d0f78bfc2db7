//! What a regex would cost, read off its syntax before anything large is built.

use std::collections::HashMap;

use fancy_regex::Expr;
use regex_automata::nfa::thompson::NFA;

use crate::case_folding_bytes;

/// `fancy-regex` inlines a group's call of itself this often.
const MAX_SELF_CALLS: usize = 19;
/// It compiles by recursion, so deeper calls could burst the stack.
const MAX_DEPTH: usize = 128;
/// Each part that does not backtrack may get an engine of its own, with caches.
const ENGINE_BYTES: usize = 128 << 10;
/// An engine reads in both directions, and its caches grow with it.
const COPIES_IN_AN_ENGINE: usize = 6;
const STATE_BYTES: usize = 32;

/// How often the compiler writes out the child of `expression`.
fn repeats(expression: &Expr) -> usize {
    match *expression {
        Expr::Repeat { lo, hi: usize::MAX, .. } => lo.max(1),
        Expr::Repeat { hi, .. } => hi.max(1),
        _ => 1,
    }
}

/// The most steps that a search without backtracking takes for one byte of text.
pub(super) fn steps(expression: &Expr) -> usize {
    let within = expression.children_iter().map(steps).fold(1, usize::saturating_add);
    within.saturating_mul(repeats(expression))
}

/// The memory that a regex with backtracking may come to take, or `None` if that is over `limit`.
/// The engine bounds each of its parts, and not their sum.
pub(super) fn backtracking_bytes(expression: &Expr, limit: usize) -> Option<usize> {
    let mut groups = vec![expression];
    collect_groups(expression, &mut groups);
    let mut estimate = Estimate { groups, calls: Vec::new(), classes: HashMap::new(), left: limit };
    estimate.add(expression, 1, 0)?;
    Some(limit - estimate.left)
}

fn collect_groups<'a>(expression: &'a Expr, groups: &mut Vec<&'a Expr>) {
    if let Expr::Group(_) = expression {
        groups.push(expression);
    }
    expression.children_iter().for_each(|child| collect_groups(child, groups));
}

struct Estimate<'a> {
    /// By their numbers.
    groups: Vec<&'a Expr>,
    /// The groups whose calls are being inlined.
    calls: Vec<usize>,
    classes: HashMap<String, usize>,
    left: usize,
}

impl<'a> Estimate<'a> {
    fn add(&mut self, expression: &'a Expr, copies: usize, depth: usize) -> Option<()> {
        let (states, engine) = match expression {
            Expr::Delegate { .. } | Expr::Any { .. } => (self.class_bytes(expression)?, 0),
            Expr::Concat(_) | Expr::Repeat { .. } => (STATE_BYTES, ENGINE_BYTES),
            _ => (STATE_BYTES, 0),
        };
        let bytes = states.checked_mul(copies)?.checked_mul(COPIES_IN_AN_ENGINE)?;
        self.left =
            self.left.checked_sub(bytes)?.checked_sub(engine).filter(|_| depth < MAX_DEPTH)?;
        if let Expr::SubroutineCall(number) = *expression
            && let Some(&group) = self.groups.get(number)
            && self.calls.iter().filter(|&&called| called == number).count() < MAX_SELF_CALLS
        {
            self.calls.push(number);
            self.add(group, copies, depth + 1)?;
            self.calls.pop();
        }
        let copies = copies.checked_mul(repeats(expression))?;
        expression.children_iter().try_for_each(|child| self.add(child, copies, depth + 1))
    }

    fn class_bytes(&mut self, class: &Expr) -> Option<usize> {
        let mut source = String::new();
        class.to_str(&mut source, 0);
        self.left = self.left.checked_sub(case_folding_bytes(&source))?;
        // One that does not compile is refused by the engine, with the reason.
        let compiled = |source: &String| NFA::new(source).map_or(0, |nfa| nfa.memory_usage());
        Some(*self.classes.entry(source).or_insert_with_key(compiled))
    }
}
