//! The URL space: `/dav/{client}/{book}/{file}`.

use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const SEGMENT: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'@');

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Target {
    Root,
    /// In the caller's own client, this is its principal and its home set.
    Home {
        client: String,
    },
    Book {
        client: String,
        book: String,
    },
    File {
        client: String,
        book: String,
        name: String,
    },
}

impl Target {
    pub(super) fn parse(path: &str) -> Option<Self> {
        let below =
            path.strip_prefix("/dav").filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
        let segments = below.split('/').filter(|segment| !segment.is_empty());
        let segments: Vec<_> = segments
            .map(|segment| percent_decode_str(segment).decode_utf8().ok())
            .collect::<Option<_>>()?;
        Some(match &segments[..] {
            [] => Self::Root,
            [client] => Self::Home { client: client.to_string() },
            [client, book] => Self::Book { client: client.to_string(), book: book.to_string() },
            [client, book, name] => Self::File {
                client: client.to_string(),
                book: book.to_string(),
                name: name.to_string(),
            },
            _ => return None,
        })
    }

    pub(super) fn client(&self) -> Option<&str> {
        match self {
            Self::Root => None,
            Self::Home { client } | Self::Book { client, .. } | Self::File { client, .. } => {
                Some(client)
            }
        }
    }

    pub(super) fn book(&self) -> Option<&str> {
        match self {
            Self::Root | Self::Home { .. } => None,
            Self::Book { book, .. } | Self::File { book, .. } => Some(book),
        }
    }

    pub(super) fn methods(&self) -> &'static str {
        match self {
            Self::Root | Self::Home { .. } => "OPTIONS, PROPFIND, PROPPATCH, REPORT",
            Self::Book { .. } => "OPTIONS, PROPFIND, PROPPATCH, REPORT, MKCOL, DELETE",
            Self::File { .. } => "OPTIONS, PROPFIND, PROPPATCH, REPORT, GET, HEAD, PUT, DELETE",
        }
    }
}

/// Writes and reads hrefs, below the path at which a proxy serves the gateway.
#[derive(Clone)]
pub(super) struct Hrefs(Arc<str>);

impl Hrefs {
    pub(super) fn below(prefix: &str) -> Self {
        Self(prefix.trim_end_matches('/').into())
    }

    pub(super) fn collection(&self, segments: &[&str]) -> String {
        let segments =
            segments.iter().map(|segment| format!("{}/", utf8_percent_encode(segment, SEGMENT)));
        format!("{}/dav/{}", self.0, segments.collect::<String>())
    }

    pub(super) fn file(collection: &str, name: &str) -> String {
        format!("{collection}{}", utf8_percent_encode(name, SEGMENT))
    }

    pub(super) fn of(&self, target: &Target) -> String {
        let collection =
            self.collection(&Vec::from_iter(target.client().into_iter().chain(target.book())));
        match target {
            Target::File { name, .. } => Self::file(&collection, name),
            _ => collection,
        }
    }

    /// What `href` names. It may be a whole URL, a path, or relative to `base`.
    pub(super) fn resolve(&self, href: &str, base: &Target) -> Option<Target> {
        let base = url::Url::parse("http://localhost").ok()?.join(&self.of(base)).ok()?;
        Target::parse(base.join(href).ok()?.path().strip_prefix(&*self.0)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_its_href() {
        let hrefs = Hrefs::below("/portal/");
        let book = Target::parse("/dav/acme/b1").unwrap();
        let file = Target::File {
            client: "acme".into(),
            book: "b1".into(),
            name: "a b&é%41?#.vcf".into(),
        };
        let href = hrefs.of(&file);
        assert_eq!(href, "/portal/dav/acme/b1/a%20b%26%C3%A9%2541%3F%23.vcf");
        for spelling in
            [&href, &format!("https://example.org{href}"), href.rsplit('/').next().unwrap()]
        {
            assert_eq!(hrefs.resolve(spelling, &book).as_ref(), Some(&file));
        }
    }
}
