//! The attributes that users and groups have (RFC 7643, sections 3 and 4).

use std::sync::LazyLock;

use ebl_api::scim::ResourceType;
use serde::{Deserialize, Serialize};

pub(crate) const ENTERPRISE: &str = "urn:ietf:params:scim:schemas:extension:enterprise:2.0:User";

static ALL: LazyLock<Schemas> = LazyLock::new(|| {
    let [user, group, enterprise, common]: [Schema; 4] =
        serde_json::from_str(include_str!("schemas.json")).expect("the tests read the same file");
    let root = |own: &[&[Attribute]]| {
        Attribute::complex("", [&[&*common.attributes], own].concat().concat())
    };
    let extension = Attribute::complex(ENTERPRISE, enterprise.attributes.clone());
    Schemas {
        user: root(&[&user.attributes, &[extension]]),
        group: root(&[&group.attributes]),
        published: [user, group, enterprise],
    }
});

struct Schemas {
    user: Attribute,
    group: Attribute,
    published: [Schema; 3],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Schema {
    pub(crate) id: &'static str,
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    attributes: Vec<Attribute>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Attribute {
    pub(crate) name: &'static str,
    description: &'static str,
    pub(crate) r#type: &'static str,
    pub(crate) multi_valued: bool,
    pub(crate) required: bool,
    pub(crate) case_exact: bool,
    pub(crate) mutability: &'static str,
    returned: &'static str,
    uniqueness: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    canonical_values: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    reference_types: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) sub_attributes: Vec<Attribute>,
}

impl Default for Attribute {
    fn default() -> Self {
        Self {
            name: "",
            description: "",
            r#type: "string",
            multi_valued: false,
            required: false,
            case_exact: false,
            mutability: "readWrite",
            returned: "default",
            uniqueness: "none",
            canonical_values: Vec::new(),
            reference_types: Vec::new(),
            sub_attributes: Vec::new(),
        }
    }
}

impl Attribute {
    fn complex(name: &'static str, sub_attributes: Vec<Self>) -> Self {
        Self { name, r#type: "complex", sub_attributes, ..Self::default() }
    }

    /// A whole resource, in which an extension is one attribute that is named by its URN.
    pub(crate) fn root(of: ResourceType) -> &'static Self {
        match of {
            ResourceType::User => &ALL.user,
            ResourceType::Group => &ALL.group,
        }
    }

    pub(crate) fn sub(&self, name: &str) -> Option<&Self> {
        self.sub_attributes.iter().find(|sub| sub.name.eq_ignore_ascii_case(name))
    }

    /// Whether what a directory sends for it is kept.
    pub(crate) fn is_stored(&self) -> bool {
        !matches!(self.mutability, "readOnly" | "writeOnly")
    }
}

impl Schema {
    pub(crate) fn published() -> &'static [Self] {
        &ALL.published
    }

    pub(crate) fn of(resource_type: ResourceType) -> &'static Self {
        &ALL.published[usize::from(resource_type == ResourceType::Group)]
    }
}
