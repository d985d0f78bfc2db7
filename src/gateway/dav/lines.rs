//! The lines of a well-formed card, for picking some without parsing the others.

pub(super) struct Line<'a> {
    pub(super) text: &'a str,
    /// Its name, after its group if it has one.
    pub(super) path: &'a str,
    name: &'a str,
}

impl Line<'_> {
    /// A name without a group stands for that property in any group.
    pub(super) fn is(&self, name: &str) -> bool {
        self.path.eq_ignore_ascii_case(name) || self.name.eq_ignore_ascii_case(name)
    }
}

pub(super) fn unfold(card: &str) -> String {
    card.replace('\r', "").replace("\n ", "").replace("\n\t", "")
}

pub(super) fn of(unfolded: &str) -> impl Iterator<Item = Line<'_>> {
    unfolded.lines().filter_map(|text| {
        let path = text.split([';', ':']).next()?;
        Some(Line { text, path, name: path.rsplit('.').next()? })
    })
}
