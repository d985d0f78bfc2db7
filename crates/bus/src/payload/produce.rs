//! A stream that is written as a plain sequence of steps.

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{Error, Result};

/// Takes the items of a stream from [`produce`].
pub struct Producer<T>(mpsc::Sender<T>);

impl<T> Producer<T> {
    /// Waits until the reader has taken the item before this one.
    pub async fn send(&self, item: T) -> Result<()> {
        self.0.send(item).await.map_err(|_| Error::internal("the reader has gone"))
    }
}

/// The items that `work` sends, and then its error if it fails. Dropping the stream ends the work.
pub fn produce<T: Send + 'static, F: Future<Output = Result<()>> + Send + 'static>(
    work: impl FnOnce(Producer<T>) -> F,
) -> BoxStream<'static, Result<T>> {
    let (sender, items) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(work(Producer(sender))));
    let next =
        async |(mut items, task): (mpsc::Receiver<T>, AbortOnDropHandle<Result<()>>)| match items
            .recv()
            .await
        {
            Some(item) => Ok(Some((item, (items, task)))),
            None => task.await.map_err(Error::internal)?.map(|()| None),
        };
    stream::try_unfold((items, task), next).boxed()
}
