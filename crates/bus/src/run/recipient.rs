//! A handler or callback with the workers that run it, which may be on another node.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;

use super::{Admitted, Handler, Job, Runner, not_owner};
use crate::remote::{Call, Target};
use crate::{Context, Key, Result};

pub(crate) struct Recipient {
    pub(crate) target: Target,
    pub(crate) context: &'static str,
    pub(crate) handler: Handler,
    /// `None` on a node that does not run the service.
    pub(crate) runner: Option<Arc<dyn Runner>>,
    pub(crate) is_keyed: bool,
}

/// The node that a message must go to.
pub(crate) enum Elsewhere {
    AnyNode,
    OwnerOf(Key),
}

impl Recipient {
    /// `None` if the worker for `message` is here.
    pub(crate) fn elsewhere(&self, message: &dyn Any, cx: &Context) -> Result<Option<Elsewhere>> {
        let is_absent = self.runner.is_none();
        if self.is_keyed
            && cx.bus().shares_keys()
            && let Some(key) = self.handler.key(message, cx)?
        {
            let is_elsewhere = is_absent || cx.bus().epoch(self.context, &key).is_none();
            return Ok(is_elsewhere.then_some(Elsewhere::OwnerOf(key)));
        }
        Ok(is_absent.then_some(Elsewhere::AnyNode))
    }

    /// Gives the message to a worker on this node. The log calls it `label`.
    pub(crate) fn admit(
        &self,
        label: &'static str,
        input: Box<dyn Any + Send>,
        cx: impl Into<Box<Context>>,
    ) -> Result<Admitted> {
        let runner = self.runner.as_ref().ok_or_else(not_owner)?;
        runner.admit(Job::new(label, self.handler.clone(), input, cx.into()))
    }

    /// A call that wants a reply and has no stream.
    pub(crate) fn call(&self, elsewhere: Elsewhere, input: Value, cx: &Context) -> Call {
        let key = match elsewhere {
            Elsewhere::AnyNode => None,
            Elsewhere::OwnerOf(key) => Some(key),
        };
        let (target, context) = (self.target.clone(), self.context);
        Call { target, context, key, cx: cx.clone(), input, upload: None, wants_reply: true }
    }
}
