//! What ignoring case costs a regex. The compiler goes through every code point of each class, which
//! takes milliseconds for `(?i)\p{Any}` and shows in no size.

use std::convert::Infallible;

use regex_syntax::ast::{self, Ast, ClassPerlKind, ClassSetBinaryOp, ClassSetItem, Flag, Visitor};
use regex_syntax::hir::{Class, HirKind, translate::Translator};

const ALL: usize = char::MAX as usize;
const WORD_CHARACTERS: usize = 150_000;
const CODE_POINTS_FOR_A_BYTE: usize = 4;

/// The bytes of compiled regex that take as long to build as folding `pattern` does at most.
pub fn case_folding_bytes(pattern: &str) -> usize {
    let count = Count { pattern, ignores_case: false, depth: 0, code_points: 0 };
    // One that does not parse is refused by its compiler, with the reason.
    let Ok(syntax) = ast::parse::Parser::new().parse(pattern) else { return 0 };
    let Ok(code_points) = ast::visit(&syntax, count);
    code_points / CODE_POINTS_FOR_A_BYTE
}

struct Count<'a> {
    pattern: &'a str,
    /// Anywhere before this place.
    ignores_case: bool,
    /// The brackets and set operations around this place, each of which folds it again.
    depth: usize,
    code_points: usize,
}

impl Count<'_> {
    fn add(&mut self, code_points: impl FnOnce(&Self) -> usize, folds: usize) {
        if self.ignores_case {
            self.code_points = self.code_points.saturating_add(code_points(self) * folds);
        }
    }

    fn size_of(&self, class: &ast::ClassUnicode) -> usize {
        let translated =
            Translator::new().translate(self.pattern, &Ast::class_unicode(class.clone()));
        match translated.as_ref().map(|hir| hir.kind()) {
            _ if class.is_negated() => ALL,
            Ok(HirKind::Class(Class::Unicode(class))) => {
                class.iter().map(|range| range.len()).sum()
            }
            _ => 0,
        }
    }
}

impl Visitor for Count<'_> {
    type Output = usize;
    type Err = Infallible;

    fn finish(self) -> Result<usize, Infallible> {
        Ok(self.code_points)
    }

    fn visit_pre(&mut self, syntax: &Ast) -> Result<(), Infallible> {
        let flags = match syntax {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.ignores_case |=
            flags.is_some_and(|it| it.flag_state(Flag::CaseInsensitive) == Some(true));
        if let Ast::ClassUnicode(class) = syntax {
            self.add(|count| count.size_of(class), 1);
        }
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        let size = |count: &Self| match item {
            ClassSetItem::Unicode(class) => count.size_of(class),
            ClassSetItem::Range(range) => {
                (range.end.c as usize).saturating_sub(range.start.c as usize)
            }
            ClassSetItem::Perl(class) if class.negated => ALL,
            ClassSetItem::Perl(class) if class.kind == ClassPerlKind::Word => WORD_CHARACTERS,
            ClassSetItem::Ascii(class) if class.negated => ALL,
            ClassSetItem::Bracketed(class) if class.negated => ALL,
            _ => 0,
        };
        self.add(size, self.depth + 1);
        self.depth += usize::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), Infallible> {
        self.depth -= usize::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.depth += 1;
        Ok(())
    }

    fn visit_class_set_binary_op_post(&mut self, _: &ClassSetBinaryOp) -> Result<(), Infallible> {
        self.depth -= 1;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wide_classes_that_ignore_case_cost_much() {
        for cheap in [r"\p{Any}[\s\S]", r"(?i)^error: [a-z0-9]+ \w+ \S* [^,]*.", "(?i)(["] {
            assert!(case_folding_bytes(cheap) < 100, "{cheap}");
        }
        for dear in [r"(?i)\p{Any}", r"(?i:[\s\S]){0}", r"(?i)[\x00-\x{10FFFF}]", "(?i)[a[^b]]"] {
            assert!(case_folding_bytes(dear) > 250_000, "{dear}");
        }
        assert_eq!(case_folding_bytes(r"(?i)[a[b[\S]]]"), 3 * ALL / CODE_POINTS_FOR_A_BYTE);
    }
}
