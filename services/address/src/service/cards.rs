//! The cards of users and of the client. One that was never written is empty, at revision 0.

use ebl_api::address::{
    ContactFields, GetClientCard, GetOwnCard, GetUserCard, SetClientCard, SetOwnCard, SetUserCard,
    UpdateClientCard, UpdateOwnCard, UpdateUserCard,
};
use ebl_api::user::GetUser;
use ebl_bus::{Context, Handle, MergePatch, Result, Revision, Versioned};
use ebl_store::{Records, Stored, new_id};

use super::contacts::checked;
use super::{Addresses, own_user};
use crate::form;
use crate::stored::CardRecord;

type Card = Versioned<ContactFields>;

async fn read(cards: Records<CardRecord>, user: Option<&str>) -> Result<Card> {
    let card = cards.find(CardRecord::id_of(user)).await?.map(|card| card.map(|card| card.fields));
    Ok(card.unwrap_or_else(|| Versioned::new(ContactFields::default(), Revision::default())))
}

enum Change<'a> {
    Set(&'a ContactFields),
    Patch(&'a MergePatch),
}

async fn write(user: Option<&str>, change: Change<'_>, cx: &Context) -> Result<Card> {
    let written = cx.transact(async |tx| {
        let old = read(tx.records(), user).await?;
        cx.precondition().check(Some(old.revision))?;
        let new = match change {
            Change::Set(fields) => fields.clone(),
            Change::Patch(patch) => patch.apply(&old.value)?,
        };
        let mut fields = checked(&old, new)?;
        fields.full_name = form::full_name(&old, &fields).unwrap_or_default();
        form::keep_address_ids(&old.addresses, &mut fields.addresses);
        for address in &mut fields.addresses {
            address.id.get_or_insert_with(|| new_id("adr"));
        }
        let card = CardRecord { user: user.map(str::to_owned), fields };
        tx.put(&card).await?;
        Ok(card.fields)
    });
    let mut card = written.await?;
    // To its reader, the card was there all along.
    card.created = false;
    Ok(card)
}

async fn existing<'a>(user: &'a str, cx: &Context) -> Result<Option<&'a str>> {
    cx.as_service().call(GetUser::new(user.to_owned())).await?;
    Ok(Some(user))
}

impl Handle<GetOwnCard> for Addresses {
    async fn handle(&mut self, _: GetOwnCard, cx: &Context) -> Result<Card> {
        read(cx.records(), Some(own_user(cx)?)).await
    }
}

impl Handle<SetOwnCard> for Addresses {
    async fn handle(&mut self, set: SetOwnCard, cx: &Context) -> Result<Card> {
        write(Some(own_user(cx)?), Change::Set(&set.fields), cx).await
    }
}

impl Handle<UpdateOwnCard> for Addresses {
    async fn handle(&mut self, update: UpdateOwnCard, cx: &Context) -> Result<Card> {
        write(Some(own_user(cx)?), Change::Patch(&update.patch), cx).await
    }
}

impl Handle<GetUserCard> for Addresses {
    async fn handle(&mut self, get: GetUserCard, cx: &Context) -> Result<Card> {
        read(cx.records(), existing(&get.id, cx).await?).await
    }
}

impl Handle<SetUserCard> for Addresses {
    async fn handle(&mut self, set: SetUserCard, cx: &Context) -> Result<Card> {
        write(existing(&set.id, cx).await?, Change::Set(&set.fields), cx).await
    }
}

impl Handle<UpdateUserCard> for Addresses {
    async fn handle(&mut self, update: UpdateUserCard, cx: &Context) -> Result<Card> {
        write(existing(&update.id, cx).await?, Change::Patch(&update.patch), cx).await
    }
}

impl Handle<GetClientCard> for Addresses {
    async fn handle(&mut self, _: GetClientCard, cx: &Context) -> Result<Card> {
        read(cx.records(), None).await
    }
}

impl Handle<SetClientCard> for Addresses {
    async fn handle(&mut self, set: SetClientCard, cx: &Context) -> Result<Card> {
        write(None, Change::Set(&set.fields), cx).await
    }
}

impl Handle<UpdateClientCard> for Addresses {
    async fn handle(&mut self, update: UpdateClientCard, cx: &Context) -> Result<Card> {
        write(None, Change::Patch(&update.patch), cx).await
    }
}
