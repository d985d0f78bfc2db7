//! Records without their types, so that the store's work is compiled once and not for each kind.

use std::any::Any;

use ebl_bus::{Client, Resource, Result};
use jiff::Timestamp;
use serde_json::Value;

use super::table;
use crate::{Index, Kind, Record};

/// What [`Record`] says of one value.
pub(crate) trait AnyRecord: Any + Send + Sync {
    fn kind(&self) -> Kind;
    fn type_name(&self) -> &'static str;
    fn to_json(&self) -> serde_json::Result<Vec<u8>>;
    fn id(&self) -> String;
    fn index(&self, index: &mut Index);
    fn expires_at(&self) -> Option<Timestamp>;
    fn due_at(&self) -> Option<Timestamp>;
    fn resource(&self) -> Resource;
    fn audited(&self) -> Value;
    fn person(&self) -> Option<String>;
    fn owner(&self) -> Option<String>;
    fn home(&self) -> Option<Client>;
}

impl<T: Record> AnyRecord for T {
    fn kind(&self) -> Kind {
        T::KIND
    }

    fn type_name(&self) -> &'static str {
        std::any::type_name::<T>()
    }

    fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let mut json = Vec::with_capacity(512);
        serde_json::to_writer(&mut json, self).map(|()| json)
    }

    fn id(&self) -> String {
        Record::id(self)
    }

    fn index(&self, index: &mut Index) {
        Record::index(self, index);
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Record::expires_at(self)
    }

    fn due_at(&self) -> Option<Timestamp> {
        Record::due_at(self)
    }

    fn resource(&self) -> Resource {
        Record::resource(self)
    }

    fn audited(&self) -> Value {
        if const { T::KIND.is_silent } { Value::Null } else { Record::audited(self) }
    }

    fn person(&self) -> Option<String> {
        Record::person(self)
    }

    fn owner(&self) -> Option<String> {
        Record::owner(self)
    }

    fn home(&self) -> Option<Client> {
        Record::home(self)
    }
}

/// A kind, and how its stored values are read.
#[derive(Clone, Copy)]
pub(crate) struct RecordType {
    pub(crate) kind: Kind,
    pub(crate) decode: fn(&[u8]) -> Result<Box<dyn AnyRecord>>,
}

impl RecordType {
    pub(crate) fn of<T: Record>() -> Self {
        Self { kind: T::KIND, decode: |stored| Ok(Box::new(table::decode::<T>(stored)?)) }
    }
}
