//! Random calls by random callers, beside a naive model of who is entitled to what.
//!
//! The model knows what the server cannot: which person can sign in to which account. The claim is
//! that no call gives its maker a right, by any account of theirs, and that whatever it gives to
//! others, its maker held or was told to hand out.

use std::collections::{BTreeMap, BTreeSet};

use ebl::App;
use ebl::testing::{Pending, Session, TestApp, json};
use fastrand::Rng;

use super::{grant, join};
use crate::support::create;

/// Everybody may call these, so only the rules against a way up stand in their way.
const OPERATIONS: [&str; 6] = [
    "authz/*/*",
    "user/create/user",
    "user/import/user",
    "user/update/user",
    "authn/create/user-key",
    "authn/get/identity",
];
const PERMISSIONS: [&str; 3] = ["order/approve/order", "order/pay/order", "crm/edit/user"];
const ROLES: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Default)]
struct Role {
    permissions: BTreeSet<&'static str>,
    roles: BTreeSet<&'static str>,
    groups: BTreeSet<String>,
}

#[derive(Clone)]
struct Grant {
    subject: String,
    role: &'static str,
    /// The group whose members it is narrowed to.
    over: Option<String>,
}

/// A permission on one user.
type Right = (&'static str, String);

#[derive(Clone, Default)]
struct Model {
    users: Vec<String>,
    groups: Vec<String>,
    roles: BTreeMap<&'static str, Role>,
    grants: Vec<Grant>,
    /// Each a group and its member.
    members: BTreeSet<(String, String)>,
    /// For each person, the accounts that they can sign in to.
    accounts: Vec<BTreeSet<String>>,
}

impl Model {
    fn is_in(&self, subject: &str, holder: &str) -> bool {
        subject == holder
            || self
                .members
                .iter()
                .any(|(group, member)| group == holder && self.is_in(subject, member))
    }

    fn grants_of<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = &'a Grant> {
        self.grants.iter().filter(move |grant| self.is_in(subject, &grant.subject))
    }

    fn given_by(&self, role: &str, over: Option<&String>) -> Vec<Right> {
        let covered =
            self.users.iter().filter(|user| over.is_none_or(|group| self.is_in(user, group)));
        let permissions = &self.roles[role].permissions;
        Vec::from_iter(covered.flat_map(|user| permissions.iter().map(|it| (*it, user.clone()))))
    }

    fn rights(&self, subject: &str) -> BTreeSet<Right> {
        self.grants_of(subject).flat_map(|it| self.given_by(it.role, it.over.as_ref())).collect()
    }

    /// The groups that a subject's roles tell it to fill.
    fn listed_groups(&self, subject: &str) -> BTreeSet<String> {
        let listed = |grant: &Grant| {
            let mut groups = self.roles[grant.role].groups.clone();
            groups.retain(|group| grant.over.as_ref().is_none_or(|over| over == group));
            groups
        };
        self.grants_of(subject).flat_map(listed).collect()
    }

    /// What a subject holds or may hand out.
    fn entitlement(&self, subject: &str) -> BTreeSet<Right> {
        let mut rights = self.rights(subject);
        for grant in self.grants_of(subject) {
            let listed = self.roles[grant.role].roles.iter();
            rights.extend(listed.flat_map(|role| self.given_by(role, grant.over.as_ref())));
        }
        for group in self.listed_groups(subject) {
            rights.extend(self.rights(&group));
        }
        rights.extend(self.over_listed_groups(subject));
        rights
    }

    /// Whoever may fill a group decides whom its managers manage.
    fn over_listed_groups(&self, subject: &str) -> BTreeSet<Right> {
        let groups = self.listed_groups(subject);
        let is_over = |it: &&Grant| {
            it.over.as_ref().is_some_and(|over| groups.iter().any(|group| self.is_in(group, over)))
        };
        self.grants
            .iter()
            .filter(is_over)
            .flat_map(|grant| self.given_by(grant.role, None))
            .collect()
    }

    fn rights_of_person(&self, person: usize) -> BTreeSet<Right> {
        self.accounts[person].iter().flat_map(|account| self.rights(account)).collect()
    }
}

