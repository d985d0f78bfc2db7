//! A request that may come twice is carried out once, and its answer kept for the repeat.
//!
//! All that it writes is held back and committed together with its answer, so after a crash there
//! is either both or neither. Two copies may both begin, on one node or on two, but only one can
//! commit, and the other then gets that one's answer. A failure is not kept.

use ebl_api::{client, user};
use ebl_bus::{
    CallerKind, Client, ClientUid, Context, Error, ErrorKind, Event, Manifest, Pattern, Result,
    Revision, Service, Versioned,
};
use ebl_migrations::{KeyRotation, Migration, rewrite_each};
use ebl_store::{Deferred, Index, Kind, ManifestExt, Record, Stored, Transfer, Tx};
use futures_util::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const MAX_ATTEMPTS: usize = 100;

/// What can be kept as an answer: a struct.
pub(super) trait Content: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The ids of the users, contacts and clients whose deletion erases it.
    fn subjects(&self) -> Vec<String> {
        Vec::new()
    }
}

type AnyAnswer = Answer<serde_json::Map<String, serde_json::Value>>;

impl Content for serde_json::Map<String, serde_json::Value> {}

#[derive(Serialize, Deserialize)]
struct Answer<T> {
    id: String,
    client_uid: ClientUid,
    /// `None` once it is erased. The rest stays, so that a repeat does not do the work again.
    #[serde(flatten)]
    content: Option<T>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    subjects: Vec<String>,
    expires_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
}

impl<T: Content> Record for Answer<T> {
    const KIND: Kind = Kind::new("answer").silent();

    fn id(&self) -> String {
        self.id.clone()
    }

    fn index(&self, index: &mut Index) {
        self.subjects.iter().for_each(|id| index.across_clients("subject", [id]));
    }

    fn expires_at(&self) -> Option<Timestamp> {
        Some(self.expires_at)
    }

    fn owner(&self) -> Option<String> {
        self.owner.clone()
    }
}

impl AnyAnswer {
    /// What an answer holds in a field named `sealed_…` is sealed for its id.
    fn reseal(&mut self, cx: &Context) -> Result<()> {
        for (name, field) in self.content.iter_mut().flatten() {
            if let (true, Value::String(sealed)) = (name.starts_with("sealed_"), field) {
                cx.storage()?.vault().reseal(&self.id, sealed)?;
            }
        }
        Ok(())
    }
}

fn seal_question(answer: &mut Value, cx: &Context) -> Result<()> {
    let question = answer.as_object_mut().and_then(|fields| fields.remove("question"));
    if let (Some(id), Some(Value::String(question))) = (answer["id"].as_str(), question) {
        answer["sealed_question"] = cx.storage()?.vault().seal(id, question.as_bytes())?.into();
    }
    Ok(())
}

/// Where the answer to one request is kept.
pub(super) struct Once<'a> {
    /// The same for each copy of the request, and for no other.
    pub(super) id: &'a str,
    pub(super) home: &'a Client,
    pub(super) kept_for: SignedDuration,
    /// The user whose personal quota it counts against.
    pub(super) owner: Option<&'a str>,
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
                    self.keep(content, &deferred, &held).await.map(|()| Ok(result))?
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
        let Some(mut answer) = found.filter(|answer| answer.expires_at > Timestamp::now()) else {
            return Ok(None);
        };
        let content = answer.value.content.take().ok_or_else(|| {
            let detail = "this call was carried out, and what it answered has since been deleted";
            Error::conflict(detail).with_code("answer_erased")
        })?;
        Ok(Some(answer.map(|_| content)))
    }

    async fn keep<T: Content>(&self, content: T, work: &Deferred, cx: &Context) -> Result<()> {
        let (id, client_uid) = (self.id.into(), self.home.uid().into());
        let (subjects, expires_at) = (content.subjects(), Timestamp::now() + self.kept_for);
        let (content, owner) = (Some(content), self.owner.map(Into::into));
        let answer = Answer { id, client_uid, content, subjects, expires_at, owner };
        // A deletion or a step of signing in must not fail for want of room for its answer.
        let is_exempt = work.is_exempt_from_quota() || cx.caller().kind() == CallerKind::Anonymous;
        let put = async |tx: Tx| {
            if is_exempt {
                tx.exempt_from_quota();
            }
            tx.put(&answer).await
        };
        cx.in_client(self.home.clone()).transact(put).await.map(drop)
    }
}

/// Deletes the answers whose time is over, and erases those about someone who is deleted.
pub(super) struct Sweeper;

impl Service for Sweeper {
    const CONTEXT: &str = "gateway";

    fn declare(manifest: &mut Manifest<Self>) {
        manifest.expire::<AnyAnswer>().annex(Transfer::skip::<AnyAnswer>());
        manifest
            .subscribe_durably(user::DELETED, Self::erase)
            .subscribe_durably(client::DELETED, Self::erase)
            .subscribe_durably(Pattern::new("address/deleted/contact"), Self::erase);
        manifest.annex(Migration::run(1, "seal the questions of answers", |cx| {
            rewrite_each::<AnyAnswer>(cx, seal_question)
        }));
        manifest.annex(KeyRotation::rewrite(AnyAnswer::reseal));
    }
}

impl Sweeper {
    async fn erase(&mut self, event: Event, cx: &Context) -> Result<()> {
        let is_client = event.address == client::DELETED;
        let id = if is_client { Some(event.client_uid.to_string()) } else { event.record_id };
        let Some(id) = id else { return Ok(()) };
        let mut answers = cx.records::<AnyAnswer>().across_clients("subject").is(&id).stream();
        while let Some(answer) = answers.try_next().await? {
            // A client's own answers go with it.
            if answer.client_uid == *id {
                continue;
            }
            let home = cx.in_client(Client::from(&answer.client_uid));
            let erased = home.transact(async |tx| {
                let Some(answer) = tx.find::<AnyAnswer>(&answer.id).await? else { return Ok(()) };
                tx.put(&AnyAnswer { content: None, subjects: Vec::new(), ..answer }).await
            });
            erased.await?;
        }
        Ok(())
    }
}
