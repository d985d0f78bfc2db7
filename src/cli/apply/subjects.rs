//! Apps and groups, which a file knows by name and the server by id.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use ebl_api::Name;
use ebl_api::authz::{CreateGroup, ListGroups, UpdateGroup};
use ebl_api::client::{CreateApp, ListApps, UpdateApp};
use ebl_bus::Operation;
use ebl_store::caseless;
use serde_json::{Value, json};
use toml::Spanned;

use super::file::{App, Client, Named};
use super::plan::{Plan, Tenant};
use super::step::{Id, Step, changes, patch};
use crate::cli::remote::system;

/// A user, an app or a group, on the server or to come.
#[derive(Clone)]
pub(super) struct Subject {
    pub(super) id: Id,
    pub(super) title: String,
    /// What the server has for an app or a group.
    record: Option<Value>,
}

/// Subjects of one kind in one client. Names are matched whatever their letter case.
pub(super) struct Directory {
    kind: &'static str,
    by_id: HashMap<Id, Subject>,
    /// Apps can share a name.
    by_name: HashMap<String, Vec<Id>>,
}

impl Directory {
    pub(super) fn new(kind: &'static str) -> Self {
        Self { kind, by_id: HashMap::new(), by_name: HashMap::new() }
    }

    fn title(&self, tenant: &Tenant, name: &str) -> String {
        format!("{} {}/{name}", self.kind, tenant.id)
    }

    pub(super) fn add(&mut self, tenant: &Tenant, id: &str, name: &str, record: Option<Value>) {
        self.insert(
            name,
            Subject { id: Id::Known(id.into()), title: self.title(tenant, name), record },
        );
    }

    fn insert(&mut self, name: &str, subject: Subject) {
        let id = subject.id.clone();
        if self.by_id.insert(id.clone(), subject).is_none() {
            self.by_name.entry(caseless(name)).or_default().push(id);
        }
    }

    pub(super) fn by_id(&self, id: &str) -> Option<&Subject> {
        self.by_id.get(&Id::Known(id.into()))
    }

    pub(super) fn find(&self, name: &str) -> Result<&Subject, String> {
        match self.by_name.get(&caseless(name)).map(Vec::as_slice) {
            Some([id]) => Ok(&self.by_id[id]),
            Some(_) => Err(format!("more than one {} is named `{name}`; rename one", self.kind)),
            None => Err(format!("the client has no {} `{name}`", self.kind)),
        }
    }
}

impl Plan<'_> {
    pub(super) async fn subjects(
        &mut self,
        tenant: &Tenant,
        client: &Client,
        roles: &HashSet<&str>,
    ) -> Result<()> {
        // Only what the file speaks of is read, so that applying it needs no other right.
        let (mut apps, mut groups) = (Directory::new("app"), Directory::new("group"));
        if !client.apps.is_empty()
            || client.groups.values().any(|group| group.members.apps.is_some())
        {
            for app in self.list(tenant, ListApps::default()).await? {
                apps.add(tenant, &app.id, &app.fields.name, Some(json!(app)));
            }
        }
        if !client.groups.is_empty() {
            for group in self.list(tenant, ListGroups::default()).await? {
                groups.add(tenant, &group.id, &group.fields.name, Some(json!(group)));
            }
        }
        self.refuse_twins(&client.apps);
        self.refuse_twins(&client.groups);
        self.refuse_cycles(&client.groups);

        for (name, app) in &client.apps {
            let subject = self.declare::<CreateApp, UpdateApp>(tenant, name, json!(app), &mut apps);
            if let Some(subject) = subject {
                self.check_app(tenant, name, app, &subject)?;
                self.grants(tenant, &subject, &app.grants, roles).await?;
            }
        }
        let mut declared = Vec::new();
        for (name, group) in &client.groups {
            let subject =
                self.declare::<CreateGroup, UpdateGroup>(tenant, name, json!(group), &mut groups);
            declared.extend(subject.map(|subject| (subject, group)));
        }
        for (subject, group) in declared {
            self.members(tenant, &subject, &group.members, &apps, &groups).await?;
            self.grants(tenant, &subject, &group.grants, roles).await?;
        }
        Ok(())
    }

    /// Creates or updates the subject of this name.
    fn declare<Create: Operation, Update: Operation>(
        &mut self,
        tenant: &Tenant,
        place: &Spanned<Name>,
        mut fields: Value,
        directory: &mut Directory,
    ) -> Option<Subject> {
        let (name, at) = (place.get_ref(), place.span().start);
        let title = directory.title(tenant, name);
        if !directory.by_name.contains_key(&caseless(name)) {
            directory.insert(
                name,
                Subject { id: Id::New(title.clone()), title: title.clone(), record: None },
            );
        }
        let subject = directory.find(name).map_err(|twins| self.problem(place, twins)).ok()?;
        let shown = changes(None, fields.clone());
        fields["name"] = json!(name);
        let changes = changes(subject.record.as_ref(), fields);
        match &subject.record {
            None => {
                let create = Step::new::<Create>(&tenant.id, at, title, changes.into());
                self.steps.push(create.creating().showing(None, &shown));
            }
            Some(_) if changes.is_empty() => {}
            Some(old) => {
                let update = Step::new::<Update>(&tenant.id, at, title, patch(old, &changes));
                self.steps
                    .push(update.with_id("id", subject.id.clone()).showing(Some(old), &changes));
            }
        }
        Some(subject.clone())
    }

    fn check_app(
        &mut self,
        tenant: &Tenant,
        name: &Spanned<Name>,
        app: &App,
        subject: &Subject,
    ) -> Result<()> {
        let mut fields = changes(None, json!(app));
        fields.insert("name".into(), json!(name.get_ref()));
        let fields = serde_json::from_value(fields.into())?;
        if let Err(error) = ebl_client::check_app(&fields, tenant.id == system()?) {
            self.problem(name, error);
        }
        if subject
            .record
            .as_ref()
            .zip(app.public)
            .is_some_and(|(old, public)| old["public"] != public)
        {
            self.problem(
                name,
                "`public` cannot change; delete the app, or give this one a new name",
            );
        }
        Ok(())
    }

    fn refuse_twins<T>(&mut self, declared: &Named<Name, T>) {
        let mut seen = HashMap::new();
        for name in declared.keys() {
            if let Some(twin) = seen.insert(caseless(name.get_ref()), name) {
                self.problem(
                    name,
                    format_args!("`{name}` and `{twin}` differ only in letter case"),
                );
            }
        }
    }
}
