//! A request that may come twice is carried out once, and its answer kept for the repeat.
//!
//! All that it writes is held back and committed together with its answer, so after a crash there
//! is either both or neither. Two copies may both begin, on one node or on two, but only one can
//! commit, and the other then gets that one's answer. A failure is not kept.

use std::time::Duration;

use ebl_bus::{Client, Context, Error, ErrorKind, Manifest, Result, Revision, Service, Versioned};
use ebl_store::{Deferred, Index, Kind, Record, Stored};
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: usize = 100;

/// What can be kept as an answer: a struct.
pub(super) trait Content: Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Content for T {}

#[derive(Serialize, Deserialize)]
struct Answer<T> {
    id: String,
    client_uid: String,
    #[serde(flatten)]
    content: T,
    expires_at: Timestamp,
}

impl<T: Content> Record for Answer<T> {
    const KIND: Kind = Kind::new("answer").silent();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        index.across_clients("expiry", [format!("{:020}", self.expires_at.as_second())]);
    }
}

/// Where the answer to one request is kept.
pub(super) struct Once<'a> {
    /// The same for each copy of the request, and for no other.
    pub(super) id: &'a str,
    pub(super) home: &'a Client,
    pub(super) kept_for: SignedDuration,
}

pub(super) enum Outcome<R, T> {
    /// What the work gave just now, and the revision of its commit.
    First(R, Revision),
    /// What an earlier copy kept, at the revision of its commit.
    Repeat(Versioned<T>),
}

impl Once<'_> {
    /// Runs `work` in a context that holds its writes back, again after each conflict. It gives a
    /// result, and what to keep for a repeat, if anything.
    pub(super) async fn run<R, T: Content, F: Future<Output = Result<(R, Option<T>)>>>(
        self,
        cx: &Context,
        work: impl Fn(Context) -> F,
    ) -> Result<Outcome<R, T>> {
        for _ in 0..MAX_ATTEMPTS {
            let (deferred, held) = Deferred::begin(cx)?;
            if let Some(earlier) = self.find(&held).await? {
                return Ok(Outcome::Repeat(earlier));
            }
            let result = match work(held.clone()).await {
                Ok((result, Some(content))) => {
                    self.keep(content, &held).await.map(|()| Ok(result))?
                }
                // The handler may still be running, and half of its work is worse than none.
                Err(error) if error.kind() == ErrorKind::DeadlineExceeded => return Err(error),
                // It may have run into what another copy has just done.
                unkept => match self.find(cx).await? {
                    Some(earlier) => return Ok(Outcome::Repeat(earlier)),
                    None => unkept.map(|(result, _)| result),
                },
            };
            // What a failure has written, such as a count of attempts, stands too.
            if let Some(committed) = deferred.commit().await? {
                return Ok(Outcome::First(result?, committed));
            }
        }
        Err(Error::overloaded("too many others are writing the same records; try again shortly"))
    }

    async fn find<T: Content>(&self, cx: &Context) -> Result<Option<Versioned<T>>> {
        let found = cx.in_client(self.home.clone()).records::<Answer<T>>().find(self.id).await?;
        let found = found.filter(|answer| answer.expires_at > Timestamp::now());
        Ok(found.map(|found| found.map(|answer| answer.content)))
    }

    async fn keep<T: Content>(&self, content: T, cx: &Context) -> Result<()> {
        let (id, client_uid) = (self.id.into(), self.home.uid().into());
        let answer =
            Answer { id, client_uid, content, expires_at: Timestamp::now() + self.kept_for };
        cx.in_client(self.home.clone()).transact(async |tx| tx.put(&answer).await).await.map(drop)
    }
}

/// Deletes the answers whose time is over.
pub(super) struct Sweeper;

impl Service for Sweeper {
    const CONTEXT: &str = "gateway";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.every(Duration::from_secs(600), Self::sweep);
    }
}

impl Sweeper {
    async fn sweep(&mut self, now: Timestamp, cx: &Context) -> Result<()> {
        type AnyAnswer = Answer<serde_json::Map<String, serde_json::Value>>;
        let mut oldest_first = cx.records::<AnyAnswer>().across_clients("expiry").stream();
        while let Some(answer) =
            oldest_first.try_next().await?.filter(|answer| answer.expires_at <= now)
        {
            let home = cx.in_client(Client::new("", &*answer.client_uid));
            let answers = home.records::<AnyAnswer>().all().starting_with(&answer.id);
            answers.filter(move |answer| answer.expires_at <= now).delete_all().await?;
        }
        Ok(())
    }
}