struct World {
    model: Model,
    sessions: BTreeMap<String, Session>,
    admin: Session,
    rng: Rng,
}

impl World {
    fn some<T: Clone>(&mut self, items: &[T], most: usize) -> Vec<T> {
        let count = self.rng.usize(..=most);
        self.rng.choose_multiple(items.iter().cloned(), count)
    }

    /// A random call by `caller`, and the model as it is if that succeeds.
    fn call(&mut self, caller: &Session, person: Option<usize>) -> (Pending, Model) {
        let mut next = self.model.clone();
        let (user, group) = (
            self.rng.choice(&next.users).unwrap().clone(),
            self.rng.choice(&next.groups).unwrap().clone(),
        );
        let subject = if self.rng.u8(..4) == 0 {
            self.rng.choice(&next.groups).unwrap().clone()
        } else {
            user.clone()
        };
        let role = self.rng.choice(ROLES).unwrap();
        let request = match self.rng.u8(..10) {
            0 => {
                let (permissions, roles, groups) =
                    (self.some(&PERMISSIONS, 1), self.some(&ROLES, 2), self.some(&next.groups, 1));
                let body = json!({"permissions": permissions, "assigns": {"roles": roles, "groups": groups}});
                let (permissions, roles, groups) = (
                    BTreeSet::from_iter(permissions),
                    BTreeSet::from_iter(roles),
                    BTreeSet::from_iter(groups),
                );
                next.roles.insert(role, Role { permissions, roles, groups });
                caller.put(&format!("~/roles/{role}"), body)
            }
            1 => {
                next.grants.push(Grant {
                    subject: subject.clone(),
                    role,
                    over: Some(group.clone()),
                });
                caller.post(
                    "~/grants",
                    json!({"subject": subject, "role": role, "resource": format!("users/{group}")}),
                )
            }
            2..=4 => {
                next.grants.push(Grant { subject: subject.clone(), role, over: None });
                grant(caller, &subject, role)
            }
            5 | 6 => {
                next.members.insert((group.clone(), subject.clone()));
                join(caller, &group, &subject)
            }
            7 => {
                next.grants.push(Grant { subject: user.clone(), role, over: None });
                next.members.insert((group.clone(), user.clone()));
                let row = json!({"id": user, "groups": [group], "roles": [role]}).to_string();
                caller.request("POST", "~/users/import").body("application/jsonl", row)
            }
            _ => {
                next.accounts
                    .iter_mut()
                    .enumerate()
                    .filter(|(it, _)| Some(*it) == person)
                    .for_each(|(_, own)| _ = own.insert(user.clone()));
                caller.post(&format!("~/users/{user}/keys"), json!({"name": "Mine"}))
            }
        };
        (request, next)
    }

    /// Returns whether the call succeeded, and whether it gave something that its caller does not hold.
    async fn step(&mut self) -> (bool, bool) {
        let person =
            Some(self.rng.usize(..self.model.accounts.len())).filter(|_| self.rng.u8(..8) > 0);
        let account = person.map(|it| self.rng.choice(&self.model.accounts[it]).unwrap().clone());
        // An account that a person has taken over is used by that person's own key.
        let key = account.as_ref().map(|id| format!("{person:?} {id}"));
        let caller = key.map_or(&self.admin, |key| &self.sessions[&key]).clone();
        let (request, next) = self.call(&caller, person);
        let reply = request.await;
        assert!(matches!(reply.status(), 200 | 201 | 403 | 409), "{}", reply.json());
        if reply.status() >= 300 || reply["problems"].as_array().is_some_and(|it| !it.is_empty()) {
            return (false, false);
        }
        if let Some(token) = reply["token"].as_str() {
            self.sessions
                .insert(format!("{person:?} {}", reply.text("owner")), caller.with_token(token));
        }
        let old = std::mem::replace(&mut self.model, next);
        let (Some(person), Some(account)) = (person, account) else { return (true, false) };

        let gained = &self.model.rights_of_person(person) - &old.rights_of_person(person);
        assert!(
            gained.is_subset(&old.over_listed_groups(&account)),
            "{person} took {gained:?}: {}",
            reply.json()
        );
        let given = BTreeSet::from_iter(
            old.users.iter().flat_map(|it| &self.model.rights(it) - &old.rights(it)),
        );
        assert!(
            given.is_subset(&old.entitlement(&account)),
            "{account} gave {given:?}: {}",
            reply.json()
        );
        (true, !given.is_subset(&old.rights(&account)))
    }

