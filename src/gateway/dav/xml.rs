//! Reading XML with no DTD, and writing text into it.

use ebl_bus::{Error, Result};
use roxmltree::{Document, Node};

pub(super) const MEDIA_TYPE: &str = "application/xml; charset=utf-8";
pub(super) const DAV: &str = "DAV:";
pub(super) const CARDDAV: &str = "urn:ietf:params:xml:ns:carddav";
pub(super) const CALENDAR_SERVER: &str = "http://calendarserver.org/ns/";
const PREFIXES: [(&str, &str); 4] =
    [("D", DAV), ("C", CARDDAV), ("CS", CALENDAR_SERVER), ("E", "urn:ebl")];

/// roxmltree refuses a DTD unless it is told otherwise, so no entity is ever expanded.
pub(super) fn parse(text: &str) -> Result<Document<'_>> {
    Document::parse(text)
        .map_err(|error| Error::unreadable(format!("the body must be XML without a DTD: {error}")))
}

pub(super) fn children<'a>(
    node: Node<'a, 'a>,
    namespace: &'a str,
    name: &'a str,
) -> impl Iterator<Item = Node<'a, 'a>> {
    node.children().filter(move |child| child.has_tag_name((namespace, name)))
}

pub(super) fn child<'a>(
    node: Node<'a, 'a>,
    namespace: &'a str,
    name: &'a str,
) -> Option<Node<'a, 'a>> {
    children(node, namespace, name).next()
}

/// The start of a document, with every prefix that the replies use.
pub(super) fn open(root: &str) -> String {
    let prefixes = PREFIXES.map(|(prefix, namespace)| format!(" xmlns:{prefix}=\"{namespace}\""));
    format!("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<{root}{}>", prefixes.concat())
}

/// Leaves out the characters that XML cannot hold at all.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            // A reader would otherwise turn CRLF into LF.
            '\r' => escaped.push_str("&#13;"),
            '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => escaped.push(c),
            _ => {}
        }
    }
    escaped
}

pub(super) fn href(path: &str) -> String {
    format!("<D:href>{}</D:href>", escape(path))
}

/// The name of a property.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Name {
    pub(super) namespace: String,
    pub(super) local: String,
}

impl Name {
    pub(super) fn new(namespace: &str, local: &str) -> Self {
        Self { namespace: namespace.to_owned(), local: local.to_owned() }
    }

    pub(super) fn of(element: Node) -> Self {
        Self::new(element.tag_name().namespace().unwrap_or_default(), element.tag_name().name())
    }

    pub(super) fn parts(&self) -> (&str, &str) {
        (&self.namespace, &self.local)
    }

    /// The element of this name around `content`, which is XML.
    pub(super) fn element(&self, content: &str) -> String {
        let (tag, declaration) =
            match PREFIXES.iter().find(|(_, namespace)| *namespace == self.namespace) {
                Some((prefix, _)) => (format!("{prefix}:{}", self.local), String::new()),
                None => (self.local.clone(), format!(" xmlns=\"{}\"", escape(&self.namespace))),
            };
        if content.is_empty() {
            format!("<{tag}{declaration}/>")
        } else {
            format!("<{tag}{declaration}>{content}</{tag}>")
        }
    }
}
