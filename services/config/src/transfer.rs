//! Settings in the backup of a client.

use ebl_bus::Result;
use ebl_store::{Arrival, Transfer};

use crate::effective::{self, Layers, Viewpoint};
use crate::entry::{Entry, OfClient, OfUser};
use crate::history::Version;
use crate::schema;

pub(crate) fn all() -> [Transfer; 3] {
    [
        Transfer::check(arrive),
        Transfer::plain::<Entry<OfUser>>(),
        Transfer::plain::<Version<OfClient>>(),
    ]
}

/// A file must not grant what only an operator can, nor give a service a value that it cannot read.
async fn arrive(entry: Entry<OfClient>, arrival: Arrival) -> Result<Option<Entry<OfClient>>> {
    let cx = arrival.context();
    let layers = Layers::read(&entry.key, Viewpoint::Server, cx, None).await?;
    if (entry.locked || layers.is_for_operators) && !arrival.is_trusted() {
        return arrival.leave("only an operator of this server can set it; set it again");
    }
    let Some(declared) = layers.declared else { return Ok(Some(entry)) };
    let schema = effective::parse(declared.schema)?;
    let is_valid = |value| {
        schema::check(&entry.key, &value, &schema).is_ok()
            && declared.check.is_none_or(|check| check(&value).is_ok())
    };
    if entry.value(cx).is_ok_and(is_valid) {
        return Ok(Some(entry));
    }
    arrival.leave("its value is not one that this server allows")
}