    async fn compare_checks(&self) {
        let users = &self.model.users;
        let pairs = Vec::from_iter(
            users.iter().flat_map(|subject| users.iter().map(move |user| (subject, user))),
        );
        for permission in PERMISSIONS {
            let check = |(subject, user): &(_, _)| json!({"subject": subject, "permission": permission, "resource": format!("users/{user}")});
            let batch = self
                .admin
                .post("~/checks/batch", json!({"checks": Vec::from_iter(pairs.iter().map(check))}))
                .await
                .expect(200);
            for (place, (subject, user)) in pairs.iter().enumerate() {
                let expected = self.model.rights(subject).contains(&(permission, (*user).clone()));
                assert_eq!(
                    batch["results"][place]["allowed"],
                    expected,
                    "{}",
                    check(&(subject, user))
                );
            }
        }
    }

    /// Four people with an account each, and four accounts that are nobody's yet.
    async fn start(app: &TestApp, seed: u64) -> Self {
        let admin = app.client(&format!("c{seed}")).await;
        let (mut model, mut sessions) = (Model::default(), BTreeMap::new());
        admin.put("~/roles/base", json!({"permissions": OPERATIONS})).await.expect(201);
        for place in 0..8 {
            let user = create(
                &admin,
                "~/users",
                json!({"username": format!("u{place}"), "roles": ["base"]}),
            )
            .await;
            if place < 4 {
                let key = admin
                    .post(&format!("~/users/{user}/keys"), json!({"name": "Own"}))
                    .await
                    .expect(201);
                sessions.insert(
                    format!("{:?} {user}", Some(place)),
                    admin.with_token(&key.text("token")),
                );
                model.accounts.push(BTreeSet::from([user.clone()]));
            }
            model.users.push(user);
        }
        for (name, permission) in ROLES.into_iter().zip(PERMISSIONS) {
            model.groups.push(create(&admin, "~/groups", json!({"name": name})).await);
            admin
                .put(&format!("~/roles/{name}"), json!({"permissions": [permission]}))
                .await
                .expect(201);
            model.roles.insert(name, Role { permissions: [permission].into(), ..Role::default() });
        }
        let (roles, groups) = (["a", "b"], [model.groups[0].clone()]);
        admin
            .put(
                "~/roles/d",
                json!({"permissions": [], "assigns": {"roles": roles, "groups": groups}}),
            )
            .await
            .expect(201);
        model
            .roles
            .insert("d", Role { roles: roles.into(), groups: groups.into(), ..Role::default() });
        for (subject, role) in
            [(&model.users[0], "d"), (&model.users[1], "d"), (&model.groups[0], "c")]
        {
            grant(&admin, subject, role).await.expect(201);
            model.grants.push(Grant { subject: subject.clone(), role, over: None });
        }
        Self { model, sessions, admin, rng: Rng::with_seed(seed) }
    }
}

#[tokio::test]
async fn no_sequence_of_calls_gives_a_right_that_nobody_entitled_gave() {
    let (app, mut refused, mut done, mut delegated) = (TestApp::start(App::new()).await, 0, 0, 0);
    for seed in 1..=std::env::var("ROUNDS").map_or(24, |rounds| rounds.parse().unwrap()) {
        let mut world = World::start(&app, seed).await;
        for _ in 0..50 {
            let (is_done, is_delegated) = world.step().await;
            *(if is_done { &mut done } else { &mut refused }) += 1;
            delegated += usize::from(is_delegated);
        }
        world.compare_checks().await;
    }
    println!("{done} calls done, {delegated} of them by delegation, and {refused} refused");
    assert!(done > 100 && refused > 100 && delegated > 20, "too one-sided to prove much");
}
