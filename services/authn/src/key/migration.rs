//! Keys of format 1 do not name their makers, but the audit trail does.

use ebl_bus::{CallerKind, Client, Context, Event, Result};
use ebl_store::Stored;

use super::Key;
use super::origin::{Maker, made_by};

pub(crate) async fn note_makers(cx: Context) -> Result<()> {
    let mut position = 0;
    loop {
        let entries = cx.storage()?.log().after(None, position, 256).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        position = last.number();
        for entry in entries.iter().filter(|it| it.event.address.as_str() == "authn/created/key") {
            note_maker(&entry.event, &cx).await?;
        }
    }
}

async fn note_maker(created: &Event, cx: &Context) -> Result<()> {
    let Some(id) = &created.record_id else { return Ok(()) };
    let cx = cx.in_client(Client::new(&*created.client, &*created.client_uid));
    let noted = cx.transact(async |tx| {
        let Some(mut key) = tx.find::<Key>(id).await? else { return Ok(()) };
        let Some(maker) = made_by(&key.shown.owner, created.actor.clone()) else { return Ok(()) };
        let id = maker.id.clone();
        key.origin.maker = match (key.owner_kind, maker.kind) {
            (CallerKind::User, CallerKind::User) => {
                Some(Maker::User { id, epoch: None, key_generation: 0 })
            }
            (CallerKind::User, CallerKind::App) => Some(Maker::App { id }),
            _ => None,
        };
        key.shown.made_by = Some(maker);
        tx.put(&key).await
    });
    match noted.await {
        // The client was deleted, and is still being purged.
        Err(error) if error.code() == "client_not_found" => Ok(()),
        noted => noted.map(drop),
    }
}
