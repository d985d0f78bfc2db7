//! A user as it is stored.

use ebl_api::authz::IsSubjectKnown;
use ebl_api::user::{User, UserFields};
use ebl_bus::{ClientUid, Context, Result, Versioned};
use ebl_store::{Arrival, Index, Kind, Record, Records, caseless, is_id, new_id};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const ID_PREFIX: &str = "usr";
/// No username or address is longer in any Unicode form, and folding a long text takes long.
pub(crate) const MAX_LOGIN_BYTES: usize = 4096;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UserRecord {
    pub(crate) user: User,
    pub(crate) client_uid: ClientUid,
    pub(crate) epoch: u64,
    #[serde(default)]
    pub(crate) email_epoch: u64,
}

impl UserRecord {
    pub(crate) fn new(fields: UserFields, cx: &Context) -> Self {
        let user = User::new(new_id(ID_PREFIX), cx.client().id(), fields, Timestamp::now());
        Self { user, client_uid: cx.client().uid().into(), epoch: 0, email_epoch: 0 }
    }

    /// The user as the context's client shows them, which may have another slug by now.
    pub(crate) fn view(mut self, cx: &Context) -> User {
        self.user.client = cx.client().id().into();
        self.user
    }

    /// The check of a client's backup. Users are found by their ids from any client.
    pub(crate) async fn arrive(mut self, arrival: Arrival) -> Result<Option<Self>> {
        let (id, cx) = (&self.user.id, arrival.context());
        if !is_id(ID_PREFIX, id) || cx.call(IsSubjectKnown::new(id)).await? {
            return Err(Arrival::taken("user", id));
        }
        (self.user.client, self.client_uid) = (cx.client().id().into(), cx.client().uid().into());
        Ok(Some(self))
    }

    /// The user who signs in with this username or e-mail address.
    pub(crate) async fn by_login(
        users: &Records<Self>,
        login: &str,
    ) -> Result<Option<Versioned<Self>>> {
        if login.len() > MAX_LOGIN_BYTES {
            return Ok(None);
        }
        let login = caseless(login);
        users.find_by(if login.contains('@') { "email" } else { "username" }, [login]).await
    }
}

impl Record for UserRecord {
    const KIND: Kind = Kind::new("user");

    fn id(&self) -> String {
        self.user.id.clone()
    }

    fn index(&self, index: &mut Index) {
        let UserFields { username, email, external_id, profile, .. } = &self.user.fields;
        let login = caseless(username);
        index.unique("username", [&login]);
        // Or else it could stand for two people at sign-in.
        if login.contains('@') {
            index.unique("email", [login]);
        }
        if let Some(email) = email {
            index.unique("email", [caseless(email)]);
        }
        if let Some(external_id) = external_id {
            index.unique("external_id", [external_id]);
        }
        if let Some(subject) = &self.user.subject {
            index.unique("subject", [subject]);
        }
        index.across_clients("id", [&self.user.id]);
        // The family name first, as it is typed without a space in Chinese, Japanese and Korean.
        let name =
            [&profile.family_name, &profile.given_name].map(|it| it.as_deref().unwrap_or(""));
        let name = name.join(" ");
        let texts =
            [Some(&**username), email.as_deref(), profile.display_name.as_deref(), Some(&name)];
        let text = Vec::from_iter(texts.into_iter().flatten()).join(", ");
        index.words("word", &text);
        index.words_across_clients("word", &text);
    }

    fn audited(&self) -> Value {
        let mut fields = json!(self.user.fields);
        fields["email_verified"] = self.user.email_verified.into();
        if let Some(subject) = &self.user.subject {
            fields["subject"] = json!(subject);
        }
        fields
    }

    fn person(&self) -> Option<String> {
        Some(self.id())
    }

    /// A user has one, whose size is bounded, and it is the client's.
    fn owner(&self) -> Option<String> {
        None
    }
}
