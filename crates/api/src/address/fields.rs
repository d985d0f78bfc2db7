//! The JSON form of a contact.

use ebl_bus::model;

/// What can be said of a contact in JSON. Its vCard may hold more, which an edit leaves as it is.
#[model]
#[derive(PartialEq, Eq)]
#[serde(default)]
#[non_exhaustive]
pub struct ContactFields {
    /// The name to show. When empty, it is made from `name`, the organisation, an e-mail or a phone.
    #[schema(examples("Ada Lovelace"))]
    pub full_name: String,
    /// The parts of the name.
    pub name: PersonName,
    /// Other names.
    pub nicknames: Vec<String>,
    /// The company or other organisation.
    #[schema(examples("Analytical Engines"))]
    pub organization: Option<String>,
    /// The unit within the organisation.
    pub department: Option<String>,
    /// The job title.
    pub title: Option<String>,
    /// E-mail addresses.
    #[schema(examples(json!([{ "value": "ada@example.org", "types": ["work"] }])))]
    pub emails: Vec<ContactPoint>,
    /// Phone numbers, as they were typed.
    #[schema(examples(json!([{ "value": "+44 20 7946 0000", "types": ["cell"] }])))]
    pub phones: Vec<ContactPoint>,
    /// Postal addresses.
    #[schema(examples(json!([{ "street": "12 St James's Square", "locality": "London", "types": ["billing"] }])))]
    pub addresses: Vec<PostalAddress>,
    /// Web pages, each with its scheme.
    pub urls: Vec<ContactPoint>,
    /// `1815-12-10`, or `--12-10` without a year.
    #[schema(examples("1815-12-10"))]
    pub birthday: Option<String>,
    /// Free text.
    pub note: Option<String>,
    /// The groups that the contact is in.
    pub categories: Vec<String>,
}

/// The parts of a person's name.
#[model]
#[derive(PartialEq, Eq)]
#[serde(default)]
#[non_exhaustive]
pub struct PersonName {
    /// Such as Dr.
    pub prefix: Option<String>,
    /// The first name.
    pub given: Option<String>,
    /// Middle names.
    pub additional: Option<String>,
    /// The surname.
    pub family: Option<String>,
    /// Such as Jr.
    pub suffix: Option<String>,
}

/// An e-mail address, a phone number or a URL.
#[model]
#[derive(Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ContactPoint {
    /// The address or number itself.
    #[new(required)]
    pub value: String,
    /// Words such as `home`, `work`, `cell` or `fax`.
    #[serde(default)]
    pub types: Vec<String>,
    /// A name for it in the owner's own words.
    pub label: Option<String>,
    /// Whether to use it before the others.
    #[serde(default)]
    pub preferred: bool,
}

/// A postal address.
#[model]
#[derive(PartialEq, Eq)]
#[serde(default)]
#[non_exhaustive]
pub struct PostalAddress {
    /// Given by the server. Send it back with an edit, and the address keeps it.
    pub id: Option<String>,
    /// Words such as `home`, `work`, `billing` or `delivery`.
    pub types: Vec<String>,
    /// A name for it in the owner's own words.
    pub label: Option<String>,
    /// Whether to use it before the others of its type.
    pub preferred: bool,
    /// Whom to address there.
    pub recipient: Option<String>,
    /// The street and number, on one or more lines.
    pub street: Option<String>,
    /// The flat, suite or building.
    pub extended: Option<String>,
    /// The post office box.
    pub po_box: Option<String>,
    /// The town.
    pub locality: Option<String>,
    /// The state, province or county.
    pub region: Option<String>,
    /// The postal code.
    pub postal_code: Option<String>,
    /// The country.
    pub country: Option<String>,
}
