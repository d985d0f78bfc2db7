//! What records are called, for those who read about them in the audit trail.

use ebl_bus::{Context, Event, Result};
use futures_util::FutureExt;
use futures_util::future::{self, BoxFuture};

use crate::view::View;
use crate::{Record, Stored};

type Find = dyn Fn(String, Context) -> BoxFuture<'static, Result<Option<String>>> + Send + Sync;

/// Has the audit trail show the present name of each record of one kind, to all who may read its
/// events. Give it to [`Manifest::annex`](ebl_bus::Manifest::annex).
pub struct Names {
    noun: &'static str,
    find: Box<Find>,
}

impl Names {
    /// `name` gives what a `T` is called, if that may be shown.
    pub fn of<T: Record>(name: fn(&T) -> Option<String>) -> Self {
        Self::with(move |record: T, _| future::ok(name(&record)))
    }

    /// [`of`](Self::of), for a name that depends on other records too.
    pub fn with<T: Record, F: Future<Output = Result<Option<String>>> + Send + 'static>(
        name: impl Fn(T, Context) -> F + Copy + Send + Sync + 'static,
    ) -> Self {
        let find = move |id: String, cx: Context| {
            async move {
                let found = cx.records::<T>().find(&id).await?.map(|record| record.value);
                // Restored history can name any id, and server-wide records are found from any client.
                let is_here = |it: &T| it.home().is_none_or(|home| home.uid() == cx.client().uid());
                let Some(record) = found.filter(is_here) else { return Ok(None) };
                name(record, cx).await
            }
            .boxed()
        };
        Self { noun: T::KIND.noun, find: Box::new(find) }
    }

    /// The name of the record that `event` is about, if it still exists and has one.
    pub async fn find(event: &Event, cx: &Context) -> Result<Option<String>> {
        let (address, mut declared) = (&event.address, cx.bus().annexes::<Self>());
        let names = declared
            .find(|(context, it)| (*context, it.noun) == (address.context(), address.noun()));
        let Some(((context, names), id)) = names.zip(event.record_id.clone()) else {
            return Ok(None);
        };
        (names.find)(id, View::lent_to(context, &cx.in_client((&event.client_uid).into()))).await
    }
}
