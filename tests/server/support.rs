//! What many tests need.

use ebl::testing::{Pending, Reply, Session, Value};
use futures_util::future::join_all;

/// Sends the requests all at once, each from a task of its own.
pub(crate) async fn race(requests: impl IntoIterator<Item = Pending>) -> Vec<Reply> {
    let tasks = requests.into_iter().map(|request| tokio::spawn(request.into_future()));
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

/// The statuses of the replies, lowest first.
pub(crate) fn statuses(replies: &[Reply]) -> Vec<u16> {
    let mut statuses: Vec<_> = replies.iter().map(Reply::status).collect();
    statuses.sort_unstable();
    statuses
}

/// Creates something, and returns its id.
pub(crate) async fn create(caller: &Session, path: &str, body: Value) -> String {
    caller.post(path, body).await.expect(201).text("id")
}

/// One text field of each item of a list.
pub(crate) async fn column(caller: &Session, path: &str, field: &str) -> Vec<String> {
    caller.list(path).await.iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}
