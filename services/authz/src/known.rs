//! The answers that every request needs, kept until a record behind them changes.

use std::sync::Arc;
use std::time::Duration;

use ebl_bus::{Context, Result};
use ebl_store::Memo;

use crate::rights::{Held, View};
use crate::subject;

#[derive(Clone)]
pub(crate) struct Known {
    held: Memo<Holding, Vec<Held>>,
    is_active: Memo<String, bool>,
}

#[derive(PartialEq, Eq, Hash)]
struct Holding {
    subject: String,
    client_uid: String,
    is_client_active: bool,
}

impl Default for Known {
    fn default() -> Self {
        let is_active = Memo::new(32 << 20).lasting(Duration::from_secs(1));
        Self { held: Memo::new(128 << 20), is_active }
    }
}

impl Known {
    /// The grants that count for `subject` in the context's client.
    pub(crate) async fn held(&self, subject: &str, cx: &Context) -> Result<Arc<Vec<Held>>> {
        let client = cx.client();
        let (client_uid, is_client_active) = (client.uid().into(), client.is_active());
        let key = Holding { subject: subject.into(), client_uid, is_client_active };
        self.held.get(key, cx, async |cx| View::Now(&cx).held_in(subject, client).await).await
    }

    /// See [`subject::is_active`].
    pub(crate) async fn is_active(&self, id: &str, cx: &Context) -> Result<bool> {
        Ok(*self.is_active.get(id.into(), cx, async |cx| subject::is_active(id, &cx).await).await?)
    }
}
