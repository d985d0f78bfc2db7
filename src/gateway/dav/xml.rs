//! Reading XML with no DTD, and writing text into it.

use std::collections::HashSet;

use ebl_bus::{Error, Result};
use roxmltree::{Document, Node};

pub(super) const MEDIA_TYPE: &str = "application/xml; charset=utf-8";
pub(super) const DAV: &str = "DAV:";
pub(super) const CARDDAV: &str = "urn:ietf:params:xml:ns:carddav";
pub(super) const CALENDAR_SERVER: &str = "http://calendarserver.org/ns/";
const PREFIXES: [(&str, &str); 4] =
    [("D", DAV), ("C", CARDDAV), ("CS", CALENDAR_SERVER), ("E", "urn:ebl")];
/// Start and end tags. Each element takes a hundred bytes to hold.
const MAX_TAGS: usize = 400_000;
/// roxmltree compares each attribute of an element with all others.
const MAX_ATTRIBUTES: usize = 32;
/// It copies all that are in scope to each element that declares another.
const MAX_PREFIXES: usize = 64;
/// A property's name with its namespace, which a reply repeats for each resource.
const MAX_NAME: usize = 256;
const MAX_PROPERTIES: usize = 200;

/// roxmltree refuses a DTD unless it is told otherwise, so no entity is ever expanded.
pub(super) fn parse(text: &str) -> Result<Document<'_>> {
    check_cost(text)
        .map_err(|limit| Error::too_large(format!("the XML may have {limit} at most")))?;
    Document::parse(text)
        .map_err(|error| Error::unreadable(format!("the body must be XML without a DTD: {error}")))
}

/// Names the limit that `text` passes. What only looks like markup, as in a comment, counts too.
fn check_cost(text: &str) -> Result<(), String> {
    if text.matches('<').count() > MAX_TAGS {
        return Err(format!("{MAX_TAGS} tags"));
    }
    if text.matches('=').count() > MAX_TAGS || text.split('<').any(has_too_many_attributes) {
        return Err(format!("{MAX_ATTRIBUTES} attributes in a tag, and {MAX_TAGS} in all"));
    }
    let mut prefixes = HashSet::new();
    for declaration in text.split("xmlns:").skip(1) {
        prefixes.insert(declaration.split('=').next());
        if prefixes.len() > MAX_PREFIXES {
            return Err(format!("{MAX_PREFIXES} namespace prefixes"));
        }
    }
    Ok(())
}

/// `tag` is what follows a `<`.
fn has_too_many_attributes(mut tag: &str) -> bool {
    for _ in 0..=MAX_ATTRIBUTES {
        let Some(start) = tag.find(['"', '\'', '>']) else { return false };
        let (quote, value) = tag[start..].split_at(1);
        match value.split_once(quote).filter(|_| quote != ">") {
            Some((_, rest)) => tag = rest,
            None => return false,
        }
    }
    true
}

/// The properties that a request names.
pub(super) fn properties<T>(named: impl Iterator<Item = T>) -> Result<Vec<T>> {
    let named = Vec::from_iter(named.take(MAX_PROPERTIES + 1));
    if named.len() > MAX_PROPERTIES {
        return Err(Error::too_large(format!(
            "a request may name {MAX_PROPERTIES} properties at most"
        )));
    }
    Ok(named)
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

    pub(super) fn of(element: Node) -> Result<Self> {
        let (namespace, local) =
            (element.tag_name().namespace().unwrap_or_default(), element.tag_name().name());
        if namespace.len() + local.len() > MAX_NAME {
            let detail = format!("a name may have {MAX_NAME} bytes at most, with its namespace");
            return Err(Error::too_large(detail));
        }
        Ok(Self::new(namespace, local))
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
